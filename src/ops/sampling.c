/* Sampling images on grids of coordinates, and making such grids. */
#include "expr/polynomial.h"
#include "ops/interpolation.h"

static void require_size(routine *r, const char *what, expr size, expr expected) {
    require(r, equal(size, expected),
            arena_format(r->memory, "%s has size " DETAIL "; expected " DETAIL, what),
            (details){{size, expected}});
}

/* ---- Grids. They run from -1 to 1, and list the last axis first. ---- */

static buffer *pixel_coordinates(const buffer *grid, int component, expr size, bool aligned) {
    routine *r = grid->owner;
    stage *s = stage_begin(r, dims_part(grid->shape, 0, grid->shape.rank - 1));
    expr given = load(grid, dims_join(r, s->index, (dims){1, {size_of(r, component)}}));
    expr twice = mul(plus(given, 1), cast(plus(size, -aligned), given->type));
    return stage_end(s, given->type, mul(aligned ? twice : plus(twice, -1), number(given, 0.5)));
}

static void lower_grid_sample(op_call *call) {
    routine *r = call->r;
    const buffer *x = call->in[0], *grid = call->in[1];
    require_rank(call, 0, FIRST_SPATIAL + 1, FRIT_MAX_RANK);
    require_rank(call, 1, x->shape.rank, x->shape.rank);
    dims sizes = spatial_part(x->shape), places = dims_part(grid->shape, 0, sizes.rank + 1);
    matching_size(x, 0, grid, 0);
    require_size(r, "the last axis of the grid", grid->shape.at[places.rank],
                 size_of(r, sizes.rank));
    bool aligned = attribute_int(call, "align_corners");
    sample_mode mode = (sample_mode)attribute_int(call, "mode");
    sample_padding padding = (sample_padding)attribute_int(call, "padding_mode");
    if (padding == OUTSIDE_MIRRORED && aligned) padding = OUTSIDE_MIRRORED_ALIGNED;
    axis_taps taps[FRIT_MAX_RANK];
    for (int axis = 0; axis < sizes.rank; axis++)
        taps[axis] =
            taps_at(pixel_coordinates(grid, sizes.rank - 1 - axis, sizes.at[axis], aligned),
                    sizes.at[axis], mode, padding);

    sampling over = sampling_begin(image_of(x, x->shape.at[1]), places, x->shape.at[1]);
    for (int axis = 0; axis < sizes.rank; axis++) sampling_add_axis(&over, taps[axis], over.place);
    over.stays = mode != SAMPLE_CUBIC;
    expr sample = sampling_term(&over, over.place.at[0], over.channel);
    give(call, sampling_end(&over, x->dtype, over.weight ? stage_sum(over.s, sample) : sample));
}

static buffer *evenly_spaced(routine *r, frit_dtype type, expr size, bool aligned) {
    stage *s = stage_begin(r, (dims){1, {size}});
    expr from_centre = sub(plus(times(s->index.at[0], 2), 1), size);
    return stage_end(
        s, type, divide(cast(from_centre, type), cast(at_least_one(plus(size, -aligned)), type)));
}

static void lower_affine_grid(op_call *call) {
    routine *r = call->r;
    const buffer *theta = call->in[0];
    require_rank(call, 0, 3, 3);
    dims shape = shape_input(call, 1);
    if (shape.rank != 4 && shape.rank != 5)
        REJECT(call, "input \"size\" has %d values; expected 4 or 5", shape.rank);
    dims sizes = spatial_part(shape);
    int rank = sizes.rank;
    expr components = size_of(r, rank), batch = theta->shape.at[0];
    require_size(r, "axis 0 of theta", batch, shape.at[0]);
    require_size(r, "axis 1 of theta", theta->shape.at[1], components);
    require_size(r, "axis 2 of theta", theta->shape.at[2], plus(components, 1));
    frit_dtype type = dtype_computed(call->dtype);
    const buffer *spaced[3], *rows[3] = {0}; /* by component */
    for (int k = 0; k < rank; k++)
        spaced[k] =
            evenly_spaced(r, type, sizes.at[rank - 1 - k], attribute_int(call, "align_corners"));

    /* One row of the grid, and its slope along each other axis: rows are then plain vectors. */
    stage *s = stage_begin(r, (dims){3, {batch, sizes.at[rank - 1], components}});
    for (int k = 0; k < rank; k++) {
        dims at = {3, {s->index.at[0], s->index.at[2], size_of(r, k)}};
        expr value = load(theta, at);
        if (!k)
            value = add(mul(value, load(spaced[0], dims_part(s->index, 1, 2))),
                        load(theta, dims_with(at, 2, components)));
        rows[k] = stage_result(s, type, value);
    }
    stage_close(s);

    s = stage_begin(r,
                    dims_join(r, dims_join(r, (dims){1, {batch}}, sizes), (dims){1, {components}}));
    dims in_row = dims_without(s->index, axis_range(1, rank));
    expr value = load(rows[0], in_row);
    for (int k = 1; k < rank; k++)
        value = add(
            value, mul(load(rows[k], in_row), load(spaced[k], (dims){1, {s->index.at[rank - k]}})));
    give(call, stage_end(s, call->dtype, value));
}

