/* Seeing a load as a strided view, in axes that each count through some loops. */
#include "expr/polynomial.h"
#include "loop/estimate.h"
#include "program/gpu.h"
#include "target/cuda/library/matcher.h"

/* A cast to the dtype that a value is held in does nothing. */
static expr without_idle_rounding(expr e) {
    expr rounded = rounded_from(e);
    return rounded && held_type(rounded) == (frit_dtype)e->value.i ? rounded : e;
}

/* The load that the buffer is a view of, perhaps widened; or NULL. */
static expr shown_by(const buffer *tensor) {
    if (!tensor->writer || !stage_is_map(tensor->writer) || tensor->kept || tensor->shares)
        return NULL;
    expr value = without_idle_rounding(stage_result_for(tensor->writer, tensor)->value);
    if (value->op != OP_LOAD || has_op(value, OP_CHECK) || loads_of(value).count > 1) return NULL;
    frit_dtype inner = held_type(value);
    return inner == tensor->dtype || (is_half(inner) && tensor->dtype == FRIT_F32) ? value : NULL;
}

static expr see_through(rewriter *self, expr e) {
    for (expr shown;
         e->op == OP_LOAD && !has_op(e, OP_CHECK) && (shown = shown_by(loaded_buffer(e)));) {
        const buffer *source = loaded_buffer(e);
        result view = *stage_result_for(source->writer, source);
        view.value = shown;
        if (self->context) stage_adopt_nodes(self->context, source->writer);
        e = zero_outside(e->args[0], result_at(&view, loaded_index(e)));
    }
    return without_idle_rounding(e);
}

expr through_views(expr value, stage *user) {
    return rewrite(&(rewriter){see_through, user, OP_BIT(OP_LOAD)}, value);
}

/* ---- Loops ---- */

loop_list one_loop(loop range) {
    return (loop_list){arena_copy(expr_arena(range.end), &range, 1, sizeof range), 1, 1};
}

/* How far the load moves with each step through all the loops; NULL unless always the same. */
static expr even_stride(expr read, loop_list loops) {
    expr first = size_of(loaded_buffer(read)->owner, 0), expected = NULL;
    for (int i = loops.count - 1; i >= 0; i--) {
        expr stride = stride_of_load(read, loops.at[i].axis);
        if (!stride || !is_size(stride) || stride->low < 0 || (expected && stride != expected))
            return NULL;
        if (!expected) first = stride;
        expected = mul(stride, loops.at[i].end);
    }
    return first;
}

static double nearness(expr axis, const void *read) {
    return -estimate(stride_of_load(read, axis));
}

void order_by_memory(loop_list *loops, expr value) {
    if (value->op != OP_LOAD || even_stride(value, *loops)) return;
    EACH (range, *loops) {
        expr stride = stride_of_load(value, range->axis);
        if (!stride || !is_size(stride)) return;
    }
    DETACH(expr_arena(value), *loops);
    sort_loops_by(*loops, nearness, value);
}

/* ---- Views ---- */

static expr aligned_unit(expr like, frit_dtype dtype) {
    return integer(like, GPU_ALIGNMENT / dtype_size(dtype));
}

bool is_aligned(expr size, frit_dtype dtype) {
    return is_number(mod(size, aligned_unit(size, dtype)), 0);
}

expr aligned_up(expr size, frit_dtype dtype) {
    expr unit = aligned_unit(size, dtype);
    return mul(ceil_div(size, unit), unit);
}

bool view_in_place(expr value, frit_dtype dtype, const tensor_loops *loops, strided_view *out) {
    if (!is_plain_load(value) || held_type(value) != dtype || has_op(value, OP_CHECK)) return false;
    buffer *tensor = loaded_buffer(value);
    *out = (strided_view){tensor, .sizes = {loops->rank}, .strides = {loops->rank}};
    rewriter origin = {0};
    for (int d = 0; d < loops->rank; d++) {
        out->sizes.at[d] = loops_extent(tensor->owner, loops->axes[d]);
        out->strides.at[d] = even_stride(value, loops->axes[d]);
        if (!out->strides.at[d]) return false;
        EACH (range, loops->axes[d]) rewriter_replace(&origin, range->axis, range->begin);
    }
    out->start = rewrite(&origin, load_offset(value));
    return is_size(out->start);
}

static dims strides_of(dims sizes, tensor_layout layout) {
    dims strides = {sizes.rank};
    expr stride = integer(sizes.at[0], 1);
    for (int i = sizes.rank - 1; i >= 0; i--) {
        strides.at[layout.order[i]] = stride;
        stride = i == sizes.rank - 1 && layout.pitch ? layout.pitch
                                                     : mul(stride, sizes.at[layout.order[i]]);
    }
    return strides;
}

bool fit_layout(strided_view *view, tensor_layout layout) {
    dims wanted = strides_of(view->sizes, layout);
    for (int d = 0; d < wanted.rank; d++)
        if (view->strides.at[d] != wanted.at[d] && !is_number(view->sizes.at[d], 1)) return false;
    view->strides = wanted;
    return true;
}

strided_view view_new(routine *r, frit_dtype dtype, const tensor_loops *loops, tensor_layout layout,
                      expr *out_element) {
    dims sizes = {loops->rank}, shape = {0}, index = {0};
    for (int i = 0; i < loops->rank; i++) {
        loop_list own = loops->axes[layout.order[i]];
        sizes.at[layout.order[i]] = loops_extent(r, own);
        if (i == loops->rank - 1 && layout.pitch)
            own = one_loop((loop){loops_position(r, own), .end = layout.pitch});
        EACH (range, own) {
            shape.at[shape.rank++] = range->end;
            index.at[index.rank++] = range->axis;
        }
    }
    buffer *tensor = buffer_new(r, dtype, shape);
    *out_element = load(tensor, index);
    return (strided_view){tensor, size_of(r, 0), sizes, strides_of(sizes, layout)};
}
