/* A stand-in for NCCL. The ranks are processes, each with a simulated GPU, and share memory. */
#include "../../../packages/collectives/nccl_library.h"
#include "base/dtype.h"
#include "simulator.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define X(result, name, parameters) SIMULATOR_API result name parameters;
NCCL_FUNCTIONS(X)
#undef X

enum { CUDA_FAILED = 1, SYSTEM_FAILED = 2, INVALID_ARGUMENT = 4 };
enum { MOST_RANKS = 8, SLOT_BYTES = 8 << 20, MOST_NAPS = 300000 };
typedef enum routine { ALL_REDUCE, REDUCE_SCATTER, ALL_GATHER, BROADCAST } routine;

/* What has to be the same on every rank. */
typedef struct terms {
    size_t count;
    routine kind;
    int type, reduces, root;
} terms;

typedef struct shared_memory {
    atomic_long arrivals;
    terms posted[MOST_RANKS];
    char slots[MOST_RANKS][SLOT_BYTES];
} shared_memory;

typedef struct communicator {
    shared_memory *shared;
    int size, rank;
    long meetings;
    bool aborted;
} communicator;

typedef struct collective {
    terms asked;
    const void *in;
    void *out;
    communicator *ranks;
} collective;

static const frit_dtype dtypes[] = {
    [NCCL_Int8] = FRIT_I8,      [NCCL_Uint8] = FRIT_U8,    [NCCL_Int32] = FRIT_I32,
    [NCCL_Uint32] = FRIT_U32,   [NCCL_Int64] = FRIT_I64,   [NCCL_Uint64] = FRIT_U64,
    [NCCL_Float16] = FRIT_F16,  [NCCL_Float32] = FRIT_F32, [NCCL_Float64] = FRIT_F64,
    [NCCL_Bfloat16] = FRIT_BF16};
static bool fails_next;

SIMULATOR_API void simulator_fail_next_collective(void) { fails_next = true; }

static _Noreturn void hang(const char *cause) {
    fprintf(stderr, "NCCL would hang: %s\n", cause);
    abort();
}

static void meet(communicator *ranks) {
    ranks->shared->arrivals++;
    ranks->meetings++;
    for (int naps = 0; ranks->shared->arrivals < ranks->meetings * ranks->size; naps++) {
        if (naps == MOST_NAPS) hang("a rank does not come");
        usleep(100);
    }
}

static scalar combined(scalar a, scalar b, frit_dtype dtype, int reduces) {
    bool is_float = dtype_is_float(dtype);
    if (reduces == NCCL_Sum || reduces == NCCL_Avg)
        return is_float ? (scalar){.f = a.f + b.f} : (scalar){.u = a.u + b.u};
    bool is_less = is_float ? b.f < a.f : dtype == FRIT_U64 ? b.u < a.u : b.i < a.i;
    return is_less == (reduces == NCCL_Min) ? b : a;
}

static void reduce(const collective *call, void *out) {
    const communicator *ranks = call->ranks;
    frit_dtype dtype = dtypes[call->asked.type];
    int64_t count = (int64_t)call->asked.count;
    int64_t first = call->asked.kind == REDUCE_SCATTER ? ranks->rank * count : 0;
    for (int64_t i = 0; i < count; i++) {
        scalar total = scalar_read(dtype, ranks->shared->slots[0], first + i);
        for (int rank = 1; rank < ranks->size; rank++)
            total = combined(total, scalar_read(dtype, ranks->shared->slots[rank], first + i),
                             dtype, call->asked.reduces);
        if (call->asked.reduces == NCCL_Avg) total.f /= ranks->size;
        scalar_write(dtype, out, i, total);
    }
}

