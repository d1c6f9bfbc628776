/* Gradients of convolution, pooling and resizing. */
#include "ops/convolution.h"
#include "ops/gradients.h"
#include "ops/pooling.h"
#include "ops/resize.h"

static void require_windowed(const op_call *call, int input, expr batch, expr channels,
                             const sliding_window *window) {
    require_shape(call, input, dims_join(call->r, (dims){2, {batch, channels}}, window->output));
}

/* ---- Convolution ---- */

static void lower_conv_input_grad(op_call *call) {
    const buffer *weights = call->in[1], *dy = call->in[2];
    buffer x = shaped_like(dy, shape_input(call, 0));
    sliding_window window = window_over(call, &x, weights, false);
    filters_in_group(call, &x, weights);
    require_windowed(call, 2, x.shape.at[0], weights->shape.at[0], &window);
    window.output = window.input;
    window.input = spatial_part(dy->shape);
    give(call, converted(spread_out(call, dy, weights, window), call->dtype));
}

/* `x` with its padding written out, which the window then has no more. A contraction's own copy
 * would put the batch last, away from the places that the sum runs along. */
static const buffer *with_padding(const buffer *x, sliding_window *window) {
    routine *r = x->owner;
    sliding_window given = *window;
    bool pads = false;
    for (int axis = 0; axis < given.input.rank; axis++) {
        expr border = add(given.before.at[axis], given.after.at[axis]);
        pads |= !is_number(border, 0);
        window->input.at[axis] = add(given.input.at[axis], border);
        window->before.at[axis] = window->after.at[axis] = zero_like(border);
    }
    if (!pads) return x;
    stage *s = stage_begin(r, dims_join(r, dims_part(x->shape, 0, 2), window->input));
    dims position = spatial_part(s->index);
    for (int axis = 0; axis < position.rank; axis++)
        position.at[axis] = sub(position.at[axis], given.before.at[axis]);
    s->packs = true;
    expr value = guarded(load(x, dims_join(r, dims_part(s->index, 0, 2), position)),
                         window_inside(&given, position));
    return stage_end(s, value->type, value);
}

/* One contraction over the batch and the places, with the axes [tap..., group, channel, filter]. */
static void lower_conv_filter_grad(op_call *call) {
    routine *r = call->r;
    const buffer *x = call->in[0], *dy = call->in[2];
    buffer weights = shaped_like(dy, shape_input(call, 1));
    sliding_window window = window_over(call, x, &weights, false);
    expr groups = size_attribute(call, "group", 1), channels = weights.shape.at[1];
    expr filters = filters_in_group(call, x, &weights);
    require_windowed(call, 2, x->shape.at[0], weights.shape.at[0], &window);
    x = with_padding(x, &window);

    int rank = window.input.rank;
    stage *s = stage_begin(r, dims_join(r, window.taps, (dims){3, {groups, channels, filters}}));
    expr part = s->index.at[rank], image = stage_reduce(s, x->shape.at[0]);
    dims place = window.output;
    for (int axis = 0; axis < rank; axis++) place.at[axis] = stage_reduce(s, place.at[axis]);
    dims from = dims_join(r, (dims){2, {image, add(mul(part, channels), s->index.at[rank + 1])}},
                          window_position(&window, place, dims_part(s->index, 0, rank)));
    dims with =
        dims_join(r, (dims){2, {image, add(mul(part, filters), s->index.at[rank + 2])}}, place);
    const buffer *sums =
        stage_end(s, dtype_computed(call->dtype), stage_dot(s, load(x, from), load(dy, with)));

    s = stage_begin(r, weights.shape);
    dims within = unflatten_index(r, (dims){2, {groups, filters}}, s->index.at[0]);
    dims index = dims_join(r, spatial_part(s->index),
                           (dims){3, {within.at[0], s->index.at[1], within.at[1]}});
    give(call, stage_end(s, call->dtype, load(sums, index)));
}

/* ---- Pooling ---- */

static buffer *zeros(const op_call *call, dims shape) {
    return filled(call->r, dtype_computed(call->dtype), shape, size_of(call->r, 0));
}

static void scatter_add(stage *s, buffer *target, dims index, expr term) {
    stage_scatter(s, target, index, add(load(target, index), term));
}

/* The windows that may cover one position, along each axis. */
static dims covering_windows(const sliding_window *window) {
    dims counts = window->strides;
    for (int axis = 0; axis < counts.rank; axis++)
        counts.at[axis] = ceil_div(window_span(window, axis), counts.at[axis]);
    return counts;
}

