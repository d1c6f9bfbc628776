/* NCCL hangs on what does not match, so the ranks first agree over MPI. NCCL is opened when it is
 * first needed. */
#include "gpu.h"

#include "courier.h"
#include "nccl_library.h"
#include "world.h"

#include <frit/package.h>

#include <dlfcn.h>

/* Only the run that owns the courier's queue uses these. */
static struct {
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define X(result, name, parameters) result(*name) parameters;
    NCCL_FUNCTIONS(X)
#undef X
    bool is_open;
    nccl_communicator ranks;
    int device; /* of `ranks` */
} nccl;

/* -1 if NCCL has none. */
static nccl_type type_of(frit_dtype dtype) {
    switch (dtype) {
    case FRIT_BOOL:
    case FRIT_U8: return NCCL_Uint8;
    case FRIT_I8: return NCCL_Int8;
    case FRIT_I32: return NCCL_Int32;
    case FRIT_U32: return NCCL_Uint32;
    case FRIT_I64: return NCCL_Int64;
    case FRIT_U64: return NCCL_Uint64;
    case FRIT_F16: return NCCL_Float16;
    case FRIT_BF16: return NCCL_Bfloat16;
    case FRIT_F32: return NCCL_Float32;
    case FRIT_F64: return NCCL_Float64;
    default: return -1;
    }
}

bool gpu_takes(collective_kind kind, frit_dtype dtype) {
    return kind == ALL_GATHER || kind == BROADCAST || type_of(dtype) >= 0;
}

static const char *open_library(void) {
    if (nccl.is_open) return NULL;
    void *library = frit_open_cuda_library(NCCL_LIBRARY);
    if (!library)
        return message("collectives on a GPU need NCCL, which pip has as nvidia-nccl-cu13: %s",
                       dlerror());
#define X(result, name, parameters)                                                                \
    nccl.name = (__typeof__(nccl.name))dlsym(library, #name);                                      \
    if (!nccl.name) return NCCL_LIBRARY " lacks " #name;
    NCCL_FUNCTIONS(X)
#undef X
    nccl.is_open = true;
    return NULL;
}

static const char *checked(const char *function, nccl_result result) {
    if (!result) return NULL;
    return message("%s failed: %s", function, nccl.ncclGetErrorString(result));
}

#define NCCL(function, ...) checked(#function, nccl.function(__VA_ARGS__))

static const char *on_host(const frit_kernel_run *run, note next, collective work) {
    work.set.timeout = ((const settings *)run->parameters)->timeout;
    const char *failure = courier_start(next, work);
    return failure ? failure : courier_finish(run);
}

static const char *meet(const frit_kernel_run *run, const char *place) {
    return on_host(run, note_new(NOTE_NEXT, place), (collective){0});
}

static const char *connect_ranks(const frit_kernel_run *run) {
    nccl_id own = {0}, shared;
    const char *failure = open_library();
    if (!failure && !world.rank) failure = NCCL(ncclGetUniqueId, &own);
    if (failure) return failure;
    failure = on_host(run, note_new(NOTE_NEXT, "the start of NCCL"),
                      (collective){{BROADCAST}, FRIT_U8, sizeof own, own.bytes, shared.bytes});
    if (failure) return failure;
    nccl_communicator made;
    failure = NCCL(ncclCommInitRank, &made, world.size, shared, world.rank);
    if (failure)
        return message("%s; each rank needs a GPU of its own, and NCCL_DEBUG=WARN tells more",
                       failure);
    nccl.ranks = made;
    nccl.device = run->device;
    return meet(run, "the end of NCCL's start");
}

static const char *enqueue(collective work, void *stream) {
    static const nccl_reduction reductions[] = {
        [SUM] = NCCL_Sum, [MEAN] = NCCL_Avg, [MIN] = NCCL_Min, [MAX] = NCCL_Max};
    size_t bytes = work.count * frit_dtype_size(work.dtype);
    switch (work.set.kind) {
    case ALL_REDUCE:
        return NCCL(ncclAllReduce, work.in, work.out, work.count, type_of(work.dtype),
                    reductions[work.set.reduces], nccl.ranks, stream);
    case REDUCE_SCATTER:
        return NCCL(ncclReduceScatter, work.in, work.out, work.count, type_of(work.dtype),
                    reductions[work.set.reduces], nccl.ranks, stream);
    case ALL_GATHER:
        return NCCL(ncclAllGather, work.in, work.out, bytes, NCCL_Uint8, nccl.ranks, stream);
    default:
        return NCCL(ncclBroadcast, work.in, work.out, bytes, NCCL_Uint8, (int)work.set.root,
                    nccl.ranks, stream);
    }
}

/* If it fails on any rank it does on all, since the others are then still to meet that one. */
static const char *launch(const frit_kernel_run *run, collective work) {
    const char *failure = nccl.ranks ? NULL : connect_ranks(run);
    if (!failure && nccl.device != run->device)
        failure = message("this rank's collectives are on cuda:%d, and the model is on cuda:%d",
                          nccl.device, run->device);
    if (!failure) failure = enqueue(work, run->stream);
    return failure ? failure : meet(run, "the launch of NCCL's work");
}

const char *gpu_start(const frit_kernel_run *run, collective work) {
    const char *failure = on_host(run, note_for(run), (collective){0});
    if (failure || !work.count) return failure;
    failure = launch(run, work);
    /* The GPUs would wait for ever for a rank that has not launched. */
    if (failure && nccl.ranks) nccl.ncclCommAbort(nccl.ranks);
    if (failure) nccl.ranks = NULL;
    return failure;
}
