/* Updating many variables in one kernel. Their maps have no axis in common, so each is cut into the
 * same number of parts, and the number of the part becomes the axis that they share. */
#include "loop/build.h"
#include "loop/estimate.h"
#include "loop/fusion.h"

enum {
    PART_ELEMENTS = 8192, /* of all the variables together */
    MOST_PARTS = 256,
    PART_ALIGNMENT = 64, /* whole vectors, and no line of the cache for two threads */
};

static expr points_of(const stage *s) { return loops_extent(s->owner, s->axes); }

/* A copy of the map without axes, which computes the point at this position among all of them. */
static stage *at_position(const stage *s, expr position) {
    rewriter places = {0};
    replace_loops(s->owner, &places, s->axes, position);
    stage *copy = stage_clone(s);
    copy->axes.count = 0;
    stage_rewrite(copy, &places);
    return copy;
}

/* Whether the map can go through its memory as one row. */
static bool is_flat(const stage *s) {
    expr position = axis_new(points_of(s));
    stage *row = at_position(s, position);
    expr_list accesses = stage_loads(row);
    EACH (out, row->results) PUSH(s->owner->memory, accesses, load(out->target, out->index));
    EACH (access, accesses)
        if (!stride_of_load(*access, position)) return false;
    return true;
}

/* The kernel's only stage, if that is a flat map which writes a variable; else NULL. */
static stage *update_of(const group *kernel) {
    if (kernel->stages.count != 1 || kernel->when || kernel->special) return NULL;
    stage *s = kernel->stages.at[0];
    if (!stage_is_map(s) || !s->nodes.count || !is_constant(points_of(s))) return NULL;
    bool updates = false;
    EACH (out, s->results) updates |= buffer_storage(out->target)->role == BUFFER_VARIABLE;
    return updates && is_flat(s) ? s : NULL;
}

typedef struct batch {
    group_list kernels;
    map read, written; /* by storage */
    int instructions;
    int64_t points;
} batch;

static bool fits_in(const batch *open, stage *s) {
    if (!open->kernels.count || LAST(s->nodes) != LAST(open->kernels.at[0]->stages.at[0]->nodes) ||
        open->instructions > MOST_KERNEL_INSTRUCTIONS)
        return false;
    expr_list loads = stage_loads(s);
    EACH (read, loads)
        if (map_get(&open->written, buffer_storage(loaded_buffer(*read)))) return false;
    EACH (out, s->results) {
        const buffer *storage = buffer_storage(out->target);
        if (map_get(&open->read, storage) || map_get(&open->written, storage)) return false;
    }
    return true;
}

static void add_to(batch *open, group *kernel, stage *s) {
    arena *memory = s->owner->memory;
    PUSH(memory, open->kernels, kernel);
    expr_list loads = stage_loads(s);
    EACH (read, loads) map_put(memory, &open->read, buffer_storage(loaded_buffer(*read)), s);
    EACH (out, s->results) map_put(memory, &open->written, buffer_storage(out->target), s);
    open->instructions += stage_step_cost(s);
    open->points += points_of(s)->value.i;
}

static void cut_into_parts(stage *s, loop parts) {
    routine *r = s->owner;
    expr points = points_of(s), zero = size_of(r, 0);
    expr length = times(ceil_div(points, times(parts.end, PART_ALIGNMENT)), PART_ALIGNMENT);
    expr start = mul(parts.axis, length);
    loop steps = loop_over(maximum(minimum(sub(points, start), length), zero));
    *s = *at_position(s, add(start, steps.axis));
    PUSH(r->memory, s->axes, parts);
    PUSH(r->memory, s->reduce, steps);
    EACH (out, s->results) out->each_step = true;
}

static void close_batch(routine *r, batch *open, group_list *done) {
    if (open->kernels.count) PUSH(r->memory, *done, open->kernels.at[0]);
    if (open->kernels.count > 1) {
        int64_t count = open->points / PART_ELEMENTS + 1;
        loop parts = loop_over(size_of(r, count < MOST_PARTS ? count : MOST_PARTS));
        group *whole = open->kernels.at[0];
        EACH (kernel, open->kernels) {
            stage *s = (*kernel)->stages.at[0];
            cut_into_parts(s, parts);
            if (*kernel != whole) PUSH(r->memory, whole->stages, s);
        }
        whole->shared.count = 0;
        PUSH(r->memory, whole->shared, parts);
    }
    *open = (batch){0};
}

void batch_updates(routine *r) {
    if (r->variables.count < 2) return;
    segment *last = LAST(r->root->segments);
    group_list done = {0};
    batch open = {0};
    EACH (kernel, last->groups) {
        stage *s = update_of(*kernel);
        if (!s || !fits_in(&open, s)) close_batch(r, &open, &done);
        if (s)
            add_to(&open, *kernel, s);
        else
            PUSH(r->memory, done, *kernel);
    }
    close_batch(r, &open, &done);
    last->groups = done;
}
