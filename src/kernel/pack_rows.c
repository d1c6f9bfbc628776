/* Copying the left operand of a contraction, so that its steps are plain loads of neighbours. The
 * copy has a convolution's padding, and holds each element once however many windows cover it. */
#include "kernel/pack.h"

#include "expr/polynomial.h"
#include "loop/build.h"
#include "loop/contraction.h"
#include "loop/estimate.h"

#include <stdlib.h>

/* A copy costs about as much as the products with this many columns. */
enum { PAYING_COLUMNS = 8, PAYING_COLUMNS_TO_WIDEN = 48, PAYING_COLUMNS_TO_TRANSPOSE = 96 };

enum { NEAR_STRIDE = 2 }; /* steps this far apart still share their cache lines */

/* An operand in terms of the copy's own axes, and where the contraction finds it there. */
typedef struct row_copy {
    expr value;
    dims axes, shape, place;
} row_copy;

static void add_axis(row_copy *copy, expr own, expr extent, expr place) {
    copy->axes.at[copy->axes.rank++] = own;
    copy->shape.at[copy->shape.rank++] = extent;
    copy->place.at[copy->place.rank++] = place;
}

/* Gives the copy one axis for both loops, if they meet only in the sum that `index` has of them. */
static bool add_window(row_copy *copy, const loop *range, const loop *tap, expr index) {
    expr stride = stride_along(index, range->axis), spacing = stride_along(index, tap->axis);
    if (!stride || !spacing || !is_constant(stride) || !is_constant(spacing) || !stride->low ||
        !spacing->low)
        return false;
    int64_t unit = unit_of(stride->low, spacing->low).size * (stride->low < 0 ? -1 : 1);
    int64_t along = stride->low / unit, across = spacing->low / unit;
    /* Windows that leave gaps between them are best copied one by one. */
    if (along > tap->end->high) return false;
    expr zero = integer(index, 0), reach = times(plus(tap->end, -1), llabs(across));
    expr extent = plus(add(times(plus(range->end, -1), along), reach), 1);
    extent =
        choose(both(less(zero, range->end), less(zero, tap->end)), maximum(extent, zero), zero);
    expr place =
        add(add(times(range->axis, along), times(tap->axis, across)), across < 0 ? reach : zero);
    expr own = axis_new(extent), gap = sub(own, place);
    common_unit one = unit_of(along, across);
    rewriter moved = {0};
    rewriter_replace(&moved, range->axis, add(range->axis, times(gap, one.of_a)));
    rewriter_replace(&moved, tap->axis, add(tap->axis, times(gap, one.of_b)));
    expr value = rewrite(&moved, copy->value);
    if (depends_on(value, range->axis) || depends_on(value, tap->axis)) return false;
    copy->value = value;
    add_axis(copy, own, extent, place);
    return true;
}

static void add_loop(row_copy *copy, const loop *range, loop_list taps) {
    if (!depends_on(copy->value, range->axis)) return;
    expr_walk sums = {OP_BIT(OP_ADD)};
    walk_add(&sums, copy->value);
    EACH (tap, taps)
        EACH (sum, sums.nodes)
            if ((*sum)->type == DTYPE_INDEX && add_window(copy, range, tap, *sum)) return;
    add_axis(copy, range->axis, range->end, range->axis);
}

expr copy_rows(const stage *s, expr value, frit_dtype dtype, stage_list *out) {
    row_copy copy = {value};
    EACH (range, s->axes) add_loop(&copy, range, s->reduce);
    EACH (range, s->reduce) add_loop(&copy, range, (loop_list){0});
    stage *copier = stage_begin(s->owner, copy.shape);
    buffer *rows =
        stage_result(copier, dtype,
                     result_at(&(result){.index = copy.axes, .value = copy.value}, copier->index));
    copier->packs = true;
    stage_insert(copier, s, out);
    return load(rows, copy.place);
}

static bool is_worth_copying(const stage *s, const contraction *product) {
    expr left = product->left;
    double columns = estimate_loop(product->columns);
    if (!product->rows || !has_factors(s, product) || s->accumulators.at[0].step->op != OP_FMA ||
        left->type == DTYPE_INDEX || s->axes.count + s->reduce.count > FRIT_MAX_RANK)
        return false;
    if (!is_plain_load(left)) return columns >= PAYING_COLUMNS;
    const buffer *source = loaded_buffer(left);
    expr stride = stride_of_load(left, LAST(s->reduce).axis);
    if (source->dtype != left->type) return columns >= PAYING_COLUMNS_TO_WIDEN;
    return (!stride || stride->high > NEAR_STRIDE) && columns >= PAYING_COLUMNS_TO_TRANSPOSE;
}

static void pack_left(stage *s, stage_list *out, const void *context) {
    (void)context;
    contraction product;
    if (!as_contraction(s, &product) || !is_worth_copying(s, &product)) return;
    expr *step = &s->accumulators.at[0].step;
    *step = substitute(*step, product.left, copy_rows(s, product.left, product.left->type, out));
}

void pack_rows(routine *r) { routine_expand(r, pack_left, NULL); }
