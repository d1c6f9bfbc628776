/* A segment's tasks are cut into spans, which can be replayed, by those that have to run alone:
 * kernels in C, and a library's calls whose arguments keep changing. */
#include "runtime/cuda/calls.h"
#include "runtime/cuda/copies.h"
#include "runtime/cuda/memory.h"

#include <inttypes.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* New arguments heat a library's call, and known ones cool it by 1. */
enum { HEAT_OF_NEW = 8, RESTLESS_HEAT = HEAT_OF_NEW * REMEMBERED_ARGUMENTS + 1, MOST_HEAT = 256 };

/* ---- Models, programs and frames ---- */

static void release_model(void *resource) {
    gpu_model *shared = resource;
    vendor_plans_free(shared->plans);
    shared->device->models--;
    gpu_trim(shared->device, NO_STREAM, shared);
}

static void free_model(void *shared) {
    gpu_when_idle(((gpu_model *)shared)->device, release_model, shared);
}

gpu_model *gpu_model_new(arena *owner, gpu *device) {
    gpu_model *shared = NEW(owner, gpu_model);
    *shared = (gpu_model){device, PTHREAD_MUTEX_INITIALIZER};
    device->models++;
    arena_defer(owner, free_model, shared);
    return shared;
}

static void unload_modules(void *resource) {
    const gpu_code *code = resource;
    for (int i = 0; i < code->count; i++) driver.cuModuleUnload(code->modules[i]);
}

static void free_code(void *code) {
    gpu_when_idle(((gpu_code *)code)->device, unload_modules, code);
}

static void assign_in_block(gpu_code *code, const program_block *block, arena *owner,
                            arena *scratch) {
    EACH (part, *block) {
        code->streams[part->id] = arena_copy(owner, assign_streams(scratch, part),
                                             (size_t)part->tasks.count, sizeof(int));
        assign_in_block(code, &part->body, owner, scratch);
    }
}

gpu_code *gpu_load(arena *owner, gpu_queue *queue, const program *p) {
    gpu_code *code = NEW(owner, gpu_code);
    *code = (gpu_code){queue->device, NEW_ARRAY(owner, void *, p->objects.count),
                       NEW_ARRAY(owner, void *, p->objects.count), 0,
                       NEW_ARRAY(owner, int *, p->segment_count)};
    arena_defer(owner, free_code, code);
    for (int i = 0; i < p->objects.count; i++) {
        fail_on(owner, CUDA(cuModuleLoadData, &code->modules[i], p->objects.at[i].bytes));
        code->count++;
        fail_on(owner,
                CUDA(cuModuleGetFunction, &code->functions[i], code->modules[i], KERNEL_SYMBOL));
    }
    code->streams[p->init.id] = NEW_ARRAY(owner, int, p->init.tasks.count);
    assign_in_block(code, &p->root, owner, p->init_memory);
    return code;
}

static void prepare_calls(frame *run, const program_segment *part) {
    gpu_call *calls = NEW_ARRAY(run->memory, gpu_call, part->tasks.count);
    for (int i = 0; i < part->tasks.count; i++)
        calls[i] = (gpu_call){&part->tasks.at[i], &run->segments[part->id].graph.launches[i],
                              run->loaded->on_gpu->streams[part->id][i]};
    run->on_gpu->calls[part->id] = calls;
    EACH (inner, part->body) prepare_calls(run, inner);
}

/* The GPU is idle. */
static void free_frame(void *resource) {
    const frame *run = resource;
    const gpu_frame *own = run->on_gpu;
    for (int id = 0; id < run->loaded->code->segment_count; id++)
        for (int i = 0; own->calls[id] && i < run->segments[id].graph.count; i++) {
            recordings_free(own->calls[id][i].recordings);
            if (own->calls[id][i].event) driver.cuEventDestroy_v2(own->calls[id][i].event);
        }
    for (int s = 0; s < MOST_STREAMS; s++)
        if (own->streams[s]) driver.cuStreamDestroy_v2(own->streams[s]);
    if (own->background) driver.cuStreamDestroy_v2(own->background);
    if (own->event) driver.cuEventDestroy_v2(own->event);
    gpu_recycle(run->queue, own->fault);
}

void gpu_prepare_frame(frame *run) {
    const program *p = run->loaded->code;
    run->on_gpu = NEW(run->memory, gpu_frame);
    run->on_gpu->calls = NEW_ARRAY(run->memory, gpu_call *, p->segment_count);
    arena_defer(run->memory, free_frame, run);
    prepare_calls(run, &p->init);
    EACH (part, p->root) prepare_calls(run, part);
}

/* ---- Checks ---- */

frit_error *gpu_settle(frame *run, bool asked) {
    gpu_frame *own = run->on_gpu;
    call_span range = own->unchecked;
    if (!range.calls) return asked ? gpu_wait(run->queue) : NULL;
    own->unchecked.calls = NULL;
    gpu_fault fault;
    TRY(gpu_download(run->queue, &fault, own->fault, sizeof fault));
    TRY(gpu_wait(run->queue));
    if (!fault.task) return NULL;
    TRY(gpu_zero(run->queue, own->fault, sizeof fault));
    const variant *way = range.calls[fault.task - 1 - range.calls->job->id].sized->chosen;
    return check_error(FRIT_BAD_INPUT, way->messages.at[fault.check - 1], fault.found);
}

static frit_error *provide_fault(frame *run) {
    gpu_frame *own = run->on_gpu;
    TRY(gpu_refuse_capture(run->queue, "it checks its indices or divisors, and waits for that"));
    if (own->fault) return NULL;
    TRY(gpu_allocate(run->queue, sizeof *own->fault, (void **)&own->fault));
    return gpu_zero(run->queue, own->fault, sizeof *own->fault);
}

