/* Making and keeping frames, and the memory in them. */
#include "runtime/frame.h"

#include "base/slab.h"

#include <string.h>

enum { KEPT_ANYWAY_BYTES = 16 << 20 };

static void *aligned_array(arena *memory, int count, size_t size) {
    char *bytes = arena_alloc(memory, (size_t)count * size + SLAB_ALIGNMENT, 1);
    return bytes + -(uintptr_t)bytes % SLAB_ALIGNMENT;
}

static void prepare_segment(frame *run, const program_segment *part) {
    segment_state *state = &run->segments[part->id];
    state->sizes = NEW_ARRAY(run->memory, scalar, part->size_count);
    state->launches = aligned_array(run->memory, part->tasks.count, sizeof(launch));
    for (int i = 0; i < part->tasks.count; i++) {
        int buffers = 0, sizes = 0;
        EACH (way, part->tasks.at[i].variants) {
            if (way->buffers.count > buffers) buffers = way->buffers.count;
            if (way->sizes.count > sizes) sizes = way->sizes.count;
        }
        launch *call = &state->launches[i];
        call->buffers = NEW_ARRAY(run->memory, void *, buffers);
        call->sizes = NEW_ARRAY(run->memory, int64_t, sizes);
        call->cursors = aligned_array(run->memory, run->loaded->limits.threads, sizeof(cursor));
    }
    EACH (inner, part->body) prepare_segment(run, inner);
    EACH (inner, part->otherwise) prepare_segment(run, inner);
}

static void free_rooms(void *resource) {
    frame *run = resource;
    for (int i = 0; i < run->loaded->code->storages.count; i++) slab_free(run->rooms[i].data);
    slab_free(run->arena.data);
    slab_free(run->scratch.data);
}

static void make_frame(void *context) {
    frame **where = context;
    arena *memory = (*where)->memory;
    frame *run = *where = arena_copy(memory, *where, 1, sizeof(frame));
    const program *p = run->loaded->code;
    run->symbols = NEW_ARRAY(memory, int64_t, p->symbol_names.count);
    run->bound = NEW_ARRAY(memory, int64_t, p->symbol_names.count);
    run->registers = NEW_ARRAY(memory, scalar, p->most_registers);
    run->formulas = NEW_ARRAY(memory, scalar, p->most_formulas);
    run->pointers = NEW_ARRAY(memory, void *, p->storages.count);
    run->rooms = NEW_ARRAY(memory, room, p->storages.count);
    arena_defer(memory, free_rooms, run);
    run->slot_offsets = NEW_ARRAY(memory, size_t, p->slot_count + 1);
    run->allocated = NEW_ARRAY(memory, bool, p->ports.outputs.count);
    run->segments = NEW_ARRAY(memory, segment_state, p->segment_count);
    prepare_segment(run, &p->init);
    EACH (part, p->root) prepare_segment(run, part);
    for (int i = 0; i < p->storages.count; i++) run->pointers[i] = run->loaded->lasting[i];
}

frit_error *frame_take(executable *loaded, frame **out) {
    *out = atomic_exchange(&loaded->ready, NULL);
    if (*out) return NULL;
    pthread_mutex_lock(&loaded->lock);
    *out = loaded->idle;
    if (*out) loaded->idle = (*out)->next;
    pthread_mutex_unlock(&loaded->lock);
    if (*out) return NULL;
    frame seed = {.memory = arena_new(), .loaded = loaded, .epoch = 1}, *made = &seed;
    frit_error *error = arena_try(seed.memory, make_frame, (void *)&made);
    if (error) arena_free(seed.memory);
    *out = error ? NULL : made;
    return error;
}

void frame_give_back(frame *run) {
    executable *loaded = run->loaded;
    frame *displaced = atomic_exchange(&loaded->ready, run);
    if (!displaced) return;
    pthread_mutex_lock(&loaded->lock);
    displaced->next = loaded->idle;
    loaded->idle = displaced;
    pthread_mutex_unlock(&loaded->lock);
}

void frames_free(void *resource) {
    executable *loaded = resource;
    if (loaded->ready) arena_free(loaded->ready->memory);
    for (frame *next, *run = loaded->idle; run; run = next) {
        next = run->next;
        arena_free(run->memory);
    }
}

frit_error *frame_evaluate(frame *run, const tape *formulas, scalar out[]) {
    tape_frame at = {.symbols = run->symbols, .registers = run->registers};
    const char *failure = tape_run(formulas, &at, out);
    return failure ? check_error(FRIT_BAD_INPUT, failure, at.found) : NULL;
}

static bool fits_limit(const frame *run, size_t bytes) {
    size_t limit = run->loaded->limits.memory_bytes;
    return bytes <= limit && run->held_bytes + run->output_bytes <= limit - bytes;
}

frit_error *frame_check_limit(const frame *run, size_t bytes) {
    if (fits_limit(run, bytes)) return NULL;
    return error_new(FRIT_NO_MEMORY, "the run needs at least %zu bytes, but memory_limit is %zu",
                     run->held_bytes + run->output_bytes + bytes, run->loaded->limits.memory_bytes);
}

frit_error *frame_reserve(frame *run, room *space, size_t bytes, size_t keep) {
    bool wasteful = space->capacity > KEPT_ANYWAY_BYTES && space->capacity / 8 > bytes;
    if (!space->data || space->capacity < bytes || wasteful) {
        /* What is kept is being appended to, so it doubles. */
        size_t capacity = bytes + keep;
        /* Sizes that creep up, as a decoder's do, would fault in fresh pages on every run. Near the
         * limit nothing is taken that a later allocation might need. */
        size_t ahead = space->capacity + space->capacity / 4;
        if (!wasteful && capacity < ahead && fits_limit(run, 8 * ahead)) capacity = ahead;
        frit_error *error =
            capacity > space->capacity ? frame_check_limit(run, capacity - space->capacity) : NULL;
        if (error) return error;
        char *data = slab_new(capacity);
        if (!data) return error_new(FRIT_NO_MEMORY, "cannot allocate %zu bytes", capacity);
        if (keep && space->data) memcpy(data, space->data, keep);
        slab_free(space->data);
        run->held_bytes += capacity - space->capacity;
        *space = (room){data, capacity};
    }
    space->used = bytes;
    return NULL;
}

frit_error *frame_plan_arena(frame *run) {
    const program *p = run->loaded->code;
    frit_error *error = frame_evaluate(run, p->arena_bytes, run->formulas);
    if (error) return error;
    size_t *offsets = run->slot_offsets, *sizes = offsets + 1;
    const size_t most = SIZE_MAX / 4;
    memset(offsets, 0, sizeof *offsets * (size_t)(p->slot_count + 1));
    for (int i = 0; i < p->arena_storages.count; i++) {
        size_t *size = &sizes[p->storages.at[p->arena_storages.at[i]].index];
        if (run->formulas[i].i > (int64_t)*size) *size = run->formulas[i].u;
    }
    for (int slot = 0; slot < p->slot_count; slot++) {
        size_t end = offsets[slot] + sizes[slot] + -sizes[slot] % SLAB_ALIGNMENT;
        offsets[slot + 1] = end < most ? end : most;
    }
    return NULL;
}