static void perform(void *argument) {
    const collective *call = argument;
    communicator *ranks = call->ranks;
    shared_memory *shared = ranks->shared;
    if (ranks->aborted) return;
    routine kind = call->asked.kind;
    size_t bytes = call->asked.count * frit_dtype_size(dtypes[call->asked.type]);
    size_t in_bytes = bytes * (size_t)(kind == REDUCE_SCATTER ? ranks->size : 1);
    int blocks = kind == ALL_GATHER ? ranks->size : 1;
    if (in_bytes > SLOT_BYTES) hang("the stand-in takes no more than 8 MB");
    char *out = simulator_memory(call->out, bytes * (size_t)blocks);
    memcpy(shared->slots[ranks->rank], simulator_memory(call->in, in_bytes), in_bytes);
    shared->posted[ranks->rank] = call->asked;
    meet(ranks);
    if (memcmp(&shared->posted[0], &call->asked, sizeof(terms)) != 0) hang("the calls differ");
    if (kind == ALL_REDUCE || kind == REDUCE_SCATTER)
        reduce(call, out);
    else
        for (int i = 0; i < blocks; i++)
            memcpy(out + (size_t)i * bytes, shared->slots[call->asked.root + i], bytes);
    meet(ranks);
}

static nccl_result enqueue(collective call, void *stream) {
    bool fails = fails_next;
    fails_next = false;
    if (!call.ranks || call.ranks->aborted || call.asked.type < 0 ||
        call.asked.type > NCCL_Bfloat16 || call.asked.root >= call.ranks->size)
        return INVALID_ARGUMENT;
    return fails || simulator_enqueue(stream, perform, &call, sizeof call) ? CUDA_FAILED : 0;
}

const char *ncclGetErrorString(nccl_result result) {
    return result == CUDA_FAILED     ? "a call of CUDA failed"
           : result == SYSTEM_FAILED ? "a call of the system failed"
                                     : "an argument is not valid";
}

nccl_result ncclGetUniqueId(nccl_id *out) {
    static int made;
    snprintf(out->bytes, sizeof out->bytes, "/frit-simulated-nccl-%d-%d", getpid(), made++);
    return 0;
}

nccl_result ncclCommInitRank(nccl_communicator *out, int size, nccl_id id, int rank) {
    if (size > MOST_RANKS || rank < 0 || rank >= size) return INVALID_ARGUMENT;
    if (simulator_check_blocking_call(__func__)) return CUDA_FAILED;
    int file = shm_open(id.bytes, O_RDWR | O_CREAT, 0600);
    if (file < 0) return SYSTEM_FAILED;
    void *shared =
        ftruncate(file, sizeof(shared_memory))
            ? MAP_FAILED
            : mmap(NULL, sizeof(shared_memory), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    communicator *made = shared == MAP_FAILED ? NULL : malloc(sizeof *made);
    if (!made) return SYSTEM_FAILED;
    *made = (communicator){shared, size, rank};
    meet(*out = made);
    if (!rank) shm_unlink(id.bytes);
    return 0;
}

/* It is kept, for the work that still refers to it. */
nccl_result ncclCommAbort(nccl_communicator ranks) {
    ((communicator *)ranks)->aborted = true;
    return 0;
}

nccl_result ncclAllReduce(const void *in, void *out, size_t count, nccl_type type,
                          nccl_reduction reduces, nccl_communicator ranks, nccl_stream stream) {
    return enqueue((collective){{count, ALL_REDUCE, type, reduces}, in, out, ranks}, stream);
}

nccl_result ncclReduceScatter(const void *in, void *out, size_t out_count, nccl_type type,
                              nccl_reduction reduces, nccl_communicator ranks, nccl_stream stream) {
    return enqueue((collective){{out_count, REDUCE_SCATTER, type, reduces}, in, out, ranks},
                   stream);
}

nccl_result ncclAllGather(const void *in, void *out, size_t in_count, nccl_type type,
                          nccl_communicator ranks, nccl_stream stream) {
    return enqueue((collective){{in_count, ALL_GATHER, type}, in, out, ranks}, stream);
}

nccl_result ncclBroadcast(const void *in, void *out, size_t count, nccl_type type, int root,
                          nccl_communicator ranks, nccl_stream stream) {
    return enqueue((collective){{count, BROADCAST, type, .root = root}, in, out, ranks}, stream);
}
