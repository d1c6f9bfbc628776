/* Walking a program's segments: sizes, allocations, tasks, and the steps of the host. */
#include "base/platform.h"
#include "base/slab.h"
#include "base/tensor.h"
#include "runtime/frame.h"
#include "runtime/ports.h"

#include <string.h>

static frit_error *choose_variant(frame *run, const task *job, launch *call,
                                  size_t *scratch_bytes) {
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
    int64_t wanted = formulas[VARIANT_SCRATCH_BYTES].i;
    if (call->tiles > 0 && wanted > (int64_t)*scratch_bytes)
        *scratch_bytes = (size_t)(wanted < MAX_EXTENT ? wanted : MAX_EXTENT);
    return NULL;
}

static frit_error *prepare_launch(frame *run, const task tasks[], launch launches[], int index,
                                  size_t *scratch_bytes) {
    const task *job = &tasks[index];
    launch *call = &launches[index];
    const launch *alike = &launches[job->alike];
    if (alike == call) {
        TRY(choose_variant(run, job, call, scratch_bytes));
    } else {
        call->chosen = job->variants.at + (alike->chosen - tasks[job->alike].variants.at);
        call->tiles = alike->tiles;
        call->cycles = alike->cycles;
    }
    const variant *way = call->chosen;
    call->function = way->host ? NULL : run->loaded->functions[way->object];
    for (int i = 0; i < way->sizes.count; i++) call->sizes[i] = run->symbols[way->sizes.at[i]];
    return NULL;
}

frit_error *frame_work_out_sizes(frame *run, const program_segment *part) {
    segment_state *state = &run->segments[part->id];
    TRY(frame_evaluate(run, part->sizes, state->sizes));
    size_t scratch = 0;
    for (int i = 0; i < part->tasks.count; i++)
        TRY(prepare_launch(run, part->tasks.at, state->launches, i, &scratch));
    /* Workers' scratch lies a page apart, so that no prefetcher strays into a neighbour's. */
    state->scratch_bytes = scratch + -scratch % 4096;
    state->epoch = run->epoch;
    return NULL;
}

static frit_error *place_arena(frame *run) {
    const program *p = run->loaded->code;
    TRY(frame_plan_arena(run));
    TRY(frame_reserve(run, &run->arena, run->slot_offsets[p->slot_count], 0));
    EACH (index, p->arena_storages)
        run->pointers[*index] = run->arena.data + run->slot_offsets[p->storages.at[*index].index];
    run->arena_epoch = run->epoch;
    return NULL;
}

static frit_error *allocate(frame *run, const allocation *wanted, const scalar formulas[]) {
    const program *p = run->loaded->code;
    const storage *held = &p->storages.at[wanted->storage];
    size_t bytes = formulas[0].i > 0 ? formulas[0].u : 0;
    frit_tensor *output = held->where == PLACE_OUTPUT ? run->request->outputs[held->index] : NULL;
    if (!output) {
        TRY(frame_reserve(run, &run->rooms[wanted->storage], bytes, 0));
        run->pointers[wanted->storage] = run->rooms[wanted->storage].data;
        return NULL;
    }
    output->dtype = held->dtype;
    output->rank = wanted->rank;
    output->strided = wanted->strided;
    for (int d = 0; d < wanted->rank; d++) {
        output->shape[d] = formulas[1 + d].i;
        if (wanted->strided) output->strides[d] = formulas[1 + wanted->rank + d].i;
    }
    if (!output->data || output->owned) {
        TRY(frame_check_limit(run, bytes));
        run->output_bytes += bytes;
    }
    TRY(provide_output(output, p->ports.outputs.at[held->index].name, bytes,
                       &run->allocated[held->index]));
    if (wanted->strided && bytes > tensor_dense_bytes(output)) memset(output->data, 0, bytes);
    run->pointers[wanted->storage] = output->data;
    return NULL;
}

frit_error *frame_launch(frame *run, int count, const task tasks[], launch launches[],
                         size_t scratch_bytes) {
    int threads = run->loaded->limits.threads;
    TRY(frame_reserve(run, &run->scratch, scratch_bytes * (size_t)threads, 0));
    for (launch *call = launches; call < launches + count; call++)
        for (int j = 0; j < call->chosen->buffers.count; j++) {
            /* Writing only what changed leaves the line in the workers' caches. */
            void *pointer = run->pointers[call->chosen->buffers.at[j]];
            if (call->buffers[j] != pointer) call->buffers[j] = pointer;
        }
    return tasks_run(&(task_graph){count, tasks, launches, run->symbols, run->scratch.data,
                                   scratch_bytes, threads});
}