/* ---- Deformable convolution ---- */

enum { DATA, WEIGHTS, OFFSETS, BIAS, MASK };

/* Requires that an input is [batch, offset groups * taps * `each`, places...]. */
static void require_for_each_tap(const op_call *call, int input, dims points, int each) {
    int rank = call->in[DATA]->shape.rank;
    expr rows = times(element_count(call->r, dims_part(points, 1, rank)), each);
    require_shape(
        call, input,
        dims_join(call->r, (dims){2, {points.at[0], rows}}, dims_part(points, rank, points.rank)));
}

/* Value `which` of the `each` that such an input has for a point. */
static expr load_for_tap(const buffer *source, dims points, dims point, int each, int which) {
    routine *r = source->owner;
    int rank = source->shape.rank;
    expr tap = flatten_index(r, dims_part(points, 1, rank), dims_part(point, 1, rank));
    return load(source, dims_join(r, (dims){2, {point.at[0], plus(times(tap, each), which)}},
                                  dims_part(point, rank, point.rank)));
}

/* What each tap sees: [batch, channel of the offset group, offset group, taps..., places...]. */
static buffer *deformed_columns(const op_call *call, const sliding_window *window, expr groups) {
    routine *r = call->r;
    const buffer *x = call->in[DATA], *mask = call->in[MASK];
    int rank = window->input.rank;
    expr members = equal_share(r, x->shape.at[1], groups, "channels");
    dims points = dims_join(r, dims_join(r, (dims){2, {x->shape.at[0], groups}}, window->taps),
                            window->output);
    require_for_each_tap(call, OFFSETS, points, rank);
    if (mask) require_for_each_tap(call, MASK, points, 1);
    axis_taps taps[FRIT_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        stage *s = stage_begin(r, points);
        dims regular = window_position(window, dims_part(s->index, 2 + rank, points.rank),
                                       dims_part(s->index, 2, 2 + rank));
        expr offset = load_for_tap(call->in[OFFSETS], points, s->index, rank, axis);
        buffer *moved =
            stage_end(s, offset->type, add(cast(regular.at[axis], offset->type), offset));
        taps[axis] = taps_at(moved, window->input.at[axis], SAMPLE_LINEAR, OUTSIDE_ZEROS);
    }
    sampling over = sampling_begin(image_of(x, members), points, members);
    for (int axis = 0; axis < rank; axis++) sampling_add_axis(&over, taps[axis], over.place);
    expr channel = add(mul(over.place.at[1], members), over.channel);
    expr value = stage_sum(over.s, sampling_term(&over, over.place.at[0], channel));
    if (mask) value = mul(value, load_for_tap(mask, points, over.place, 1, 0));
    return sampling_end(&over, value->type, value);
}

static expr least_common_multiple(expr a, expr b) {
    return times(a, b->value.i / unit_of(a->value.i, b->value.i).size);
}

/* The sums [batch, places..., group, filter]. Channels go in runs that lie within one group and one
 * offset group, which keeps divisions out of the innermost loop. */
