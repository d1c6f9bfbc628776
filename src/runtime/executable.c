/* Walking a program's segments: sizes, allocations, tasks, and the steps of the host. */
#include "base/platform.h"
#include "base/slab.h"
#include "base/tensor.h"
#include "base/watch.h"
#include "runtime/background.h"
#include "runtime/binding.h"
#include "runtime/cuda/launch.h"
#include "runtime/guards.h"
#include "runtime/observer.h"
#include "runtime/ports.h"
#include "runtime/working_memory.h"

#include <string.h>

enum { TURNS_BETWEEN_CHECKS = 32 };

static frit_error *choose_variant(frame *run, const task *job, launch *call) {
    scalar *formulas = run->formulas;
    EACH (way, job->variants) {
        TRY(frame_evaluate(run, way->formulas, formulas));
        call->chosen = way;
        if (formulas[VARIANT_APPLIES].i) break;
    }
    call->tiles = formulas[VARIANT_APPLIES].i ? formulas[VARIANT_TILES].i : 0;
    call->cycles =
        call->tiles > 0 && formulas[VARIANT_CYCLES].i > 0 ? formulas[VARIANT_CYCLES].i : 0;
    if (call->cycles > MAX_EXTENT) call->cycles = MAX_EXTENT;
    int64_t wanted = call->tiles > 0 ? formulas[VARIANT_SCRATCH_BYTES].i : 0;
    call->scratch_bytes = (size_t)(wanted < 0 ? 0 : wanted < MAX_EXTENT ? wanted : MAX_EXTENT);
    return NULL;
}

static frit_error *prepare_launch(frame *run, const task tasks[], launch launches[], int index,
                                  size_t *scratch_bytes) {
    const task *job = &tasks[index];
    launch *call = &launches[index];
    const launch *alike = &launches[job->alike];
    if (alike == call) {
        TRY(choose_variant(run, job, call));
        if (call->scratch_bytes > *scratch_bytes) *scratch_bytes = call->scratch_bytes;
    } else {
        call->chosen = job->variants.at + (alike->chosen - tasks[job->alike].variants.at);
        call->tiles = alike->tiles;
        call->cycles = alike->cycles;
        call->scratch_bytes = alike->scratch_bytes;
    }
    const variant *way = call->chosen;
    call->function = way->host || run->on_gpu ? NULL : run->loaded->functions[way->object];
    return NULL;
}

frit_error *frame_work_out_sizes(frame *run, const program_segment *part) {
    segment_state *state = &run->segments[part->id];
    TRY(frame_evaluate(run, part->sizes, state->sizes));
    size_t scratch = 0;
    for (int i = 0; i < part->tasks.count; i++)
        TRY(prepare_launch(run, part->tasks.at, state->graph.launches, i, &scratch));
    /* Workers' scratch lies a page apart, so that no prefetcher strays into a neighbour's. */
    state->graph.scratch_bytes = scratch + -scratch % 4096;
    if (part != &run->loaded->code->init && !run->on_gpu) tasks_arrange(&state->graph);
    state->sizings++;
    state->current = true;
    return NULL;
}

static frit_error *place_arena(frame *run) {
    const program *p = run->loaded->code;
    if (!run->planned) {
        TRY(frame_plan_arena(run));
        run->arena_start = NULL;
    }
    room *space = &run->space->arena;
    TRY(frame_reserve(run, space, run->arena_bytes, 0));
    for (int i = 0; run->arena_start != space->data && i < p->arena_storages.count; i++)
        run->pointers[p->arena_storages.at[i]] = space->data + run->places[i].offset;
    run->arena_start = space->data;
    run->placed = true;
    return NULL;
}

