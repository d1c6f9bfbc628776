/* Starting one task: a generated kernel or a library's routine. */
#include "runtime/cuda/calls.h"

#include <string.h>

/* Programmatic dependent launch: a kernel is set up while the one before it runs. */
enum { EARLY_FROM_ARCHITECTURE = 90 };

void call_parameters(const frame *run, const gpu_call *call, uint64_t out[]) {
    const launch *sized = call->sized;
    for (int i = 0; i < sized->chosen->buffers.count; i++) *out++ = (uintptr_t)sized->buffers[i];
    for (int i = 0; i < sized->chosen->sizes.count; i++) *out++ = (uint64_t)sized->sizes[i];
    out[0] = (uintptr_t)call->scratch;
    out[1] = (uintptr_t)(run->on_gpu->fault ? run->on_gpu->fault : run->queue->device->no_fault);
    out[2] = (uint64_t)call->job->id + 1;
}

driver_kernel_node call_as_node(const frame *run, const gpu_call *call, uint64_t parameters[],
                                void *addresses[]) {
    const variant *way = call->sized->chosen;
    for (int i = 0; i < parameter_count(call); i++) addresses[i] = &parameters[i];
    return (driver_kernel_node){run->loaded->on_gpu->functions[way->object],
                                {(unsigned)call->sized->tiles, 1, 1},
                                {(unsigned)way->block_threads, 1, 1},
                                .parameters = addresses};
}

static frit_error *enqueue_kernel(const frame *run, const gpu_call *call, void *stream,
                                  bool early) {
    uint64_t parameters[parameter_count(call)];
    void *addresses[parameter_count(call)];
    call_parameters(run, call, parameters);
    driver_kernel_node node = call_as_node(run, call, parameters, addresses);
    driver_launch_attribute overlap = {DRIVER_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                       1};
    driver_launch_config config = {
        {node.grid[0], 1, 1}, {node.block[0], 1, 1}, 0, stream, early ? &overlap : NULL, early};
    return CUDA(cuLaunchKernelEx, &config, node.function, addresses, NULL);
}

frit_error *call_enqueue(frame *run, const gpu_call *call, void *stream, bool *follows_kernel) {
    bool early = *follows_kernel && run->loaded->code->gpu_architecture >= EARLY_FROM_ARCHITECTURE;
    *follows_kernel = true;
    if (!call->sized->chosen->vendor) return enqueue_kernel(run, call, stream, early);
    gpu_model *shared = run->loaded->setting.on_gpu;
    pthread_mutex_lock(&shared->lock);
    frit_error *error = vendor_enqueue(call->plan, call->sized->buffers, call->scratch, stream);
    pthread_mutex_unlock(&shared->lock);
    return error;
}
