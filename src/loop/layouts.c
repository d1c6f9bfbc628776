/* Layouts over the whole routine. A contraction stores its columns side by side, and each stage
 * after it loops and stores in the order of what it reads. So an order spreads until it meets a
 * buffer whose layout is given, and only the stages at those edges transpose. */
#include "loop/build.h"
#include "loop/constants.h"
#include "loop/contraction.h"
#include "loop/fusion.h"

enum { FEWEST_CHANNELS = 8, MOST_REPEATS = 8 };

/* The same elements, with the axes `from` of the original. */
typedef struct rearranged {
    buffer *by;
    int from[FRIT_MAX_RANK];
} rearranged;

typedef struct arranger {
    const bool *constant; /* by buffer, for the first `known_buffers` */
    int known_buffers;
    map ordered;    /* the buffers whose order spreads */
    map rearranged; /* by original */
} arranger;

static dims permuted(dims old, const int from[]) {
    dims moved = {old.rank};
    for (int d = 0; d < old.rank; d++) moved.at[d] = old.at[from[d]];
    return moved;
}

static expr load_rearranged(rewriter *self, expr e) {
    const rearranged *twin = e->op == OP_LOAD ? map_get(self->context, loaded_buffer(e)) : NULL;
    return twin ? load_guarded(twin->by, permuted(loaded_index(e), twin->from), e->args[0]) : e;
}

/* Whether the index moves with all of the loops, but for a few repeats. */
static bool spans(dims index, loop_list loops) {
    double repeats = 1;
    EACH (range, loops)
        if (last_position(index, range->axis) < 0) repeats *= (double)range->end->high;
    return repeats <= MOST_REPEATS;
}

/* The load whose order the stage takes, or NULL. A window takes that of any input. */
static expr leading_load(const arranger *self, stage *s) {
    expr_list loads = stage_loads(s);
    EACH (read, loads) {
        dims index = loaded_index(*read);
        if (spans(index, s->axes) &&
            (map_get(&self->ordered, loaded_buffer(*read)) || stage_slides(s, index)))
            return *read;
    }
    return NULL;
}

/* Orders the positions of `index` by the innermost of `loops` that each moves with. Gives NULL if
 * they are in that order. Positions that do not move keep their places. */
static rearranged *rearrangement(const buffer *tensor, dims index, loop_list loops) {
    rearranged twin = {0};
    int depths[FRIT_MAX_RANK];
    bool moves = false;
    for (int d = 0; d < index.rank; d++) {
        twin.from[d] = d;
        depths[d] = loops.count - 1;
        while (depths[d] >= 0 && !depends_on(index.at[d], loops.at[depths[d]].axis)) depths[d]--;
    }
    for (int d = 0; d < index.rank; d++)
        for (int later = d + 1; later < index.rank; later++) {
            int first = twin.from[d], second = twin.from[later];
            if (depths[second] < 0 || depths[first] <= depths[second]) continue;
            twin.from[d] = second;
            twin.from[later] = first;
            moves = true;
        }
    return moves ? arena_copy(tensor->owner->memory, &twin, 1, sizeof twin) : NULL;
}

static void arrange_results(arranger *self, stage *s) {
    arena *memory = s->owner->memory;
    EACH (out, s->results) {
        buffer *old = out->target;
        if (old->kept || old->shares || old->strides || old->elements || out->each_step) continue;
        rearranged *twin = rearrangement(old, out->index, s->axes);
        if (twin) {
            out->target = twin->by =
                buffer_new(s->owner, old->dtype, permuted(old->shape, twin->from));
            out->target->writer = s;
            out->index = permuted(out->index, twin->from);
            map_put(memory, &self->rearranged, old, twin);
        }
        map_put(memory, &self->ordered, out->target, s);
    }
}