static frit_error *allocate_output(frame *run, const allocation *wanted, const scalar formulas[],
                                   size_t bytes) {
    const program *p = run->loaded->code;
    const storage *held = &p->storages.at[wanted->storage];
    frit_tensor *output = run->request->outputs[held->index];
    output->dtype = held->dtype;
    output->rank = (int)formulas[0].i;
    output->strided = wanted->strided;
    for (int d = 0; d < output->rank; d++) {
        output->shape[d] = formulas[1 + d].i;
        if (wanted->strided) output->strides[d] = formulas[1 + wanted->rank + d].i;
    }
    TRY(frame_provide_output(run, held->index, bytes));
    void **data = &run->pointers[wanted->storage];
    *data = output->data;
    if (run->queue && !is_within_reach(output)) {
        TRY(frame_reserve(run, &run->rooms[wanted->storage], bytes, 0));
        run->deliveries[held->index] = (delivery){ *data = run->rooms[wanted->storage].data, bytes};
    }
    bool has_gaps = wanted->strided && bytes > tensor_dense_bytes(output);
    return has_gaps ? device_zero(run->queue, *data, bytes) : NULL;
}

static frit_error *allocate(frame *run, const program_segment *part, const scalar *formulas) {
    EACH (wanted, part->allocations) {
        const storage *held = &run->loaded->code->storages.at[wanted->storage];
        size_t bytes = formulas->i > 0 ? formulas->u : 0;
        bool is_output = held->where == PLACE_OUTPUT;
        if (is_output && run->request->outputs[held->index]) {
            TRY(allocate_output(run, wanted, formulas + 1, bytes));
        } else if (held->where == PLACE_SEGMENT) {
            run->segments[part->id].places[held->index].bytes = bytes;
        } else if (!held->conditional || frame_defers(run, bytes)) {
            TRY(frame_reserve(run, &run->rooms[wanted->storage], bytes, 0));
            run->pointers[wanted->storage] = run->rooms[wanted->storage].data;
        }
        formulas += is_output ? 2 + wanted->rank * (1 + wanted->strided) : 1;
    }
    return part->own_storages.count ? frame_place_block(run, part) : NULL;
}

static void set_arguments(const frame *run, launch *call) {
    /* Writing only what changed leaves the lines in the workers' caches. */
    const variant *way = call->chosen;
    for (int j = 0; j < way->buffers.count; j++) {
        void *pointer = run->pointers[way->buffers.at[j]];
        if (call->buffers[j] != pointer) call->buffers[j] = pointer;
    }
    for (int j = 0; j < way->sizes.count; j++)
        if (call->sizes[j] != run->symbols[way->sizes.at[j]])
            call->sizes[j] = run->symbols[way->sizes.at[j]];
}

frit_error *frame_run_alone(const frame *run, launch *call, char *scratch, size_t scratch_bytes) {
    task_graph alone = {1,          &(task){0}, call, scratch_bytes, run->loaded->setting.threads,
                        {&(int){0}}};
    tasks_arrange(&alone);
    return frame_run_graph(run, &alone, scratch);
}

static frit_error *reserve_scratch(frame *run, const task_graph *graph) {
    return frame_reserve(run, &run->space->scratch, graph->scratch_bytes * (size_t)graph->threads,
                         0);
}

frit_error *frame_launch_init(frame *run, int position) {
    const program_segment *part = &run->loaded->code->init;
    const task_graph *graph = &run->segments[part->id].graph;
    set_arguments(run, &graph->launches[position]);
    if (run->queue) {
        TRY(gpu_launch(run, part, position, position + 1));
        return gpu_settle(run, false);
    }
    if (run->loaded->setting.guard_pages) return frame_run_guarded(run, part, position);
    TRY(reserve_scratch(run, graph));
    return frame_run_alone(run, &graph->launches[position], run->space->scratch.data,
                           graph->scratch_bytes);
}

static frit_error *launch_guarded(const frame *run, const program_segment *part) {
    for (int i = 0; i < part->tasks.count; i++) TRY(frame_run_guarded(run, part, i));
    return NULL;
}

static frit_error *launch_segment(frame *run, const program_segment *part) {
    const task_graph *graph = &run->segments[part->id].graph;
    for (int i = 0; i < graph->count; i++) set_arguments(run, &graph->launches[i]);
    if (!run->queue) TRY(reserve_scratch(run, graph));
    run->has_written = true;
    if (run->request->observer) return frame_run_observed(run, part);
    if (run->queue) return gpu_launch(run, part, 0, graph->count);
    /* Work in the background would outlast the guarded copies. */
    if (run->loaded->setting.guard_pages && !part->in_background) return launch_guarded(run, part);
    return frame_run_graph(run, graph, run->space->scratch.data);
}

