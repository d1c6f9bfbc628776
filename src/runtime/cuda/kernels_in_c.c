/* Calling a kernel in C from a run on a GPU: on the host between copies, or with a stream. */
#include "base/slab.h"
#include "program/calls.h"
#include "runtime/background.h"
#include "runtime/cuda/calls.h"
#include "runtime/cuda/copies.h"

typedef struct c_call {
    frame *run;
    gpu_call *call;
    arena *memory;
} c_call;

static void *host_memory(const c_call *job, size_t bytes) {
    void *data = slab_new(job->run->loaded->setting.allocator, bytes);
    if (!data) fail(job->memory, FRIT_NO_MEMORY, "cannot allocate %zu bytes", bytes);
    arena_defer(job->memory, slab_recycle, data);
    return data;
}

/* ---- On the host ---- */

/* The copies end with the task, so work in the background has to as well. */
static frit_error *start_and_finish(const frame *run, const launch *sized, void *scratch) {
    frit_kernel_run given = launch_arguments(run, sized, scratch);
    TRY(launch_call(run, sized, given));
    given.step = FRIT_FINISH;
    return launch_call(run, sized, given);
}

static void copy_and_call(void *context) {
    const c_call *job = context;
    frame *run = job->run;
    launch *sized = job->call->sized;
    const kernel_task *kernel = sized->chosen->context;
    int threads = run->loaded->setting.threads, count = 0;
    size_t scratch_bytes = kernel_task_scratch_bytes(kernel);
    const frit_tensor *on_device =
        kernel_task_tensors(kernel, run->symbols, sized->buffers, host_memory(job, scratch_bytes));
    const frit_tensor *outputs = on_device + kernel->input_count;
    for (const frit_tensor *at = on_device; at < outputs + kernel->output_count; at++)
        if (at->dtype) sized->buffers[count++] = host_memory(job, at->bytes);
    scratch_bytes += -scratch_bytes % SLAB_ALIGNMENT;
    char *scratch = host_memory(job, scratch_bytes * (size_t)threads);

    void **on_host = sized->buffers;
    for (const frit_tensor *at = on_device; at < outputs; at++)
        if (at->dtype)
            fail_on(job->memory, gpu_download(run->queue, *on_host++, at->data, at->bytes));
    fail_on(job->memory, gpu_settle(run, true));
    fail_on(job->memory, kernel->step ? start_and_finish(run, sized, scratch)
                                      : frame_run_alone(run, sized, scratch, scratch_bytes));
    for (const frit_tensor *at = outputs; at < outputs + kernel->output_count; at++)
        if (at->dtype)
            fail_on(job->memory, gpu_upload(run->queue, at->data, *on_host++, at->bytes));
}

/* ---- On the device ---- */

static frit_error *start_aside(frame *run, gpu_call *call, frit_kernel_run given) {
    gpu_frame *own = run->on_gpu;
    TRY(provide_stream(&own->background));
    TRY(link_streams(own, run->queue->stream, own->background));
    gpu_call **last = &own->started;
    while (*last) last = &(*last)->next_started;
    *last = call;
    call->next_started = NULL;
    given.stream = own->background;
    TRY(launch_call(run, call->sized, given));
    return record_event(&call->event, own->background);
}

static frit_error *finish_aside(frame *run, const gpu_call *call, frit_kernel_run given) {
    gpu_frame *own = run->on_gpu;
    TRY(CUDA(cuStreamWaitEvent, run->queue->stream, own->started->event, 0));
    own->started = own->started->next_started;
    return launch_call(run, call->sized, given);
}

frit_error *gpu_leave_background(frame *run) {
    gpu_frame *own = run->on_gpu;
    if (!own->started) return NULL;
    own->started = NULL;
    run->queue->unmarked = true;
    return link_streams(own, own->background, run->queue->stream);
}

static void call_with_stream(void *context) {
    const c_call *job = context;
    frame *run = job->run;
    const launch *sized = job->call->sized;
    frit_tensor *tensors = host_memory(job, kernel_task_scratch_bytes(sized->chosen->context));
    frit_kernel_run given = launch_arguments(run, sized, tensors);
    for (int i = 0; i < given.input_count + given.output_count; i++) tensors[i].on_device = true;
    given.device = run->queue->device->number;
    given.stream = run->queue->stream;
    run->queue->unmarked = true;
    fail_on(job->memory, given.step == FRIT_START    ? start_aside(run, job->call, given)
                         : given.step == FRIT_FINISH ? finish_aside(run, job->call, given)
                                                     : launch_call(run, sized, given));
}

frit_error *call_in_c(frame *run, gpu_call *call) {
    const variant *way = call->sized->chosen;
    if (((const kernel_task *)way->context)->step)
        TRY(gpu_refuse_capture(run->queue, "the host starts and finishes one of its kernels"));
    c_call job = {run, call, arena_new()};
    frit_error *error = arena_try(job.memory, way->host ? copy_and_call : call_with_stream, &job);
    arena_free(job.memory);
    return error;
}
