/* What the files that start a frame's tasks share. */
#pragma once

#include "program/gpu.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/streams.h"
#include "runtime/cuda/vendor.h"

enum { REMEMBERED_ARGUMENTS = 8 };

struct gpu_model {
    gpu *device;
    pthread_mutex_t lock; /* of the plans */
    vendor_plans *plans;
    int borrowers;       /* runs that are using plans, and callers' graphs, which never stop */
    uint64_t generation; /* of the plans; it counts the times that all were forgotten */
};

struct gpu_code {
    gpu *device;
    void **modules, **functions; /* by object */
    int count;
    int **streams; /* by segment and position */
};

/* What a GPU needs of a task, beside its launch. */
typedef struct gpu_call {
    const task *job;
    launch *sized;
    int stream;
    void *scratch;
    void *event; /* for other streams to wait on; made when first needed */

    const vendor_plan *plan;
    uint64_t generation, sizing;              /* that it was found in, and for */
    uint64_t arguments[REMEMBERED_ARGUMENTS]; /* hashes of a library's latest, the last first */
    int heat;
    bool restless; /* they are so often new that it is left out of graphs */

    struct recording *recordings; /* of spans that begin here, the latest used first */
    struct gpu_call *next_started;
} gpu_call;

/* Neighbours in a segment. */
typedef struct call_span {
    gpu_call *calls; /* the segment's */
    int begin, end;
} call_span;

#define EACH_CALL(call, range)                                                                     \
    for (gpu_call * (call) = (range).calls + (range).begin; (call) < (range).calls + (range).end;  \
         (call)++)

struct gpu_frame {
    gpu_call **calls; /* by segment and position */
    gpu_fault *fault; /* on the device, and zero between runs; NULL until a kernel has checks */
    call_span unchecked;
    bool borrows_plans;
    void *streams[MOST_STREAMS], *event;
    void *background;  /* the stream of kernels that work there */
    gpu_call *started; /* those of them that are not finished, the earliest first */
};

static inline bool call_is_live(const gpu_call *call) { return call->sized->tiles > 0; }
static inline int parameter_count(const gpu_call *call) {
    return call->sized->chosen->buffers.count + call->sized->chosen->sizes.count + 3;
}
/* Of a generated kernel. */
void call_parameters(const frame *run, const gpu_call *call, uint64_t out[]);
/* The driver takes the address of each parameter. */
driver_kernel_node call_as_node(const frame *run, const gpu_call *call, uint64_t parameters[],
                                void *addresses[]);
/* `*follows_kernel` says whether the stream's last work is a kernel of this run. */
frit_error *call_enqueue(frame *run, const gpu_call *call, void *stream, bool *follows_kernel);
frit_error *call_in_c(frame *run, gpu_call *call);

/* Each makes its stream or event when it is first needed. */
frit_error *provide_stream(void **stream);
frit_error *record_event(void **event, void *stream);
frit_error *link_streams(gpu_frame *own, void *earlier, void *later);

/* Starts calls that are all for the GPU, on the queue's stream. */
frit_error *span_start(frame *run, call_span range);
void recordings_free(struct recording *first);