/* Weights, such as a window's for each channel, are copied so that the last axis is fastest. */
static void arrange_constants(arranger *self, stage *s, stage_list *before) {
    loop_list loops = joined_loops(s->owner->memory, s->reduce, (loop_list){&LAST(s->axes), 1});
    expr_list loads = stage_loads(s);
    map copies = {0};
    EACH (read, loads) {
        buffer *source = loaded_buffer(*read);
        rearranged *twin = source->id < self->known_buffers && self->constant[source->id] &&
                                   !map_get(&copies, source)
                               ? rearrangement(source, loaded_index(*read), loops)
                               : NULL;
        if (!twin) continue;
        stage *copy = stage_begin(s->owner, permuted(source->shape, twin->from));
        dims index = copy->index;
        for (int d = 0; d < index.rank; d++) index.at[twin->from[d]] = copy->index.at[d];
        twin->by = stage_result(copy, source->dtype, load(source, index));
        copy->packs = true;
        stage_insert(copy, s, before);
        map_put(s->owner->memory, &copies, source, twin);
    }
    if (copies.count) stage_rewrite(s, &(rewriter){load_rearranged, &copies, OP_BIT(OP_LOAD)});
}

/* A contraction can store its rows in any order, so it takes the one that the next contraction sums
 * in: the heads of an attention, say, end up side by side. */
static void arrange_left_operand(const stage *s, expr left) {
    buffer *source = left->op == OP_LOAD ? loaded_buffer(left) : NULL;
    contraction product;
    if (!source || !source->writer || source->kept || source->shares || source->strides ||
        !as_contraction(source->writer, &product))
        return;
    dims index = loaded_index(left);
    const rearranged *order = rearrangement(source, index, stage_loops(s));
    if (!order || order->from[index.rank - 1] != index.rank - 1 || has_op(left, OP_FLOOR_DIV) ||
        stage_slides(s, index))
        return;
    source->strides = NEW_ARRAY(s->owner->memory, expr, index.rank);
    expr stride = size_of(s->owner, 1);
    for (int d = index.rank - 1; d >= 0; d--) {
        source->strides[order->from[d]] = stride;
        stride = mul(stride, source->shape.at[order->from[d]]);
    }
}

/* Whether the stage has to store along an axis that it reads at uneven distances. */
static bool gathers_for_output(const stage *s, expr leader) {
    const result *out = &s->results.at[0];
    expr fastest = out->index.rank ? out->index.at[out->index.rank - 1] : NULL;
    if (!stage_is_map(s) || s->results.count != 1 || !out->target->kept ||
        !find_loop(s->axes, fastest) || stride_of_load(leader, fastest))
        return false;
    EACH (range, s->axes)
        if (reads_neighbours(leader, range->axis) && range->end->high >= FEWEST_CHANNELS)
            return true;
    return false;
}

/* Leaves `s` a plain transposition, of what the stage that it gives stores in the leader's order.
 */
static stage *compute_before_transposing(arranger *self, stage *s, expr leader) {
    stage *before = stage_clone(s);
    result *out = &before->results.at[0];
    out->target = buffer_new(s->owner, out->value->type, out->target->shape);
    out->target->writer = before;
    before->packs = true;
    sort_loops(before->axes, loaded_index(leader));
    arrange_results(self, before);
    s->results.at[0].value = load(out->target, out->index);
    return before;
}

static void arrange(stage *s, stage_list *before, const void *context) {
    arranger *self = (arranger *)context;
    if (self->rearranged.count)
        stage_rewrite(s, &(rewriter){load_rearranged, &self->rearranged, OP_BIT(OP_LOAD)});
    if (s->call && s->call->vendor)
        map_put(s->owner->memory, &self->ordered, s->results.at[0].target, s);
    contraction product;
    if (s->scatters || s->packs || !s->axes.count || self->constant[s->results.at[0].target->id])
        return;
    if (as_contraction(s, &product) && has_factors(s, &product)) {
        map_put(s->owner->memory, &self->ordered, s->results.at[0].target, s);
        arrange_left_operand(s, product.left);
        return;
    }
    expr leader = leading_load(self, s);
    if (!leader) return;
    if (gathers_for_output(s, leader)) {
        PUSH(s->owner->memory, *before, compute_before_transposing(self, s, leader));
        return;
    }
    dims index = loaded_index(leader);
    sort_loops(s->axes, index);
    if (stage_reorders(s) && spans(index, s->reduce)) sort_loops(s->reduce, index);
    arrange_results(self, s);
    if (last_position(index, LAST(s->axes).axis) == index.rank - 1 && stage_slides(s, index))
        arrange_constants(self, s, before);
}

void choose_layouts(routine *r) {
    routine_expand(r, arrange, &(arranger){find_constant_buffers(r), r->buffers.count});
}