static buffer *filtered_columns(const buffer *columns, const buffer *weights,
                                const sliding_window *window, expr groups) {
    routine *r = columns->owner;
    expr offset_groups = columns->shape.at[2], runs = least_common_multiple(groups, offset_groups);
    expr a_group = floor_div(runs, groups), an_offset_group = floor_div(runs, offset_groups);
    expr length = floor_div(weights->shape.at[1], a_group);
    expr filters = equal_share(r, weights->shape.at[0], groups, "filters");
    int rank = window->input.rank;
    stage *s =
        stage_begin(r, dims_join(r, dims_join(r, dims_part(columns->shape, 0, 1), window->output),
                                 (dims){2, {groups, filters}}));
    expr part = s->index.at[rank + 1], own_run = stage_reduce(s, a_group);
    dims tap = window_taps(window, s);
    expr member = stage_reduce(s, length), run = add(mul(part, a_group), own_run);
    dims from = {3,
                 {s->index.at[0], add(mul(mod(run, an_offset_group), length), member),
                  floor_div(run, an_offset_group)}};
    from = dims_join(r, dims_join(r, from, tap), dims_part(s->index, 1, rank + 1));
    dims with = {
        2, {add(mul(part, filters), s->index.at[rank + 2]), add(mul(own_run, length), member)}};
    return stage_end(s, columns->dtype,
                     stage_dot(s, load(columns, from), load(weights, dims_join(r, with, tap))));
}

static void lower_deform_conv(op_call *call) {
    routine *r = call->r;
    const buffer *x = call->in[DATA], *weights = call->in[WEIGHTS], *bias = call->in[BIAS];
    sliding_window window = window_over(call, x, weights, false);
    expr groups = size_attribute(call, "group", 1);
    require_size(r, "the data's axis of channels", x->shape.at[1],
                 mul(groups, weights->shape.at[1]));
    if (bias) {
        require_rank(call, BIAS, 1, 1);
        matching_size(bias, 0, weights, 0);
    }
    const buffer *columns =
        deformed_columns(call, &window, size_attribute(call, "offset_group", 1));
    const buffer *sums = filtered_columns(columns, weights, &window, groups);

    stage *s = stage_begin(
        r, dims_join(r, (dims){2, {x->shape.at[0], weights->shape.at[0]}}, window.output));
    dims filter = unflatten_index(r, dims_part(sums->shape, sums->shape.rank - 2, sums->shape.rank),
                                  s->index.at[1]);
    expr value = load(sums, dims_join(r, dims_without(s->index, 1u << 1), filter));
    if (bias) value = add(value, load(bias, dims_part(s->index, 1, 2)));
    give(call, stage_end(s, call->dtype, value));
}

const op_def sampling_ops[] = {
    {"GridSample", .axes = AXES_CHANNELS_FIRST, .inputs = {{"X"}, {"grid", FLOATS}},
     .outputs = {"Y"}, .types = ALL_DTYPES,
     .attributes = {{"align_corners"},
                    {"mode", FRIT_ATTR_STRING, .choices = {"linear", "nearest", "cubic"}},
                    {"padding_mode", FRIT_ATTR_STRING,
                     .choices = {"zeros", "border", "reflection"}}},
     .lower = lower_grid_sample,
     .doc = "Padding applies to each pixel that is read, after `nearest` has rounded, with ties to "
            "even. "
            "Integers are interpolated in f64 and then cast. A NaN coordinate gives NaN, or with "
            "`nearest` the first pixel of its axis."},
    {"AffineGrid", .inputs = {{"theta"}, {"size", I64_ONLY}}, .outputs = {"grid"}, .types = FLOATS,
     .attributes = {{"align_corners"}}, .lower = lower_affine_grid,
     .doc = "An axis of size 1 has the coordinate 0, as in PyTorch."},
    {"DeformConv", .axes = AXES_CHANNELS_FIRST,
     .inputs =
         {{"X"}, {"W"}, {"offset"}, {"B", .use = FRIT_OPTIONAL}, {"mask", .use = FRIT_OPTIONAL}},
     .outputs = {"Y"}, .types = FLOATS,
     .attributes = {{"kernel_shape", FRIT_ATTR_INTS},
                    {"strides", FRIT_ATTR_INTS},
                    {"dilations", FRIT_ATTR_INTS},
                    {"pads", FRIT_ATTR_INTS},
                    {"group", FRIT_ATTR_INT, 1},
                    {"offset_group", FRIT_ATTR_INT, 1}},
     .lower = lower_deform_conv, .doc = "More than 6 spatial axes are refused."},
    {0},
};