static bool is_cancelled(const frame *run) {
    return run->request && run->request->cancelled && *run->request->cancelled;
}

static frit_error *run_tasks(frame *run, const program_segment *part) {
    segment_state *state = &run->segments[part->id];
    /* The fault has room for one segment's failure, and is read against the variants that ran. */
    if (run->queue && part->tasks.count) TRY(gpu_settle(run, false));
    if (!state->current) TRY(frame_work_out_sizes(run, part));
    /* After the first segment's checks, whose errors say more than a failed allocation. */
    if (!run->placed) TRY(place_arena(run));
    TRY(allocate(run, part, state->sizes + part->first_size));
    if (part->updates_variables && !run->updating) {
        if (is_cancelled(run)) return cancellation();
        run->updating = true;
    }
    return part->tasks.count ? launch_segment(run, part) : NULL;
}

static void set_symbol(frame *run, int slot, int64_t value) {
    if (run->symbols[slot] == value) return;
    run->symbols[slot] = value;
    EACH (id, run->loaded->code->symbols[slot].segments) run->segments[*id].current = false;
}

static frit_error *hand_over(frame *run, const program_segment *part) {
    TRY(frame_evaluate(run, part->formulas, run->formulas));
    for (int i = 0; i < part->symbols.count; i++)
        set_symbol(run, part->symbols.at[i], run->formulas[i].i);
    EACH (move, part->transfers) {
        room *from = &run->rooms[move->from], *to = &run->rooms[move->to], old = *to;
        if (move->append) {
            TRY(frame_reserve(run, to, old.used + from->used, old.used));
            TRY(device_copy(run->queue, to->data + old.used, from->data, from->used));
        } else {
            *to = *from;
            *from = old;
        }
        run->pointers[move->to] = to->data;
    }
    return NULL;
}

static frit_error *measure(frame *run, const program_segment *part) {
    frit_dtype dtype = run->loaded->code->storages.at[part->measured].dtype;
    const void *data = run->pointers[part->measured];
    if (run->queue) {
        size_t bytes = (size_t)part->symbols.count * frit_dtype_size(dtype);
        TRY(gpu_download(run->queue, run->formulas, data, bytes));
        TRY(gpu_settle(run, true));
        data = run->formulas;
    }
    for (int i = 0; i < part->symbols.count; i++)
        set_symbol(run, part->symbols.at[i],
                   scalar_convert(scalar_read(dtype, data, i), dtype, FRIT_I64).i);
    return NULL;
}

static frit_error *run_block(frame *run, const program_block *block);

static bool loop_is_stopped(void) {
    watch_report("running a loop", 0, 0);
    return watch_says_stop();
}

static frit_error *take_step(frame *run, const program_segment *part) {
    switch (part->step) {
    case STEP_NONE: return NULL;
    case STEP_HAND_OVER: return hand_over(run, part);
    case STEP_MEASURE: return measure(run, part);
    default: break;
    }
    for (;;) {
        scalar holds;
        TRY(frame_evaluate(run, part->formulas, &holds));
        if (!holds.i) return NULL;
        if (is_cancelled(run) || (++run->turns % TURNS_BETWEEN_CHECKS == 0 && loop_is_stopped()))
            return cancellation();
        TRY(run_block(run, &part->body));
        if (part->step == STEP_BRANCH) return NULL;
    }
}

static frit_error *run_block(frame *run, const program_block *block) {
    EACH (part, *block) {
        TRY(run_tasks(run, part));
        TRY(take_step(run, part));
    }
    return NULL;
}

/* Sizes that the run has not set yet count as 0. */
static void start_symbols(frame *run, const int64_t symbols[]) {
    const program *p = run->loaded->code;
    size_t bytes = sizeof *symbols * (size_t)p->symbol_names.count;
    if (run->started && !memcmp(symbols, run->bound, bytes)) return;
    memcpy(run->bound, symbols, bytes);
    for (int slot = 0; slot < p->symbol_names.count; slot++)
        run->symbols[slot] = symbols[slot] > 0 ? symbols[slot] : 0;
    run->symbols[p->threads_slot] = run->loaded->setting.threads;
    for (int id = 0; id < p->segment_count; id++) run->segments[id].current = false;
    run->started = true;
    run->planned = false;
}

