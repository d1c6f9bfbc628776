/* Operators that put elements at places that they compute. */
#include "base/tensor.h"
#include "ops/window.h"

static void lower_one_hot(op_call *call) {
    enum { INDEX, DEPTH, VALUES };
    routine *r = call->r;
    const buffer *indices = call->in[INDEX];
    int rank = indices->shape.rank, axis = valid_axis(call, attribute_int(call, "axis"), rank + 1);
    expr depth = valid_size(r, scalar_size(converted(scalar_input(call, DEPTH), FRIT_I64)),
                            "input \"depth\"");
    buffer *values = call->in[VALUES];
    require_rank(call, VALUES, 1, 1);
    require(r, equal(values->shape.at[0], size_of(r, 2)),
            "input \"values\" has " DETAIL " elements; expected 2",
            (details){{values->shape.at[0]}});

    stage *s = stage_begin(r, indices->shape);
    expr given = cast(load(indices, s->index), FRIT_I64);
    bool has_sign = !(DTYPE_BIT(indices->dtype) & UNSIGNED);
    buffer *hot = stage_end(s, FRIT_I64, has_sign ? from_end(given, cast(depth, FRIT_I64)) : given);

    s = stage_begin(r, dims_inserted(r, indices->shape, axis, depth));
    expr is_hot =
        equal(load(hot, dims_without(s->index, 1u << axis)), cast(s->index.at[axis], FRIT_I64));
    give(call, stage_end(s, values->dtype,
                         choose(is_hot, load(values, (dims){1, {size_of(r, 1)}}),
                                load(values, (dims){1, {size_of(r, 0)}}))));
}

static void lower_eye_like(op_call *call) {
    routine *r = call->r;
    require_rank(call, 0, 2, 2);
    frit_dtype dtype = dtype_attribute_or(call, "dtype", ALL_DTYPES, call->dtype);
    expr diagonal = clamp(size_of(r, attribute_int(call, "k")), size_of(r, -MAX_EXTENT),
                          size_of(r, MAX_EXTENT));
    stage *s = stage_begin(r, call->in[0]->shape);
    give(call,
         stage_end(s, dtype, cast(equal(add(s->index.at[0], diagonal), s->index.at[1]), dtype)));
}

/* ---- Sequences ---- */

/* An input with a number for each element of the batch, which has to be from 0 to `highest`. */
static buffer *batch_numbers(const op_call *call, int input, int batch_axis, expr highest) {
    const buffer *given = call->in[input];
    require_rank(call, input, 1, 1);
    matching_size(given, 0, call->in[0], batch_axis);
    const char *message = arena_format(call->r->memory,
                                       "the value at position " DETAIL " of input \"%s\" is " DETAIL
                                       "; expected 0 to " DETAIL,
                                       call->def->inputs[input].name);
    stage *s = stage_begin(call->r, given->shape);
    expr value = load(given, s->index);
    expr ok = both(invert(is_negative(value)), less_equal(value, cast(highest, FRIT_I64)));
    return stage_end(s, FRIT_I64,
                     checked(ok, value, message,
                             (details){{s->index.at[0], cast(value, DTYPE_INDEX), highest}}));
}

static void lower_reverse_sequence(op_call *call) {
    const buffer *x = call->in[0];
    require_rank(call, 0, 2, FRIT_MAX_RANK);
    int64_t batch = attribute_int(call, "batch_axis"), time = attribute_int(call, "time_axis");
    if ((batch != 0 && batch != 1) || time != 1 - batch)
        REJECT(call,
               "batch_axis is %" PRId64 " and time_axis is %" PRId64
               "; one must be 0 and the other 1",
               batch, time);
    const buffer *lengths = batch_numbers(call, 1, (int)batch, x->shape.at[time]);
    stage *s = stage_begin(call->r, x->shape);
    expr length = integer_at(lengths, s->index.at[batch]), step = s->index.at[time];
    expr from = choose(less(step, length), sub(plus(length, -1), step), step);
    give(call, stage_end(s, x->dtype, load(x, dims_with(s->index, (int)time, from))));
}

static void lower_tensor_scatter(op_call *call) {
    enum { CACHE, UPDATE, STARTS };
    routine *r = call->r;
    buffer *cache = call->in[CACHE], *update = call->in[UPDATE];
    int axis = axis_attribute(call), rank = cache->shape.rank;
    if (!axis) REJECT(call, "the axis of the sequence cannot be 0, which is the batch");
    require_rank(call, UPDATE, rank, rank);
    for (int other = 0; other < rank; other++)
        if (other != axis) matching_size(cache, other, update, other);
    expr room = cache->shape.at[axis], length = update->shape.at[axis];
    require(r, less_equal(length, room),
            "the update has " DETAIL " steps, more than the cache's " DETAIL,
            (details){{length, room}});
    bool circular = attribute_int(call, "mode");
    const buffer *starts =
        call->in[STARTS]
            ? batch_numbers(call, STARTS, 0, circular ? size_of(r, MAX_EXTENT) : sub(room, length))
            : NULL;

    stage *s = stage_begin(r, update->shape);
    expr place = s->index.at[axis];
    if (starts) place = add(place, load_integer(starts, dims_part(s->index, 0, 1)));
    if (starts && circular) place = mod(place, at_least_one(room));
    buffer *target = stage_scatter_target(s, cache);
    stage_scatter(s, target, dims_with(s->index, axis, place), load(update, s->index));
    stage_close(s);
    give(call, target);
}