static frit_error *run_tasks(frame *run, const program_segment *part) {
    segment_state *state = &run->segments[part->id];
    if (state->epoch != run->epoch) TRY(frame_work_out_sizes(run, part));
    /* After the first segment's checks, whose errors say more than a failed allocation. */
    if (!run->arena_epoch) TRY(place_arena(run));
    const scalar *formulas = state->sizes + part->first_size;
    EACH (wanted, part->allocations) {
        TRY(allocate(run, wanted, formulas));
        formulas += 1 + wanted->rank * (1 + wanted->strided);
    }
    if (!part->tasks.count) return NULL;
    return frame_launch(run, part->tasks.count, part->tasks.at, state->launches,
                        state->scratch_bytes);
}

static void set_symbol(frame *run, int slot, int64_t value) {
    run->epoch += run->symbols[slot] != value;
    run->symbols[slot] = value;
}

static frit_error *hand_over(frame *run, const program_segment *part) {
    TRY(frame_evaluate(run, part->formulas, run->formulas));
    for (int i = 0; i < part->symbols.count; i++)
        set_symbol(run, part->symbols.at[i], run->formulas[i].i);
    EACH (move, part->transfers) {
        room *from = &run->rooms[move->from], *to = &run->rooms[move->to], old = *to;
        if (move->append) {
            TRY(frame_reserve(run, to, old.used + from->used, old.used));
            memcpy(to->data + old.used, from->data, from->used);
        } else {
            *to = *from;
            *from = old;
        }
        run->pointers[move->to] = to->data;
    }
    return NULL;
}

static frit_error *run_block(frame *run, const program_block *block);

static frit_error *take_step(frame *run, const program_segment *part) {
    switch (part->step) {
    case STEP_NONE: return NULL;
    case STEP_HAND_OVER: return hand_over(run, part);
    case STEP_MEASURE: {
        frit_dtype dtype = run->loaded->code->storages.at[part->measured].dtype;
        for (int i = 0; i < part->symbols.count; i++) {
            scalar value = scalar_read(dtype, run->pointers[part->measured], i);
            set_symbol(run, part->symbols.at[i], scalar_convert(value, dtype, FRIT_I64).i);
        }
        return NULL;
    }
    default: break;
    }
    for (;;) {
        scalar holds;
        TRY(frame_evaluate(run, part->formulas, &holds));
        TRY(run_block(run, holds.i ? &part->body : &part->otherwise));
        if (!holds.i || part->step == STEP_BRANCH) return NULL;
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
    if (run->arena_epoch && !memcmp(symbols, run->bound, bytes)) return;
    memcpy(run->bound, symbols, bytes);
    for (int slot = 0; slot < p->symbol_names.count; slot++)
        run->symbols[slot] = symbols[slot] > 0 ? symbols[slot] : 0;
    run->symbols[p->threads_slot] = run->loaded->limits.threads;
    run->epoch++;
    run->arena_epoch = 0;
}

static frit_error *run_program(frame *run) {
    const program *p = run->loaded->code;
    const run_request *request = run->request;
    int64_t *symbols = &run->formulas->i;
    TRY(bind_symbols(p, request->sizes, request->size_count, request->inputs, symbols));
    start_symbols(run, symbols);
    EACH (item, p->input_storages) {
        int index = *item, port = p->storages.at[index].index;
        const frit_tensor *input = request->inputs[port];
        run->pointers[index] = input->data;
        if (p->inputs.at[port].as_it_lies || tensor_is_dense(input)) continue;
        TRY(frame_reserve(run, &run->rooms[index], tensor_dense_bytes(input), 0));
        tensor_copy_dense(input, run->pointers[index] = run->rooms[index].data);
    }
    TRY(run_block(run, &p->root));
    atomic_store_explicit(&run->loaded->arena_bytes, run->slot_offsets[p->slot_count],
                          memory_order_relaxed);
    return NULL;
}

frit_error *executable_run(executable *loaded, const run_request *request) {
    frame *run;
    TRY(frame_take(loaded, &run));
    run->request = request;
    run->output_bytes = 0;
    uint64_t mode = platform_reset_float_mode();
    frit_error *error = run_program(run);
    platform_restore_float_mode(mode);
    for (int i = 0; i < loaded->code->ports.outputs.count; i++) {
        if (error && run->allocated[i]) frit_tensor_free(request->outputs[i]);
        run->allocated[i] = false;
    }
    frame_give_back(run);
    return error;
}

size_t executable_arena_bytes(const executable *loaded) { return loaded->arena_bytes; }