/* Each position asks its windows whether it is their maximum, which is a map and so fuses. */
static buffer *asked_of_windows(const op_call *call, const sliding_window *window,
                                const buffer *positions) {
    routine *r = call->r;
    dims counts = covering_windows(window);
    stage *s = stage_begin(r, call->in[0]->shape);
    expr here = cast(flatten_index(r, window->input, spatial_part(s->index)), positions->dtype),
         sum = NULL;
    for (int64_t i = 0; i < element_count(r, counts)->high; i++) {
        dims back = unflatten_index(r, counts, size_of(r, i)), place = s->index;
        expr inside = bool_constant(r->pool, true);
        for (int axis = 0; axis < back.rank; axis++) {
            expr *at = &place.at[FIRST_SPATIAL + axis];
            *at = sub(floor_div(add(*at, window->before.at[axis]), window->strides.at[axis]),
                      back.at[axis]);
            inside = both(inside, in_range(*at, window->output.at[axis]));
        }
        expr share = guarded(load(call->in[2], place), inside);
        expr term =
            choose(equal(guarded(load(positions, place), inside), here), share, zero_like(share));
        sum = sum ? add(sum, term) : term;
    }
    return stage_end(s, call->dtype, sum);
}

static void lower_max_pool_grad(op_call *call) {
    enum { MOST_ASKED = 9 };
    routine *r = call->r;
    const buffer *x = call->in[0], *dy = call->in[2];
    sliding_window window = pool_window(call, x);
    for (int input = 1; input <= 2; input++)
        if (call->in[input]) require_windowed(call, input, x->shape.at[0], x->shape.at[1], &window);
    const buffer *positions = maximum_positions(x, &window, false);
    expr asked = element_count(r, covering_windows(&window));
    if (is_constant(asked) && asked->high <= MOST_ASKED) {
        give(call, asked_of_windows(call, &window, positions));
        return;
    }
    /* A window that is all padding adds 0 to the first element, so there has to be one. */
    dims plane = {1, {at_least_one(element_count(r, window.input))}};
    buffer *base = zeros(call, dims_join(r, dims_part(x->shape, 0, 2), plane));
    reduction over = reduction_begin(r, positions->shape, axis_range(FIRST_SPATIAL, x->shape.rank));
    buffer *planes = stage_scatter_target(over.s, base);
    expr at = load_integer(positions, over.index), term = load(dy, over.index);
    scatter_add(over.s, planes,
                (dims){3, {over.index.at[0], over.index.at[1], maximum(at, zero_like(at))}},
                choose(is_negative(at), zero_like(term), term));
    stage_close(over.s);

    stage *s = stage_begin(r, x->shape);
    dims index = {
        3,
        {s->index.at[0], s->index.at[1], flatten_index(r, window.input, spatial_part(s->index))}};
    give(call, stage_end(s, call->dtype, load(planes, index)));
}

/* For each position of the input along one axis, the sum over the windows that have a tap on it. */
static buffer *summed_over_windows(const buffer *shares, const sliding_window *window, int axis) {
    int along = FIRST_SPATIAL + axis;
    expr stride = window->strides.at[axis], dilation = window->dilations.at[axis];
    expr span = window_span(window, axis);
    bool dense = is_number(stride, 1);
    stage *s = stage_begin(shares->owner, dims_with(shares->shape, along, window->input.at[axis]));
    expr padded = add(s->index.at[along], window->before.at[axis]);
    expr back = dense ? mul(stage_reduce(s, window->taps.at[axis]), dilation)
                      : stage_reduce(s, ceil_div(span, stride));
    expr place = sub(floor_div(padded, stride), back),
         offset = add(mod(padded, stride), mul(back, stride));
    expr covers = both(in_range(place, window->output.at[axis]),
                       both(less(offset, span), is_zero(mod(offset, dilation))));
    expr term = guarded(load(shares, dims_with(s->index, along, place)), covers);
    return stage_end(s, shares->dtype, stage_sum(s, term));
}

static void lower_average_pool_grad(op_call *call) {
    buffer x = shaped_like(call->in[1], shape_input(call, 0));
    sliding_window window = pool_window(call, &x);
    require_windowed(call, 1, x.shape.at[0], x.shape.at[1], &window);
    stage *s = stage_begin(call->r, dims_join(call->r, dims_part(x.shape, 0, 2), window.output));
    expr share =
        divide(load(call->in[1], s->index), average_divisor(call, &window, spatial_part(s->index)));
    buffer *shares = stage_end(s, share->type, share);
    for (int axis = window.input.rank - 1; axis >= 0; axis--)
        shares = summed_over_windows(shares, &window, axis);
    give(call, converted(shares, call->dtype));
}

static void lower_global_average_pool_grad(op_call *call) {
    routine *r = call->r;
    dims shape = shape_input(call, 0);
    require_rank(call, 1, FIRST_SPATIAL, FRIT_MAX_RANK);
    dims pooled = collapsed(r, shape, ~axis_range(0, FIRST_SPATIAL));
    require_shape(call, 1, pooled);
    stage *s = stage_begin(r, pooled);
    expr dy = load(call->in[1], s->index), count = element_count(r, spatial_part(shape));
    const buffer *shares = stage_end(s, dy->type, divide(dy, cast(count, dy->type)));
    s = stage_begin(r, shape);
    give(call, stage_end(s, call->dtype, load_at(s, shares)));
}

/* ---- Resize ---- */

