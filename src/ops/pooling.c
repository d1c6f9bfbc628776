/* Pooling, over sliding windows or over all spatial axes. */
#include "ops/pooling.h"

#include "ops/reduction.h"

/* An open stage with a point for each result, whose loops go through the window. */
typedef struct pool {
    stage *s;
    dims position; /* along the spatial axes of the input */
    expr inside;
    expr element; /* 0 in the padding */
} pool;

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

buffer *maximum_positions(const buffer *x, const sliding_window *window, bool column_major) {
    routine *r = x->owner;
    pool over = pool_begin(x, window);
    frit_dtype type = position_dtype(element_count(r, window->input));
    expr here =
        cast(column_major ? flatten_index(r, reversed(window->input), reversed(over.position))
                          : flatten_index(r, window->input, over.position),
             type);
    accumulator *best =
        stage_accumulators(over.s, 2, (expr[]){zero_like(over.element), integer(here, -1)});
    accumulator *at = best + 1;
    expr takes = both(over.inside,
                      either(is_negative(at->value), beats(over.element, best->value, LARGEST)));
    best->step = choose(takes, over.element, best->value);
    at->step = choose(takes, here, at->value);
    return stage_end(over.s, type, at->value);
}

/* The same as positions in all of the input. */
static buffer *maximum_indices(const op_call *call, const sliding_window *window) {
    routine *r = call->r;
    const buffer *positions =
        maximum_positions(call->in[0], window, attribute_int(call, "storage_order"));
    stage *s = stage_begin(r, positions->shape);
    expr plane = flatten_index(r, dims_part(s->shape, 0, 2), dims_part(s->index, 0, 2));
    expr start = cast(mul(plane, element_count(r, window->input)), FRIT_I64);
    expr within = cast(load(positions, s->index), FRIT_I64);
    return stage_end(s, FRIT_I64, choose(is_negative(within), within, add(start, within)));
}

static void lower_max_pool(op_call *call) {
    sliding_window window = pool_window(call, call->in[0]);
    pool over = pool_begin(call->in[0], &window);
    frit_dtype type = over.element->type;
    expr term =
        choose(over.inside, over.element, constant(call->r->pool, type, scalar_lowest(type)));
    give(call, stage_end(over.s, call->dtype, stage_fold(over.s, OP_MAX, term)));
    give(call, maximum_indices(call, &window));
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

expr average_divisor(const op_call *call, const sliding_window *window, dims place) {
    expr count = cast(size_of(call->r, 1), dtype_computed(call->dtype));
    for (int axis = 0; axis < place.rank; axis++)
        count =
            mul(count, load(counted_taps(call, window, axis), dims_part(place, axis, axis + 1)));
    return at_least_one(count);
}

static void lower_average_pool(op_call *call) {
    sliding_window window = pool_window(call, call->in[0]);
    pool over = pool_begin(call->in[0], &window);
    expr count = average_divisor(call, &window, spatial_part(over.s->index));
    give(call, stage_end(over.s, call->dtype, divide(stage_sum(over.s, over.element), count)));
}

static void lower_lp_pool(op_call *call) {
    sliding_window window = pool_window(call, call->in[0]);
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

const op_def pooling_ops[] = {
    {"MaxPool", .axes = AXES_CHANNELS_FIRST, .inputs = {{"X"}}, .outputs = {"Y", "Indices"},
     .types = FLOATS | DTYPE_BIT(FRIT_I8) | DTYPE_BIT(FRIT_U8), .attributes = {MAX_POOL_ATTRIBUTES},
     .doc = "NaN wins. `Indices` gives the first of equal values, and -1 for a window that is all "
            "padding.",
     .lower = lower_max_pool},
    {"AveragePool", .axes = AXES_CHANNELS_FIRST, X_TO_Y, .types = FLOATS,
     .attributes = {AVERAGE_POOL_ATTRIBUTES},
     .doc = "`count_include_pad` leaves out what `ceil_mode` adds, as PyTorch does, except along a "
            "dilated axis. A window with nothing to count gives 0.",
     .lower = lower_average_pool},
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
