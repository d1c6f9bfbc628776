/* The taps of interpolation, and the stages that read them. */
#include "ops/interpolation.h"

enum {
    MANY_CHANNELS = 16,
    BEYOND_ALL_TAPS = 4, /* pixels from the image */
};

/* ---- Taps ---- */

/* Keys' cubic kernel with a = -3/4, for a distance of at most 2. */
static expr cubic_weight(expr distance) {
    expr past_one = plus(distance, -1);
    expr near = plus(
        mul(square(distance), sub(mul(number(distance, 1.25), distance), number(distance, 2.25))),
        1);
    expr far = mul(mul(number(distance, -0.75), past_one), square(plus(distance, -2)));
    return choose(is_negative(past_one), near, far);
}

static expr mirrored(expr pixel, expr length, bool aligned) {
    expr period = at_least_one(times(plus(length, -aligned), 2));
    expr within = sub(pixel, mul(round_down(divide(pixel, period)), period));
    return choose(less(within, length), within, sub(plus(period, aligned - 1), within));
}

axis_taps taps_at(const buffer *coordinates, expr size, sample_mode mode, sample_padding padding) {
    routine *r = coordinates->owner;
    require(r, less_equal(size, size_of(r, INT32_MAX)),
            "an axis of the image has size " DETAIL ", above the limit of 2^31 - 1",
            (details){{size}});
    static const int counts[] = {[SAMPLE_LINEAR] = 2, [SAMPLE_NEAREST] = 1, [SAMPLE_CUBIC] = 4};
    stage *s =
        stage_begin(r, dims_join(r, (dims){1, {size_of(r, counts[mode])}}, coordinates->shape));
    expr given = load(coordinates, dims_without(s->index, 1)), length = cast(size, given->type);
    bool mirrors = padding == OUTSIDE_MIRRORED || padding == OUTSIDE_MIRRORED_ALIGNED;
    expr at = padding == OUTSIDE_MARGIN ? clamp(given, zero_like(given), plus(length, -1))
              : mirrors
                  ? given
                  : clamp(given, integer(given, -BEYOND_ALL_TAPS), plus(length, BEYOND_ALL_TAPS));
    expr step = cast(plus(s->index.at[0], mode == SAMPLE_CUBIC ? -1 : 0), at->type);
    expr whole = mode == SAMPLE_NEAREST ? round_even(at) : add(round_down(at), step);
    if (mirrors) whole = mirrored(whole, length, padding == OUTSIDE_MIRRORED_ALIGNED);

    expr pixel = cast(whole, FRIT_I32), last = cast(plus(size, -1), FRIT_I32),
         none = integer(pixel, -1);
    pixel = padding == OUTSIDE_ZEROS ? choose(less(last, pixel), none, pixel)
                                     : clamp(pixel, zero_like(pixel), last);
    if (padding == OUTSIDE_MARGIN)
        pixel = choose(either(less(given, integer(given, -1)), less(length, given)), none, pixel);
    axis_taps taps = {stage_result(s, FRIT_I32, pixel)};
    expr distance = absolute(sub(sub(at, round_down(at)), step));
    if (mode != SAMPLE_NEAREST)
        taps.weights = stage_result(s, at->type,
                                    mode == SAMPLE_CUBIC ? cubic_weight(distance)
                                                         : sub(one_like(at), distance));
    stage_close(s);
    return taps;
}

/* ---- Images ---- */

static int channel_axis(image source, int rank) { return source.channels_last ? rank - 1 : 1; }

static dims with_channel(image source, dims others, expr channel) {
    return dims_inserted(source.pixels->owner, others, channel_axis(source, others.rank + 1),
                         channel);
}

image image_of(const buffer *x, expr together) {
    image made = {x, together->high >= MANY_CHANNELS};
    if (!made.channels_last) return made;
    int order[FRIT_MAX_RANK] = {0}, last = x->shape.rank - 1;
    for (int axis = 1; axis <= last; axis++) order[axis] = axis < last ? axis + 1 : 1;
    made.pixels = transposed(x, order);
    made.pixels->writer->packs = true;
    return made;
}

expr image_load(image source, expr batch, expr channel, dims position) {
    dims others = dims_join(source.pixels->owner, (dims){1, {batch}}, position);
    return load(source.pixels, with_channel(source, others, channel));
}

/* ---- Stages ---- */

sampling sampling_begin(image source, dims places, expr channels) {
    routine *r = source.pixels->owner;
    stage *s = stage_begin(r, with_channel(source, places, channels));
    int axis = channel_axis(source, s->shape.rank);
    return (sampling){source, s, dims_without(s->index, 1u << axis), s->index.at[axis],
                      .inside = bool_constant(r->pool, true)};
}

void sampling_add_axis(sampling *over, axis_taps taps, dims place) {
    expr tap = stage_reduce(over->s, taps.pixels->shape.at[0]);
    dims index = dims_join(over->s->owner, (dims){1, {tap}}, place);
    expr pixel = load(taps.pixels, index);
    over->position.at[over->position.rank++] = cast(pixel, DTYPE_INDEX);
    over->inside = both(over->inside, less_equal(zero_like(pixel), pixel));
    if (!taps.weights) return;
    expr factor = load(taps.weights, index);
    over->weight = over->weight ? mul(over->weight, factor) : factor;
}

expr sampling_term(const sampling *over, expr batch, expr channel) {
    expr pixel = guard_node(image_load(over->source, batch, channel, over->position), over->inside);
    if (!over->weight) return pixel;
    pixel = as_float(pixel);
    return mul(cast(over->weight, pixel->type), pixel);
}

buffer *sampling_end(const sampling *over, frit_dtype dtype, expr value) {
    buffer *samples = stage_end(over->s, dtype, cast(value, dtype));
    if (!over->source.channels_last) return samples;
    samples->kept = over->stays;
    int order[FRIT_MAX_RANK] = {0, samples->shape.rank - 1};
    for (int axis = FIRST_SPATIAL; axis < samples->shape.rank; axis++) order[axis] = axis - 1;
    return transposed(samples, order);
}
