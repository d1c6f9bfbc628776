/* A span of tasks is launched one by one when it is first seen. The second time it is spread over
 * streams and captured, and from then on that graph is replayed. A generated kernel's node is
 * updated if its addresses or sizes have changed. A library's nodes cannot be, so its arguments are
 * part of what a recording is known by. */
#include "runtime/cuda/calls.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_UNRECORDED_CALLS = 2, MOST_RECORDINGS = 16 /* of spans with one beginning */ };

typedef struct recorded_kernel {
    const gpu_call *call;
    void *node;
    int64_t tiles;
    uint64_t *parameters;
} recorded_kernel;

typedef struct recording {
    struct recording *next;
    uint64_t key;
    void *graph, *executable; /* NULL while it has been seen only once */
    recorded_kernel *kernels; /* with their parameters after them */
    int kernel_count;
} recording;

static void forget_graph(recording *own) {
    if (own->executable) driver.cuGraphExecDestroy(own->executable);
    if (own->graph) driver.cuGraphDestroy(own->graph);
    free(own->kernels);
    *own = (recording){own->next, own->key};
}

void recordings_free(recording *first) {
    for (recording *next; first; first = next) {
        next = first->next;
        forget_graph(first);
        free(first);
    }
}

static frit_error *launch_in_order(frame *run, call_span range) {
    bool follows_kernel = false;
    EACH_CALL (call, range)
        if (call_is_live(call)) TRY(call_enqueue(run, call, run->queue->stream, &follows_kernel));
    return NULL;
}

/* ---- Streams and events ---- */

typedef struct branch {
    void *stream; /* NULL if the span has no use for it */
    bool follows_kernel;
    int awaited[MOST_STREAMS]; /* by stream: 1 + the latest position that it has waited for */
} branch;

frit_error *provide_stream(void **stream) {
    return *stream ? NULL : CUDA(cuStreamCreate, stream, DRIVER_STREAM_NON_BLOCKING);
}

frit_error *record_event(void **event, void *stream) {
    if (!*event) TRY(CUDA(cuEventCreate, event, DRIVER_EVENT_DISABLE_TIMING));
    return CUDA(cuEventRecord, *event, stream);
}

frit_error *link_streams(gpu_frame *own, void *earlier, void *later) {
    TRY(record_event(&own->event, earlier));
    return CUDA(cuStreamWaitEvent, later, own->event, 0);
}

static frit_error *await_others(call_span range, const gpu_call *call, branch *own) {
    for (int i = call->job->after.count - 1; i >= 0; i--) {
        int position = call->job->after.at[i];
        const gpu_call *other = &range.calls[position];
        if (position < range.begin || other->stream == call->stream ||
            position < own->awaited[other->stream])
            continue;
        TRY(CUDA(cuStreamWaitEvent, own->stream, other->event, 0));
        own->awaited[other->stream] = position + 1;
        own->follows_kernel = false;
    }
    return NULL;
}

static bool is_awaited(call_span range, const gpu_call *call) {
    EACH (position, call->job->before)
        if (*position < range.end && range.calls[*position].stream != call->stream) return true;
    return false;
}

static frit_error *latest_node(void *stream, void **out) {
    int status;
    void *const *nodes;
    const void *edges;
    size_t count;
    TRY(CUDA(cuStreamGetCaptureInfo_v3, stream, &status, NULL, NULL, &nodes, &edges, &count));
    if (count != 1) return error_new(FRIT_INTERNAL, "a kernel was captured as %zu nodes", count);
    *out = *nodes;
    return NULL;
}

/* A task with no tiles still passes its waits on. `kernels`, if not NULL, get their nodes. */
static frit_error *spread(frame *run, call_span range, void *origin, recorded_kernel *kernels) {
    gpu_frame *own = run->on_gpu;
    branch branches[MOST_STREAMS] = {{origin}};
    EACH_CALL (call, range) {
        if (branches[call->stream].stream) continue;
        TRY(provide_stream(&own->streams[call->stream]));
        TRY(link_streams(own, origin, branches[call->stream].stream = own->streams[call->stream]));
    }
    EACH_CALL (call, range) {
        branch *path = &branches[call->stream];
        TRY(await_others(range, call, path));
        if (call_is_live(call)) {
            TRY(call_enqueue(run, call, path->stream, &path->follows_kernel));
            if (kernels && !call->sized->chosen->vendor)
                TRY(latest_node(path->stream, &kernels++->node));
        }
        if (is_awaited(range, call)) TRY(record_event(&call->event, path->stream));
    }
    for (int s = 1; s < MOST_STREAMS; s++)
        if (branches[s].stream) TRY(link_streams(own, branches[s].stream, origin));
    return NULL;
}

