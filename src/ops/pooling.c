/* Pooling, over sliding windows or over all spatial axes. */
#include "ops/reduction.h"
#include "ops/window.h"

/* An open stage with a point for each result, whose loops go through the window. */
typedef struct pool {
    stage *s;
    dims position; /* along the spatial axes of the input */
    expr inside;
    expr element; /* 0 in the padding */
} pool;

static sliding_window window_of(const op_call *call) {
    return window_over(call, call->in[0], NULL, attribute_int(call, "ceil_mode"));
}

static pool pool_begin(const buffer *x, const sliding_window *window) {
    routine *r = x->owner;
    pool over = {stage_begin(r, dims_join(r, dims_part(x->shape, 0, 2), window->output))};
    over.position =
        window_position(window, spatial_part(over.s->index), window_taps(window, over.s));
    over.inside = window_inside(window, over.position);
    dims index = dims_join(r, dims_part(over.s->index, 0, 2), over.position);
    over.element = guarded(load(x, index), over.inside);
    return over;
}

/* ---- Maximum ---- */

static dims reversed(dims all) {
    dims turned = all;
    for (int axis = 0; axis < all.rank; axis++) turned.at[axis] = all.at[all.rank - 1 - axis];
    return turned;
}

/* The first tap that has the maximum, as a position in all of the input. */
static buffer *maximum_positions(const op_call *call, const sliding_window *window,
                                 const buffer *largest) {
    routine *r = call->r;
    const buffer *x = call->in[0];
    pool over = pool_begin(x, window);
    expr within = attribute_int(call, "storage_order")
                      ? flatten_index(r, reversed(window->input), reversed(over.position))
                      : flatten_index(r, window->input, over.position);
    expr plane = flatten_index(r, dims_part(x->shape, 0, 2), dims_part(over.s->index, 0, 2));
    expr here = cast(add(mul(plane, element_count(r, window->input)), within), FRIT_I64);
    expr matches = either(equal(over.element, load_at(over.s, largest)), is_nan(over.element));
    accumulator *found = stage_accumulators(over.s, 1, (expr[]){integer(here, -1)});
    found->step =
        choose(both(both(over.inside, matches), is_negative(found->value)), here, found->value);
    return stage_end(over.s, FRIT_I64, found->value);
}

static void lower_max_pool(op_call *call) {
    sliding_window window = window_of(call);
    pool over = pool_begin(call->in[0], &window);
    frit_dtype type = over.element->type;
    expr term =
        choose(over.inside, over.element, constant(call->r->pool, type, scalar_lowest(type)));
    buffer *largest = stage_end(over.s, call->dtype, stage_fold(over.s, OP_MAX, term));
    give(call, largest);
    give(call, maximum_positions(call, &window, largest));
}

/* ---- Mean ---- */

/* How many taps count at each place along one axis. */
static buffer *counted_taps(const op_call *call, const sliding_window *window, int axis) {
    expr begin = size_of(call->r, 0), end = window->input.at[axis];
    expr before = window->before.at[axis], dilation = window->dilations.at[axis];
    if (attribute_int(call, "count_include_pad")) {
        begin = negate(before);
        end = add(end, window->after.at[axis]);
        /* PyTorch leaves out what ceil_mode adds, and ONNX's reference counts it. The first has no
         * dilation, so each is followed where its models come from. */
        if (!is_number(dilation, 1)) end = add(end, window_span(window, axis));
    }
    stage *s = stage_begin(call->r, dims_part(window->output, axis, axis + 1));
    expr start = sub(mul(s->index.at[0], window->strides.at[axis]), before);
    expr first = maximum(ceil_div(sub(begin, start), dilation), zero_like(start));
    expr last = minimum(ceil_div(sub(end, start), dilation), window->taps.at[axis]);
    frit_dtype type = dtype_computed(call->dtype);
    return stage_end(s, type, cast(maximum(sub(last, first), zero_like(first)), type));
}

static void lower_average_pool(op_call *call) {
    sliding_window window = window_of(call);
    const buffer *counts[FRIT_MAX_RANK];
    for (int axis = 0; axis < window.input.rank; axis++)
        counts[axis] = counted_taps(call, &window, axis);
    pool over = pool_begin(call->in[0], &window);
    expr total = stage_sum(over.s, over.element), count = one_like(total);
    for (int axis = 0; axis < window.input.rank; axis++)
        count = mul(count, load(counts[axis], (dims){1, {over.s->index.at[FIRST_SPATIAL + axis]}}));
    give(call, stage_end(over.s, call->dtype, divide(total, maximum(count, one_like(count)))));
}

static void lower_lp_pool(op_call *call) {
    sliding_window window = window_of(call);
    pool over = pool_begin(call->in[0], &window);
    give(call, stage_end(over.s, call->dtype, stage_norm(call, over.s, over.element)));
}

/* ---- Whole planes ---- */

static void pool_globally(op_call *call, expr (*total)(const op_call *, const reduction *, expr)) {
    const buffer *x = call->in[0];
    require_rank(call, 0, FIRST_SPATIAL, FRIT_MAX_RANK);
    reduction over = reduction_begin(call->r, x->shape, axis_range(FIRST_SPATIAL, x->shape.rank));
    give(call, stage_end(over.s, call->dtype, total(call, &over, load(x, over.index))));
}

#define GLOBAL_POOL(name, total)                                                                   \
    static expr name##_total(const op_call *call, const reduction *over, expr x) {                 \
        (void)call;                                                                                \
        return total;                                                                              \
    }                                                                                              \
    static void lower_global_##name(op_call *call) { pool_globally(call, name##_total); }

GLOBAL_POOL(mean, reduction_mean(over, x))
GLOBAL_POOL(max, stage_fold(over->s, OP_MAX, x))
GLOBAL_POOL(norm, stage_norm(call, over->s, x))

#define POOL_ATTRIBUTES WINDOW_ATTRIBUTES, {"ceil_mode"}

const op_def pooling_ops[] = {
    {"MaxPool", .axes = AXES_CHANNELS_FIRST, .inputs = {{"X"}}, .outputs = {"Y", "Indices"},
     .types = FLOATS | DTYPE_BIT(FRIT_I8) | DTYPE_BIT(FRIT_U8),
     .attributes = {POOL_ATTRIBUTES, {"storage_order"}}, .lower = lower_max_pool},
    {"AveragePool", .axes = AXES_CHANNELS_FIRST, X_TO_Y, .types = FLOATS,
     .attributes = {POOL_ATTRIBUTES, {"count_include_pad"}}, .lower = lower_average_pool},
    {"LpPool", .axes = AXES_CHANNELS_FIRST, X_TO_Y, .types = FLOATS,
     .attributes = {POOL_ATTRIBUTES, NORM_ORDER}, .lower = lower_lp_pool},
    {"GlobalAveragePool", .axes = AXES_CHANNELS_FIRST, X_TO_Y, .types = FLOATS,
     .lower = lower_global_mean},
    {"GlobalMaxPool", .axes = AXES_CHANNELS_FIRST, X_TO_Y, .types = FLOATS,
     .lower = lower_global_max},
    {"GlobalLpPool", .axes = AXES_CHANNELS_FIRST, X_TO_Y, .types = FLOATS,
     .attributes = {NORM_ORDER}, .lower = lower_global_norm},
    {0},
};
