/* Pooling over regions of interest, which are given as x and y of two corners. */
#include "ops/interpolation.h"

enum { IMAGES, REGIONS, BATCH_INDICES };
enum { MOST_SAMPLES = 1 << 20 }; /* along one axis of a bin */

static void require_regions(const op_call *call, int values) {
    require_rank(call, IMAGES, 4, 4);
    require_rank(call, REGIONS, 2, 2);
    expr found = call->in[REGIONS]->shape.at[1], expected = size_of(call->r, values);
    require(call->r, equal(found, expected), "a region has " DETAIL " values; expected " DETAIL,
            (details){{found, expected}});
}

/* Where a region starts (corner 0) or ends (corner 1) along a spatial axis, in pixels. */
static expr region_edge(const op_call *call, expr region, int corner, int axis, int first_column) {
    expr given = load(call->in[REGIONS],
                      (dims){2, {region, size_of(call->r, first_column + 2 * corner + 1 - axis)}});
    return mul(given, number(given, attribute_float(call, "spatial_scale")));
}

static expr checked_image(const op_call *call, expr region, expr given) {
    expr index = cast(given, DTYPE_INDEX), images = call->in[IMAGES]->shape.at[0];
    return checked(in_range(index, images), index,
                   "the batch index of region " DETAIL " is " DETAIL ", out of range for " DETAIL
                   " images",
                   (details){{region, index, images}});
}

/* An open stage with a point for each channel of each bin of each region. */
static sampling bins_begin(const op_call *call, dims bins) {
    const buffer *x = call->in[IMAGES];
    dims places = dims_join(call->r, dims_part(call->in[REGIONS]->shape, 0, 1), bins);
    return sampling_begin(image_of(x, x->shape.at[1]), places, x->shape.at[1]);
}

/* The largest term, or 0 if there is none. */
static expr largest_or_zero(stage *s, expr term, expr count) {
    return choose(is_zero(count), zero_like(term), stage_fold(s, OP_MAX, term));
}

/* ---- Bins of interpolated samples ---- */

typedef struct bin_samples {
    axis_taps taps; /* of [region, bin, sample] */
    buffer *counts; /* in a bin of each region; NULL if all are full */
} bin_samples;

static bin_samples samples_along(const op_call *call, int axis, expr bins) {
    routine *r = call->r;
    bool half_pixel = !attribute_int(call, "coordinate_transformation_mode");
    expr regions = call->in[REGIONS]->shape.at[0], most = size_attribute(call, "sampling_ratio", 0);
    stage *s = stage_begin(r, (dims){1, {regions}});
    expr region = s->index.at[0];
    expr start = region_edge(call, region, 0, axis, 0), end = region_edge(call, region, 1, axis, 0);
    expr shift = number(start, half_pixel ? 0.5 : 0),
         length = sub(sub(end, shift), sub(start, shift));
    expr width = divide(half_pixel ? length : at_least_one(length), cast(bins, length->type));
    const buffer *starts = stage_result(s, start->type, sub(start, shift)),
                 *widths = stage_result(s, width->type, width);
    bin_samples made = {0};
    if (is_number(most, 0)) {
        expr count =
            checked(less_equal(width, integer(width, MOST_SAMPLES)),
                    maximum(round_up(width), zero_like(width)),
                    "region " DETAIL " is not finite, or a bin of it spans over " DETAIL " pixels",
                    (details){{region, size_of(r, MOST_SAMPLES)}});
        made.counts = stage_result(s, FRIT_I32, cast(count, FRIT_I32));
    }
    stage_close(s);
    if (made.counts) most = maximum(scalar_size(folded(made.counts, 1, OP_MAX)), most);

    s = stage_begin(r, (dims){3, {regions, bins, most}});
    dims own = dims_part(s->index, 0, 1);
    frit_dtype type = width->type;
    width = load(widths, own);
    expr within = divide(mul(add(cast(s->index.at[2], type), number(width, 0.5)), width),
                         cast(made.counts ? load(made.counts, own) : most, type));
    buffer *at = stage_end(
        s, type, add(add(load(starts, own), mul(cast(s->index.at[1], type), width)), within));
    made.taps = taps_at(at, call->in[IMAGES]->shape.at[FIRST_SPATIAL + axis], SAMPLE_LINEAR,
                        OUTSIDE_MARGIN);
    return made;
}