/* ---- Recordings ---- */

static bool is_kernel(const gpu_call *call) {
    return call_is_live(call) && !call->sized->chosen->vendor;
}

static frit_error *list_kernels(const frame *run, call_span range, recording *own) {
    size_t count = 0, words = 1;
    EACH_CALL (call, range) {
        count += is_kernel(call);
        words += is_kernel(call) ? (size_t)parameter_count(call) : 0;
    }
    own->kernels = malloc(count * sizeof *own->kernels + words * sizeof(uint64_t));
    if (!own->kernels) return error_no_memory();
    uint64_t *parameters = (uint64_t *)(own->kernels + count);
    EACH_CALL (call, range) {
        if (!is_kernel(call)) continue;
        own->kernels[own->kernel_count++] =
            (recorded_kernel){call, NULL, call->sized->tiles, parameters};
        call_parameters(run, call, parameters);
        parameters += parameter_count(call);
    }
    return NULL;
}

static frit_error *capture(frame *run, call_span range, recording *own) {
    void *origin = run->on_gpu->streams[0];
    TRY(CUDA(cuStreamBeginCapture_v2, origin, DRIVER_STREAM_CAPTURE_MODE_RELAXED));
    frit_error *error = spread(run, range, origin, own->kernels);
    return first_error(error, CUDA(cuStreamEndCapture, origin, &own->graph));
}

static frit_error *record(frame *run, call_span range, recording *own) {
    gpu *device = run->queue->device;
    TRY(list_kernels(run, range, own));
    TRY(provide_stream(&run->on_gpu->streams[0]));
    pthread_mutex_lock(&device->lock);
    frit_error *error = capture(run, range, own);
    pthread_mutex_unlock(&device->lock);
    return error ? error : CUDA(cuGraphInstantiateWithFlags, &own->executable, own->graph, 0);
}

static frit_error *update_node(const frame *run, void *graph, recorded_kernel *kernel) {
    const gpu_call *call = kernel->call;
    uint64_t parameters[parameter_count(call)];
    call_parameters(run, call, parameters);
    if (kernel->tiles == call->sized->tiles &&
        !memcmp(parameters, kernel->parameters, sizeof parameters))
        return NULL;
    kernel->tiles = call->sized->tiles;
    memcpy(kernel->parameters, parameters, sizeof parameters);
    void *addresses[parameter_count(call)];
    driver_kernel_node node = call_as_node(run, call, parameters, addresses);
    return CUDA(cuGraphExecKernelNodeSetParams_v2, graph, kernel->node, &node);
}

static frit_error *replay(frame *run, call_span range, recording *own) {
    if (!own->executable) TRY(record(run, range, own));
    for (int i = 0; i < own->kernel_count; i++)
        TRY(update_node(run, own->executable, &own->kernels[i]));
    return CUDA(cuGraphLaunch, own->executable, run->queue->stream);
}

static uint64_t key_of(call_span range) {
    uint64_t key = (uint64_t)range.end;
    EACH_CALL (call, range) {
        const variant *way = call->sized->chosen;
        key += !call_is_live(call) ? 1 : (uintptr_t)way + (way->vendor ? call->arguments[0] : 0);
        key *= UINT64_C(0x9E3779B97F4A7C15);
        key ^= key >> 32;
    }
    return key;
}

/* Takes the recording with this key out of the list, which is cut to its limit on a miss. */
static recording *take_recording(recording **link, uint64_t key) {
    for (int count = 1; *link; link = &(*link)->next, count++) {
        recording *own = *link;
        if (own->key == key) {
            *link = own->next;
            return own;
        }
        if (count < MOST_RECORDINGS) continue;
        recordings_free(own);
        *link = NULL;
        break;
    }
    return NULL;
}

frit_error *span_start(frame *run, call_span range) {
    int live = 0;
    EACH_CALL (call, range) live += call_is_live(call);
    if (live <= MOST_UNRECORDED_CALLS) return launch_in_order(run, range);
    if (run->queue->captured) return spread(run, range, run->queue->stream, NULL);
    recording **list = &range.calls[range.begin].recordings;
    uint64_t key = key_of(range);
    recording *known = take_recording(list, key), *own = known ? known : calloc(1, sizeof *own);
    if (!own) return error_no_memory();
    own->key = key;
    own->next = *list;
    *list = own;
    frit_error *error = known ? replay(run, range, own) : launch_in_order(run, range);
    if (error) forget_graph(own);
    return error;
}
