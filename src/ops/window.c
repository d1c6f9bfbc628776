/* The geometry that convolution and pooling share. */
#include "ops/window.h"

static dims as_sizes(const routine *r, const int64_t *values, int count, int64_t fallback) {
    dims sizes = {count};
    for (int i = 0; i < count; i++) sizes.at[i] = size_of(r, values ? values[i] : fallback);
    return sizes;
}

dims window_attribute(const op_call *call, const char *name, int count, int64_t lowest) {
    return as_sizes(call->r, sizes_attribute(call, name, count, lowest), count, lowest);
}

/* Some operators do not have the attribute. */
static auto_pad padding_rule(const op_call *call) {
    return node_attribute(call->node, "auto_pad") ? (auto_pad)attribute_int(call, "auto_pad")
                                                  : PAD_AS_GIVEN;
}

static dims tap_counts(const op_call *call, int rank, const buffer *weights) {
    bool stated = node_attribute(call->node, "kernel_shape");
    if (!stated && !weights) REJECT(call, "attribute \"kernel_shape\" is not set");
    dims taps = window_attribute(call, "kernel_shape", rank, 1);
    for (int axis = 0; weights && axis < rank; axis++) {
        expr size = weights->shape.at[FIRST_SPATIAL + axis];
        if (!stated) taps.at[axis] = size;
        require(call->r, invert(is_zero(size)), "the weights' window is empty", (details){0});
        require(call->r, equal(taps.at[axis], size),
                "attribute \"kernel_shape\" has " DETAIL " where the weights have " DETAIL,
                (details){{taps.at[axis], size}});
    }
    return taps;
}

sliding_window window_given(const op_call *call, const buffer *x, const buffer *weights) {
    int rank = x->shape.rank - FIRST_SPATIAL;
    if (rank < 1)
        REJECT(call, "the data is %s; expected batch, channels and at least one more axis",
               buffer_text(x));
    if (weights && weights->shape.rank != x->shape.rank)
        REJECT(call, "the data is %s and the weights are %s; expected the same rank",
               buffer_text(x), buffer_text(weights));
    const int64_t *pads = sizes_attribute(call, "pads", 2 * rank, 0);
    for (int i = 0; pads && i < 2 * rank; i++)
        if (pads[i] && padding_rule(call) != PAD_AS_GIVEN)
            REJECT(call, "attributes \"pads\" and \"auto_pad\" cannot both be set");
    sliding_window window = {.input = spatial_part(x->shape), .output = {rank}};
    window.taps = tap_counts(call, rank, weights);
    window.strides = window_attribute(call, "strides", rank, 1);
    window.dilations = window_attribute(call, "dilations", rank, 1);
    window.before = as_sizes(call->r, pads, rank, 0);
    window.after = as_sizes(call->r, pads ? pads + rank : NULL, rank, 0);
    return window;
}

expr window_span(const sliding_window *window, int axis) {
    return plus(mul(plus(window->taps.at[axis], -1), window->dilations.at[axis]), 1);
}

void window_pad_evenly(sliding_window *window, int axis, expr total, bool more_after) {
    expr half = floor_div(total, integer(total, 2)), rest = sub(total, half);
    window->before.at[axis] = more_after ? half : rest;
    window->after.at[axis] = more_after ? rest : half;
}

static expr places_along(const sliding_window *window, int axis) {
    expr stride = window->strides.at[axis];
    expr to_end = add(window->before.at[axis], window->input.at[axis]);
    expr room = sub(add(to_end, window->after.at[axis]), window_span(window, axis));
    if (!window->overhangs) return plus(floor_div(room, stride), 1);
    /* No window starts after the input. */
    return minimum(plus(ceil_div(room, stride), 1), ceil_div(to_end, stride));
}

sliding_window window_over(const op_call *call, const buffer *x, const buffer *weights,
                           bool ceil_mode) {
    sliding_window window = window_given(call, x, weights);
    auto_pad mode = padding_rule(call);
    window.overhangs = ceil_mode && mode < PAD_SAME_UPPER;
    for (int axis = 0; axis < window.input.rank; axis++) {
        expr size = window.input.at[axis], stride = window.strides.at[axis];
        expr places = mode < PAD_SAME_UPPER ? places_along(&window, axis) : ceil_div(size, stride);
        window.output.at[axis] =
            valid_size(call->r, places, "the window is larger than the input, so an output size");
        if (mode < PAD_SAME_UPPER) continue;
        expr reach = add(mul(plus(places, -1), stride), window_span(&window, axis));
        window_pad_evenly(&window, axis, maximum(sub(reach, size), zero_like(size)),
                          mode == PAD_SAME_UPPER);
    }
    return window;
}

dims window_taps(const sliding_window *window, stage *s) {
    dims tap = window->taps;
    for (int axis = 0; axis < tap.rank; axis++) tap.at[axis] = stage_reduce(s, tap.at[axis]);
    return tap;
}

dims window_position(const sliding_window *window, dims place, dims tap) {
    for (int axis = 0; axis < place.rank; axis++)
        place.at[axis] = sub(add(mul(place.at[axis], window->strides.at[axis]),
                                 mul(tap.at[axis], window->dilations.at[axis])),
                             window->before.at[axis]);
    return place;
}

expr window_inside(const sliding_window *window, dims position) {
    expr inside = bool_constant(position.at[0]->pool, true);
    for (int axis = 0; axis < position.rank; axis++) {
        expr at = position.at[axis];
        inside = both(inside, less_equal(zero_like(at), at));
        /* With symbolic sizes the simplifier could not tell that an unpadded end is never passed.
         */
        if (window->overhangs || !is_number(window->after.at[axis], 0))
            inside = both(inside, less(at, window->input.at[axis]));
    }
    return inside;
}
