/* A map that picks its value by ranges of one axis, as a concatenation does, becomes a stage for
 * each range. Each then fuses with its own producer, which so writes straight into the whole. */
#include "loop/build.h"
#include "loop/constants.h"
#include "loop/estimate.h"
#include "loop/fusion.h"

/* A producer this cheap is better evaluated under a mask, inside the consumer of the whole. */
enum {
    CHEAP_COST = 4,
    MOST_MASKED_PIECES = 16, /* there, each element pays for all of them */
    VIEWS_LOOKED_THROUGH = 4,
    LONG_RUN = 64,
    MANY_ELEMENTS = 1 << 14
};

typedef struct piece {
    expr begin, end, value;
} piece;

typedef LIST(piece) piece_list;

static bool picks_by_range(expr value, expr axis) {
    expr test = value->op == OP_SELECT ? value->args[0] : NULL;
    return test && test->op == OP_LT && test->args[0] == axis && is_size(test->args[1]);
}

static void find_pieces(piece whole, expr axis, piece_list *out) {
    if (!picks_by_range(whole.value, axis)) {
        PUSH(expr_arena(axis), *out, whole);
        return;
    }
    expr test = whole.value->args[0],
         border = minimum(maximum(test->args[1], whole.begin), whole.end);
    for (int side = 0; side < 2; side++) {
        expr value =
            substitute(whole.value->args[1 + side], test, bool_constant(axis->pool, !side));
        find_pieces((piece){side ? border : whole.begin, side ? whole.end : border, value}, axis,
                    out);
    }
}

static bool is_costly(expr value, int depth) {
    if (value->op != OP_LOAD) return expressions_cost(1, &value) > CHEAP_COST;
    const stage *writer = loaded_buffer(value)->writer;
    if (!writer || depth == VIEWS_LOOKED_THROUGH) return false;
    /* A library stores its result whole, wherever that goes next. */
    if (!stage_is_map(writer)) return !writer->call || !writer->call->vendor;
    expr_list loads = loads_of(writer->results.at[0].value);
    bool costly = stage_step_cost(writer) - 1 - loads.count > CHEAP_COST;
    EACH (read, loads) costly = costly || is_costly(*read, depth + 1);
    return costly;
}

static stage *piece_stage(const stage *s, int along, piece part) {
    routine *r = s->owner;
    const result *whole = &s->results.at[0];
    dims shape = whole->target->shape, corner = whole->index, unit;
    shape.at[along] = maximum(sub(part.end, part.begin), size_of(r, 0));
    stage *made = stage_begin(r, shape);
    dims index = made->index;
    index.at[along] = add(index.at[along], part.begin);
    buffer *target =
        stage_result(made, whole->target->dtype,
                     result_at(&(result){.index = whole->index, .value = part.value}, index));
    target->shares = whole->target;
    target->strides = NEW_ARRAY(r->memory, expr, shape.rank);
    for (int d = 0; d < shape.rank; d++) corner.at[d] = size_of(r, 0);
    for (int d = 0; d < shape.rank; d++) {
        unit = corner;
        unit.at[d] = size_of(r, 1);
        target->strides[d] = buffer_offset(whole->target, unit);
    }
    target->start = mul(part.begin, target->strides[along]);
    made->home = s->home;
    made->nodes = s->nodes;
    return made;
}

/* Whether the pieces are long enough in memory to fill vectors. */
static bool has_long_runs(const buffer *whole, int along, piece_list pieces) {
    double run = estimate(whole->shape.at[along]) / pieces.count;
    for (int d = along + 1; d < whole->shape.rank; d++) run *= estimate(whole->shape.at[d]);
    return run >= LONG_RUN && estimate(element_count(whole->owner, whole->shape)) >= MANY_ELEMENTS;
}

typedef struct piecing {
    const bool *constant;
    bool stored;
} piecing;

static void split_into_pieces(stage *s, stage_list *out, const void *context) {
    const piecing *self = context;
    bool stored = self->stored;
    if (!stage_is_map(s) || s->results.count != 1) return;
    const result *whole = &s->results.at[0];
    if (whole->target->strides || whole->target->shares || self->constant[whole->target->id])
        return;
    for (int d = 0; d < whole->index.rank; d++) {
        if (!picks_by_range(whole->value, whole->index.at[d])) continue;
        piece_list pieces = {0};
        find_pieces((piece){size_of(s->owner, 0), whole->target->shape.at[d], whole->value},
                    whole->index.at[d], &pieces);
        bool pays =
            pieces.count > MOST_MASKED_PIECES ||
            (stored && !whole->target->kept_for_library && has_long_runs(whole->target, d, pieces));
        EACH (part, pieces)
            pays = pays || (!stored && !whole->target->kept && is_costly(part->value, 0));
        if (!pays) return;
        EACH (part, pieces) PUSH(s->owner->memory, *out, piece_stage(s, d, *part));
        whole->target->writer = NULL;
        whole->target->pieced_in = s->home;
        s->results.count = 0;
        return;
    }
}

void split_piecewise_maps(routine *r, bool stored) {
    routine_expand(r, split_into_pieces, &(piecing){find_constant_buffers(r), stored});
}