static void lower_roi_align(op_call *call) {
    require_regions(call, 4);
    require_rank(call, BATCH_INDICES, 1, 1);
    matching_size(call->in[REGIONS], 0, call->in[BATCH_INDICES], 0);
    dims bins = {
        2, {size_attribute(call, "output_height", 1), size_attribute(call, "output_width", 1)}};
    bin_samples along[2];
    for (int axis = 0; axis < 2; axis++) along[axis] = samples_along(call, axis, bins.at[axis]);

    sampling over = bins_begin(call, bins);
    dims region = dims_part(over.place, 0, 1), sample = {2};
    expr total = size_of(call->r, 1);
    for (int axis = 0; axis < 2; axis++) {
        const buffer *counts = along[axis].counts;
        expr count = counts ? load_integer(counts, region) : along[axis].taps.pixels->shape.at[3];
        sample.at[axis] = stage_reduce(over.s, count);
        total = mul(total, count);
    }
    for (int axis = 0; axis < 2; axis++)
        sampling_add_axis(&over, along[axis].taps,
                          (dims){3, {region.at[0], over.place.at[1 + axis], sample.at[axis]}});
    expr batch = checked_image(call, region.at[0], load(call->in[BATCH_INDICES], region));
    expr term = sampling_term(&over, batch, over.channel);
    expr value = attribute_int(call, "mode")
                     ? largest_or_zero(over.s, term, total)
                     : divide(stage_sum(over.s, term), cast(at_least_one(total), term->type));
    give(call, sampling_end(&over, call->dtype, value));
}

/* ---- Bins of whole pixels ---- */

static expr round_half_away(expr x) {
    expr size = absolute(x), below = round_down(size);
    expr rounded = choose(less(sub(size, below), number(x, 0.5)), below, plus(below, 1));
    return choose(is_negative(x), negate(rounded), rounded);
}

/* The first pixel of each [region, bin] along an axis; or, with `side` 1, the one past its last. */
static buffer *bin_edges(const op_call *call, int axis, expr bins, int side) {
    stage *s = stage_begin(call->r, (dims){2, {call->in[REGIONS]->shape.at[0], bins}});
    expr first = round_half_away(region_edge(call, s->index.at[0], 0, axis, 1));
    expr last = round_half_away(region_edge(call, s->index.at[0], 1, axis, 1));
    expr width = divide(at_least_one(plus(sub(last, first), 1)), cast(bins, first->type));
    expr within = mul(cast(plus(s->index.at[1], side), width->type), width);
    expr edge = cast(add(first, side ? round_up(within) : round_down(within)), FRIT_I64);
    expr size = cast(call->in[IMAGES]->shape.at[FIRST_SPATIAL + axis], FRIT_I64);
    return stage_end(s, FRIT_I64, clamp(edge, zero_like(edge), size));
}

static void lower_max_roi_pool(op_call *call) {
    require_regions(call, 5);
    dims bins = window_attribute(call, "pooled_shape", 2, 1);
    const buffer *edges[2][2];
    for (int axis = 0; axis < 2; axis++)
        for (int side = 0; side < 2; side++)
            edges[axis][side] = bin_edges(call, axis, bins.at[axis], side);

    sampling over = bins_begin(call, bins);
    expr region = over.place.at[0], total = size_of(call->r, 1);
    dims position = {2};
    for (int axis = 0; axis < 2; axis++) {
        dims bin = {2, {region, over.place.at[1 + axis]}};
        expr begin = load_integer(edges[axis][0], bin);
        expr count = maximum(sub(load_integer(edges[axis][1], bin), begin), zero_like(begin));
        position.at[axis] = add(begin, stage_reduce(over.s, count));
        total = mul(total, count);
    }
    expr batch = checked_image(call, region,
                               load(call->in[REGIONS], (dims){2, {region, zero_like(region)}}));
    expr term = image_load(over.source, batch, over.channel, position);
    give(call, sampling_end(&over, call->dtype, largest_or_zero(over.s, term, total)));
}

#define SPATIAL_SCALE {"spatial_scale", FRIT_ATTR_FLOAT, 1}

const op_def regions_ops[] = {
    {"RoiAlign", .axes = AXES_CHANNELS_FIRST,
     .inputs = {{"X"}, {"rois"}, {"batch_indices", I64_ONLY}}, .outputs = {"Y"}, .types = FLOATS,
     .attributes = {{"coordinate_transformation_mode", FRIT_ATTR_STRING,
                     .choices = {"half_pixel", "output_half_pixel"}},
                    {"mode", FRIT_ATTR_STRING, .choices = {"avg", "max"}},
                    {"output_height", FRIT_ATTR_INT, 1},
                    {"output_width", FRIT_ATTR_INT, 1},
                    {"sampling_ratio"},
                    SPATIAL_SCALE},
     .lower = lower_roi_align,
     .doc =
         "`max` takes the largest of the weighted pixels of all samples, as ONNX's reference does. "
         "A bin without samples gives 0. With a `sampling_ratio` of 0, a bin that spans over 2^20 "
         "pixels is an error."},
    {"MaxRoiPool", .axes = AXES_CHANNELS_FIRST, .inputs = {{"X"}, {"rois"}}, .outputs = {"Y"},
     .types = FLOATS,
     .attributes = {{"pooled_shape", FRIT_ATTR_INTS, .required = true}, SPATIAL_SCALE},
     .lower = lower_max_roi_pool,
     .doc = "Scaled corners round half away from zero, and both belong to the region. A bin "
            "outside the image gives 0."},
    {0},
};