static buffer *summed_copies(const buffer *dy, const resized_axis *along, int64_t copies) {
    stage *s = stage_begin(dy->owner, dims_with(dy->shape, along->axis, along->input));
    expr place =
        add(times(s->index.at[along->axis], copies), stage_reduce(s, size_of(dy->owner, copies)));
    return stage_end(s, dy->dtype, stage_sum(s, load(dy, dims_with(s->index, along->axis, place))));
}

/* Each place of the output hands its gradient back to its taps. */
static buffer *handed_back(const op_call *call, const buffer *dy, const resized_axis *along) {
    resize_taps taps = taps_along(call, along, dy->dtype);
    if (taps.copies) return summed_copies(dy, along, taps.copies);
    buffer *base = zeros(call, dims_with(dy->shape, along->axis, along->input));
    reduction over = reduction_begin(call->r, dy->shape, 1u << along->axis);
    dims entry = {2,
                  {stage_reduce(over.s, taps.positions->shape.at[0]), over.index.at[along->axis]}};
    buffer *dx = stage_scatter_target(over.s, base);
    scatter_add(over.s, dx, dims_with(over.index, along->axis, load_integer(taps.positions, entry)),
                tap_term(&taps, entry, load(dy, over.index)));
    stage_close(over.s);
    return dx;
}

static void lower_resize_grad(op_call *call) {
    enum { GRADIENT = 4 };
    resized_axes axes = resized_axes_of(call);
    dims shape = call->in[0]->shape;
    EACH (along, axes) shape.at[along->axis] = along->output;
    require_shape(call, GRADIENT, shape);
    stage *s = stage_begin(call->r, shape);
    expr given = load(call->in[GRADIENT], s->index);
    buffer *dy = stage_end(s, given->type,
                           choose(is_sampled(call, axes, s->index), given, zero_like(given)));
    /* The last axis cannot fill vectors, so it comes when an image that grew is at its smallest. */
    EACH (along, axes)
        if (!is_unchanged(along)) dy = handed_back(call, dy, along);
    give(call, converted(dy, call->dtype));
}

#define GRADIENT_OF_IMAGE .domain = "frit", .outputs = {"output"}, .types = FLOATS

const op_def image_gradients_ops[] = {
    {"ConvBackpropInput", GRADIENT_OF_IMAGE,
     .inputs = {{"input_sizes", INDICES}, {"filter"}, {"out_backprop"}},
     .attributes = {CONVOLUTION_ATTRIBUTES}, .lower = lower_conv_input_grad,
     .doc = "The gradient of Conv's data, whose shape is `input_sizes`: TensorFlow's "
            "Conv2DBackpropInput, with Conv's layouts and attributes, for 1 to 4 spatial axes."},
    {"ConvBackpropFilter", GRADIENT_OF_IMAGE,
     .inputs = {{"input"}, {"filter_sizes", INDICES}, {"out_backprop"}},
     .attributes = {CONVOLUTION_ATTRIBUTES}, .lower = lower_conv_filter_grad,
     .doc = "The gradient of Conv's weights, whose shape is `filter_sizes`: TensorFlow's "
            "Conv2DBackpropFilter, with Conv's layouts and attributes, for any number of spatial "
            "axes. That of the bias is a ReduceSum of `out_backprop`."},
    {"MaxPoolGrad", GRADIENT_OF_IMAGE, .axes = AXES_CHANNELS_FIRST,
     .inputs = {{"orig_input"}, {"orig_output", .use = FRIT_OPTIONAL}, {"grad"}},
     .attributes = {MAX_POOL_ATTRIBUTES}, .lower = lower_max_pool_grad,
     .doc = "TensorFlow's, with MaxPool's layout and attributes: each window adds its `grad` to "
            "the first of its largest elements, or to its first NaN. Only the shape of "
            "`orig_output` is used."},
    {"AvgPoolGrad", GRADIENT_OF_IMAGE, .inputs = {{"orig_input_shape", INDICES}, {"grad"}},
     .attributes = {AVERAGE_POOL_ATTRIBUTES}, .lower = lower_average_pool_grad,
     .doc = "TensorFlow's, with AveragePool's layout and attributes: each window adds its `grad`, "
            "divided by the number of elements that it counts, to each of them."},
    {"GlobalAveragePoolGrad", GRADIENT_OF_IMAGE,
     .inputs = {{"orig_input_shape", INDICES}, {"grad"}}, .lower = lower_global_average_pool_grad,
     .doc = "`grad`, which has the shape of GlobalAveragePool's result, divided by the size of a "
            "plane and broadcast to `orig_input_shape`."},
    {"ResizeGrad", GRADIENT_OF_IMAGE, .axes = AXES_OF_FIRST,
     .inputs = {{"original_image"}, RESIZE_INPUTS, {"grads"}}, .attributes = {RESIZE_ATTRIBUTES},
     .lower = lower_resize_grad,
     .doc = "The gradient of Resize's data, in every mode, from Resize's inputs and attributes and "
            "the gradient of its result: each element of `grads` goes to the places that it was "
            "made of, with the same weights. Only the shape of `original_image` is used."},
    {0},
};
