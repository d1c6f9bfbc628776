/* Rows too short for vectors, such as the channels of one group of a norm. Neighbouring rows make a
 * long one if a stage treats all their elements alike, and a kernel then merges the two axes. */
#include "loop/build.h"
#include "loop/contraction.h"
#include "loop/estimate.h"
#include "loop/fusion.h"

enum { LONG_ROW = 64, MANY_USES = 32 };

static bool is_short(const loop *range) {
    return is_number(range->begin, 0) && is_constant(range->end) && range->end->high < LONG_ROW;
}

static bool continues(expr read, const loop *outer, const loop *inner) {
    return reads_neighbours(read, inner->axis) && stride_of_load(read, outer->axis) == inner->end;
}

static bool reads_rows_in_line(stage *s, const loop *outer, const loop *inner) {
    expr_list loads = stage_loads(s);
    bool found = false;
    EACH (read, loads) {
        if (!depends_on(*read, inner->axis)) continue;
        if (!continues(*read, outer, inner)) return false;
        found = true;
    }
    return found;
}

/* A sum over many short rows, each from a line of them, first sums each column of the lines. */
static stage *sum_columns_first(stage *s) {
    if (s->reduce.count < 2 || !s->axes.count || s->axes.count == FRIT_MAX_RANK ||
        !stage_reorders(s))
        return NULL;
    loop inner = LAST(s->reduce);
    if (!is_short(&inner) || estimate_loops(s->reduce) < MANY_USES * estimate_loop(&inner) ||
        !reads_rows_in_line(s, &LAST(s->axes), &inner))
        return NULL;
    stage *columns = stage_clone(s);
    columns->partial = true;
    columns->reduce.count--;
    PUSH(s->owner->memory, columns->axes, inner);
    stage_merge_parts(s, columns, inner);
    return columns;
}

/* Stores a value that a row shares once for each of its elements. */
static expr spread_along_row(stage *s, expr read, stage_list *before) {
    loop_list loops = loops_in(read, s->axes);
    PUSH(s->owner->memory, loops, LAST(s->axes));
    expr spread = store_over(s, loops, read, before);
    LAST(*before)->packs = true;
    return spread;
}

static void spread_row_values(stage *s, stage_list *before) {
    contraction product;
    if (s->axes.count < 2 || s->scatters || s->packs ||
        (as_contraction(s, &product) && has_factors(s, &product)))
        return;
    const loop *inner = &LAST(s->axes), *outer = inner - 1;
    if (!is_short(inner) || !reads_rows_in_line(s, outer, inner)) return;
    expr_list loads = stage_loads(s), shared = {0};
    double steps = estimate(stage_steps(s, (loop_list){0}));
    EACH (read, loads) {
        if (!depends_on(*read, outer->axis) || depends_on(*read, inner->axis)) continue;
        double size =
            estimate(element_count(s->owner, loaded_buffer(*read)->shape)) * estimate_loop(inner);
        bool varies = has_op(*read, OP_CHECK) || has_op(*read, OP_VARIABLE) ||
                      !is_plain_load(*read) || varies_in(*read, s->reduce);
        if (varies || size * MANY_USES > steps) return;
        PUSH(s->owner->memory, shared, *read);
    }
    rewriter spread = {0};
    EACH (read, shared) rewriter_replace(&spread, *read, spread_along_row(s, *read, before));
    if (shared.count) stage_rewrite(s, &spread);
}

static void lengthen(stage *s, stage_list *before, const void *context) {
    (void)context;
    stage *columns = sum_columns_first(s);
    spread_row_values(columns ? columns : s, before);
    if (columns) PUSH(s->owner->memory, *before, columns);
}

void lengthen_short_rows(routine *r) { routine_expand(r, lengthen, NULL); }