/* ---- Launching ---- */

/* Sizes that never repeat would pile plans up, so all are dropped when no run has any. */
static frit_error *borrow_plans(frame *run, gpu_model *shared) {
    if (!shared->plans) shared->plans = vendor_plans_new();
    if (!shared->plans) return error_no_memory();
    if (!shared->borrowers && !run->queue->captured && vendor_plans_are_many(shared->plans)) {
        TRY(gpu_wait_for_all(shared->device));
        vendor_plans_forget(shared->plans);
        shared->generation++;
    }
    shared->borrowers++;
    run->on_gpu->borrows_plans = true;
    return NULL;
}

static void return_plans(frame *run) {
    gpu_model *shared = run->loaded->setting.on_gpu;
    pthread_mutex_lock(&shared->lock);
    shared->borrowers -= !run->queue->captured;
    pthread_mutex_unlock(&shared->lock);
    run->on_gpu->borrows_plans = false;
}

static frit_error *find_plan(frame *run, gpu_call *call, uint64_t sizing) {
    gpu_model *shared = run->loaded->setting.on_gpu;
    frit_error *error = NULL;
    if (!run->on_gpu->borrows_plans) {
        pthread_mutex_lock(&shared->lock);
        error = borrow_plans(run, shared);
        pthread_mutex_unlock(&shared->lock);
    }
    if (error || (call->sizing == sizing && call->generation == shared->generation)) return error;
    pthread_mutex_lock(&shared->lock);
    error = vendor_prepare(shared->plans, call->sized->chosen->vendor, run->symbols, &call->plan);
    pthread_mutex_unlock(&shared->lock);
    call->sizing = error ? 0 : sizing;
    call->generation = shared->generation;
    return error;
}

static void note_arguments(gpu_call *call) {
    const launch *sized = call->sized;
    uint64_t hash = XXH3_64bits_withSeed(
        (const void *)sized->buffers, sizeof(void *) * (size_t)sized->chosen->buffers.count,
        ((uintptr_t)call->plan + (call->generation << 48)) * UINT64_C(0x9E3779B97F4A7C15) +
            (uintptr_t)call->scratch);
    int age = 0;
    while (age < REMEMBERED_ARGUMENTS - 1 && call->arguments[age] != hash) age++;
    if (call->arguments[age] != hash)
        call->heat += call->heat < MOST_HEAT ? HEAT_OF_NEW : 0;
    else if (call->heat)
        call->heat--;
    call->restless = call->heat >= (call->restless ? 1 : RESTLESS_HEAT);
    for (; age; age--) call->arguments[age] = call->arguments[age - 1];
    call->arguments[0] = hash;
}

static size_t scratch_bytes(const gpu_call *call) {
    const variant *way = call->sized->chosen;
    if (!call_is_live(call) || way->context) return 0;
    return way->vendor ? VENDOR_SCRATCH_BYTES : gpu_rounded_bytes(call->sized->scratch_bytes);
}

/* Tasks of one stream never run at once, so each stream has one scratch. */
static frit_error *share_scratch(frame *run, call_span range) {
    size_t bytes[MOST_STREAMS] = {0}, offsets[MOST_STREAMS], total = 0;
    EACH_CALL (call, range)
        if (scratch_bytes(call) > bytes[call->stream]) bytes[call->stream] = scratch_bytes(call);
    for (int s = 0; s < MOST_STREAMS; total += bytes[s++]) offsets[s] = total;
    room *scratch = &run->space->scratch;
    if (total > scratch->capacity) TRY(frame_resize(run, scratch, total, 0));
    EACH_CALL (call, range)
        call->scratch = scratch_bytes(call) ? scratch->data + offsets[call->stream] : NULL;
    return NULL;
}

static frit_error *prepare_call(frame *run, gpu_call *call, uint64_t sizing) {
    const variant *way = call->sized->chosen;
    if (way->vendor) {
        TRY(find_plan(run, call, sizing));
        note_arguments(call);
    } else if (!way->context && call->sized->tiles > INT32_MAX) {
        return error_new(FRIT_UNSUPPORTED, "a kernel has %" PRId64 " blocks, above a GPU's limit",
                         call->sized->tiles);
    }
    return way->messages.count ? provide_fault(run) : NULL;
}

static frit_error *start_checked(frame *run, call_span range) {
    EACH_CALL (call, range)
        if (call->sized->chosen->messages.count && call_is_live(call))
            run->on_gpu->unchecked = range;
    return span_start(run, range);
}

static frit_error *start_tasks(frame *run, const program_segment *part, int begin, int end) {
    gpu_call *calls = run->on_gpu->calls[part->id];
    TRY(share_scratch(run, (call_span){calls, begin, end}));
    for (int i = begin; i < end; i++)
        if (call_is_live(&calls[i]))
            TRY(prepare_call(run, &calls[i], run->segments[part->id].sizings));
    run->queue->unmarked = true;
    for (int i = begin; i < end; i++) {
        const variant *way = calls[i].sized->chosen;
        if (!call_is_live(&calls[i]) || !(way->context || (way->vendor && calls[i].restless)))
            continue;
        TRY(start_checked(run, (call_span){calls, begin, i}));
        TRY(way->context ? call_in_c(run, &calls[i])
                         : span_start(run, (call_span){calls, i, i + 1}));
        begin = i + 1;
    }
    return start_checked(run, (call_span){calls, begin, end});
}

frit_error *gpu_launch(frame *run, const program_segment *part, int begin, int end) {
    frit_error *error = start_tasks(run, part, begin, end);
    if (run->on_gpu->borrows_plans) return_plans(run);
    return error;
}