draw_source *draw_source_new(arena *owner) {
    draw_source *made = NEW(owner, draw_source);
    made->entropy = (int64_t)(platform_entropy() >> 1);
    return made;
}

/* A run that is short of what others hold lets go of its own memory, waits, and begins again. */
typedef struct attempt {
    int64_t number;       /* of the run, or -1 until it has one */
    size_t taken_bytes;   /* of working memory, beforehand */
    size_t lacking_bytes; /* afterwards: what another attempt should take; 0 if there can be none */
    bool ended;           /* its kernels in the background have been told so */
} attempt;

static void count_run(frame *run, attempt *tried) {
    const program *p = run->loaded->code;
    draw_source *draws = run->loaded->setting.draws;
    if (tried->number < 0)
        tried->number = atomic_fetch_add_explicit(&draws->runs, 1, memory_order_relaxed);
    if (!p->draws) return;
    set_symbol(run, p->run_slot, tried->number);
    set_symbol(run, p->entropy_slot, draws->entropy);
}

static frit_error *run_program(frame *run, attempt *tried) {
    const program *p = run->loaded->code;
    const run_request *request = run->request;
    int64_t *symbols = &run->formulas->i;
    TRY(bind_symbols(p, request->sizes, request->size_count, request->inputs, symbols));
    start_symbols(run, symbols);
    if (p->draws) TRY(gpu_refuse_capture(run->queue, "each replay would draw the same numbers"));
    count_run(run, tried);
    TRY(frame_bind_inputs(run));
    return run_block(run, &p->root);
}

static bool can_begin_again(const frame *run) {
    const program *p = run->loaded->code;
    bool leaves_traces =
        run->copied_under_output || p->overwrites.count || p->background_kernels.count;
    return !run->updating && !(leaves_traces && run->has_written) && !gpu_is_captured(run->queue);
}

static frit_error *attempt_run(executable *loaded, const run_request *request, attempt *tried) {
    frame *run;
    frit_error *error = frame_take(loaded, request->queue, &run);
    if (error) {
        loaded->setting.working->held -= tried->taken_bytes;
        return error;
    }
    run->request = request;
    run->spare_bytes = run->output_bytes + tried->taken_bytes;
    run->output_bytes = 0;
    run->placed = run->updating = run->has_written = run->copied_under_output = false;
    error = run_program(run, tried);
    if (error) {
        tried->lacking_bytes = can_begin_again(run) ? run->lacking_bytes : 0;
        run->lacking_bytes = 0;
    }
    if (run->queue) error = frame_deliver(run, error);
    /* Before the memory goes, unless another attempt may follow. */
    tried->ended = !error || run->has_written;
    if (tried->ended) error = background_end_frame(run, error);
    if (error && run->updating) error = error_after_changes(error, true, false);
    for (int i = 0; i < loaded->code->ports.outputs.count; i++) {
        if (error && run->allocated[i]) frit_tensor_free(request->outputs[i]);
        run->allocated[i] = false;
        run->brought_bytes[i] = 0;
    }
    return frame_give_back(run, error);
}

/* The second attempt has what the first lacked, and a third has all there is. */
frit_error *executable_run(executable *loaded, const run_request *request) {
    working_memory *shared = loaded->setting.working;
    attempt tried = {-1};
    frit_error *error;
    for (bool waits = shared->awaited && !gpu_is_captured(request->queue);; waits = true) {
        error = waits ? working_memory_await(shared, request, tried.taken_bytes) : NULL;
        if (error) return background_end(loaded->code, request, error);
        error = attempt_run(loaded, request, &tried);
        if (!error || !tried.lacking_bytes || tried.taken_bytes == shared->limit) break;
        frit_error_free(error);
        tried = (attempt){tried.number, tried.taken_bytes ? shared->limit : tried.lacking_bytes};
    }
    if (!tried.ended) error = background_end(loaded->code, request, error);
    if (!request->queue) working_memory_count_run(shared);
    slab_count_run();
    return error;
}