/* ---- Images ---- */

static void lower_center_crop_pad(op_call *call) {
    routine *r = call->r;
    const buffer *x = call->in[0];
    int_list axes = axes_attribute(call, "axes", x->shape.rank);
    dims sizes = shape_input(call, 1), shape = x->shape;
    if (sizes.rank != axes.count)
        REJECT(call, "input \"shape\" has %d values; expected %d", sizes.rank, axes.count);
    for (int i = 0; i < axes.count; i++) shape.at[axes.at[i]] = sizes.at[i];
    stage *s = stage_begin(r, shape);
    dims index = s->index;
    expr inside = bool_constant(r->pool, true);
    EACH (axis, axes) {
        expr size = x->shape.at[*axis], excess = sub(size, shape.at[*axis]);
        /* Half of it, rounded towards zero. */
        expr start = floor_div(choose(is_negative(excess), plus(excess, 1), excess), size_of(r, 2));
        index.at[*axis] = add(index.at[*axis], start);
        if (excess->low < 0) inside = both(inside, in_range(index.at[*axis], size));
    }
    give(call, stage_end(s, x->dtype, guarded(load(x, index), inside)));
}

/* The sums [batch, channel, phase..., period...] for the pixels at `period * stride + phase`. Those
 * of one phase take the same taps from neighbouring places, so no pixel needs a division. */
static buffer *summed_phases(const buffer *columns, const sliding_window *window, dims planes) {
    routine *r = columns->owner;
    int rank = window->input.rank;
    dims periods = {rank}, tap = {rank}, place = {rank};
    for (int axis = 0; axis < rank; axis++)
        periods.at[axis] = ceil_div(window->input.at[axis], window->strides.at[axis]);
    stage *s = stage_begin(r, dims_join(r, dims_join(r, planes, window->strides), periods));
    expr hits = bool_constant(r->pool, true);
    for (int axis = 0; axis < rank; axis++) {
        expr stride = window->strides.at[axis], dilation = window->dilations.at[axis],
             taps = window->taps.at[axis];
        expr phase = add(s->index.at[FIRST_SPATIAL + axis], window->before.at[axis]);
        bool dense = is_number(dilation, 1);
        expr step = stage_reduce(s, dense ? ceil_div(taps, stride) : taps);
        tap.at[axis] = dense ? add(mod(phase, stride), mul(step, stride)) : step;
        expr reach = sub(phase, mul(tap.at[axis], dilation));
        place.at[axis] = add(s->index.at[FIRST_SPATIAL + rank + axis], floor_div(reach, stride));
        hits = both(hits, dense ? less(tap.at[axis], taps) : is_zero(mod(reach, stride)));
        hits = both(hits, in_range(place.at[axis], window->output.at[axis]));
    }
    expr row = add(mul(s->index.at[1], element_count(r, window->taps)),
                   flatten_index(r, window->taps, tap));
    expr term = guarded(
        load(columns, (dims){3, {s->index.at[0], row, flatten_index(r, window->output, place)}}),
        hits);
    return stage_end(s, columns->dtype,
                     stage_fold(s, columns->dtype == FRIT_BOOL ? OP_OR : OP_ADD, term));
}

static void lower_col2im(op_call *call) {
    routine *r = call->r;
    const buffer *columns = call->in[0];
    require_rank(call, 0, 3, 3);
    dims sizes = shape_input(call, 1), taps = shape_input(call, 2);
    if (!sizes.rank || sizes.rank != taps.rank)
        REJECT(call, "the image has %d axes and the block has %d; expected as many, and at least 1",
               sizes.rank, taps.rank);
    dims planes = {2,
                   {columns->shape.at[0],
                    equal_share(r, columns->shape.at[1], element_count(r, taps), "rows")}};
    buffer image = shaped_like(columns, dims_join(r, planes, sizes)),
           patch = shaped_like(columns, dims_join(r, planes, taps));
    sliding_window window = window_over(call, &image, &patch, false);
    expr places = element_count(r, window.output);
    require(r, equal(columns->shape.at[2], places),
            "there are " DETAIL " columns, but the block has " DETAIL " places in the image",
            (details){{columns->shape.at[2], places}});
    buffer *sums = summed_phases(columns, &window, planes);
    /* Or short sums would move to the stage below, where phases alternate. */
    sums->kept = !is_number(element_count(r, window.strides), 1);

    stage *s = stage_begin(r, image.shape);
    dims phase = s->index, period = spatial_part(s->index);
    for (int axis = 0; axis < period.rank; axis++) {
        phase.at[FIRST_SPATIAL + axis] = mod(period.at[axis], window.strides.at[axis]);
        period.at[axis] = floor_div(period.at[axis], window.strides.at[axis]);
    }
    give(call, stage_end(s, sums->dtype, load(sums, dims_join(r, phase, period))));
}

static dims unpooled_shape(const op_call *call) {
    dims shape = call->in[0]->shape;
    sliding_window window = window_given(call, call->in[0], NULL);
    if (call->in[2]) {
        dims given = shape_input(call, 2);
        if (given.rank != shape.rank)
            REJECT(call, "input \"output_shape\" has %d values; expected %d", given.rank,
                   shape.rank);
        return given;
    }
    for (int axis = 0; axis < window.input.rank; axis++) {
        expr reach = add(mul(plus(window.input.at[axis], -1), window.strides.at[axis]),
                         window_span(&window, axis));
        shape.at[FIRST_SPATIAL + axis] =
            valid_size(call->r, sub(reach, add(window.before.at[axis], window.after.at[axis])),
                       "an output size");
    }
    return shape;
}

static void lower_max_unpool(op_call *call) {
    routine *r = call->r;
    const buffer *x = call->in[0], *indices = call->in[1];
    int rank = x->shape.rank;
    require_shape(call, 1, x->shape);
    dims shape = unpooled_shape(call);
    expr total = element_count(r, shape);
    buffer *zeros = filled(r, x->dtype, (dims){1, {total}}, size_of(r, 0));
    /* Any two indices may meet, so all are steps. */
    reduction over = reduction_begin(r, x->shape, axis_range(0, rank));
    buffer *target = stage_scatter_target(over.s, zeros);
    stage_scatter(over.s, target, (dims){1, {load_index(indices, over.index, total)}},
                  load(x, over.index));
    stage_close(over.s);
    give(call, reshaped(target, shape));
}

const op_def indexing_ops[] = {
    {"OneHot", .inputs = {{"indices", NUMBERS}, {"depth", NUMBERS}, {"values"}},
     .outputs = {"output"}, .types = PLAIN_DTYPES, .attributes = {{"axis", FRIT_ATTR_INT, -1}},
     .lower = lower_one_hot},
    {"EyeLike", INPUT_TO_OUTPUT, .types = PLAIN_DTYPES, .attributes = {{"dtype"}, {"k"}},
     .lower = lower_eye_like},
    {"ReverseSequence", .axes = AXES_OF_FIRST, .inputs = {{"input"}, {"sequence_lens", I64_ONLY}},
     .outputs = {"Y"}, .types = PLAIN_DTYPES,
     .attributes = {{"batch_axis", FRIT_ATTR_INT, 1}, {"time_axis"}},
     .lower = lower_reverse_sequence,
     .doc = "A length below 0 or above the size of the time axis is an error."},
    {"TensorScatter", .axes = AXES_OF_FIRST,
     .inputs = {{"past_cache"}, {"update"}, {"write_indices", I64_ONLY, FRIT_OPTIONAL}},
     .outputs = {"present_cache"}, .types = ALL_DTYPES,
     .attributes = {{"axis", FRIT_ATTR_INT, -2},
                    {"mode", FRIT_ATTR_STRING, .choices = {"linear", "circular"}}},
     .lower = lower_tensor_scatter,
     .doc = "A negative write index is an error, and so is a `linear` write past the end of the "
            "cache."},
    {"CenterCropPad", .axes = AXES_OF_FIRST, .inputs = {{"input_data"}, {"shape", INDICES}},
     .outputs = {"output_data"}, .types = PLAIN_DTYPES, .attributes = {{"axes", FRIT_ATTR_INTS}},
     .lower = lower_center_crop_pad},
    {"Col2Im", .inputs = {{"input"}, {"image_shape", I64_ONLY}, {"block_shape", I64_ONLY}},
     .outputs = {"output"}, .types = PLAIN_DTYPES,
     .attributes = {{"strides", FRIT_ATTR_INTS},
                    {"dilations", FRIT_ATTR_INTS},
                    {"pads", FRIT_ATTR_INTS}},
     .lower = lower_col2im,
     .doc = "An image of more than 7 axes is refused. Of bool values that overlap, any true one "
            "wins."},
    {"MaxUnpool", .axes = AXES_CHANNELS_FIRST,
     .inputs = {{"X"}, {"I", I64_ONLY}, {"output_shape", I64_ONLY, FRIT_OPTIONAL}},
     .outputs = {"output"}, .types = FLOATS,
     .attributes = {{"kernel_shape", FRIT_ATTR_INTS, .required = true},
                    {"strides", FRIT_ATTR_INTS},
                    {"pads", FRIT_ATTR_INTS}},
     .lower = lower_max_unpool,
     .doc =
         "An index is a position in the whole output, also where `output_shape` gives its shape. "
         "A negative one counts from the end. Of equal indices the last wins."},
    {0},
};
