/* Resampling, one axis at a time. Positions and weights are small tables, computed in f64. */
#include "ops/resize.h"

#include "base/tensor.h"
#include "expr/polynomial.h"

enum { DATA, REGION, SCALES, SIZES };
enum { NEAREST, LINEAR, CUBIC };
enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    HALF_PIXEL_AHEAD,
    CROP
};
enum { TIES_DOWN, TIES_UP, ALWAYS_DOWN, ALWAYS_UP };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

static expr real(expr x) { return cast(x, FRIT_F64); }
static expr offset_by(expr x, double amount) { return add(x, number(x, amount)); }
static expr halved(expr x) { return mul(x, number(x, 0.5)); }

/* ---- Sizes ---- */

/* Older opsets leave an input open by giving an empty tensor. */
static bool is_given(const op_call *call, int input) {
    return call->in[input] && !is_number(element_count(call->r, call->in[input]->shape), 0);
}

static expr load_listed(const op_call *call, int input, int position, int count) {
    const buffer *list = call->in[input];
    require_rank(call, input, 1, 1);
    require(call->r, equal(list->shape.at[0], size_of(call->r, count)),
            arena_format(call->r->memory, "input \"%s\" has " DETAIL " values; expected %d",
                         call->def->inputs[input].name, count),
            (details){{list->shape.at[0]}});
    return load(list, (dims){1, {size_of(call->r, position)}});
}

/* A float that may be known only in the run, rounded towards zero. */
static expr as_size(routine *r, expr value) {
    expr size = scalar_size(filled(r, FRIT_I64, (dims){0}, value));
    return clamp(size, zero_like(size), integer(size, MAX_EXTENT));
}

static void size_by_scale(routine *r, resized_axis *along, expr scale) {
    along->grown = real(scale);
    along->from = one_like(along->grown);
    if (is_constant(scale) && scale->value.f >= 1 && scale->value.f <= INT32_MAX &&
        round_down(scale) == scale) {
        along->output = mul(along->input, cast(scale, DTYPE_INDEX));
        return;
    }
    scale = checked(less(zero_like(scale), scale), scale,
                    "the scale of axis " DETAIL " is not positive",
                    (details){{size_of(r, along->axis)}});
    /* In f32, 0.7 of 10 is 7. */
    along->output = as_size(r, cast(mul(real(along->input), real(scale)), FRIT_F32));
}

static void keep_aspect_ratio(routine *r, resized_axes axes, bool larger) {
    expr scale = NULL;
    EACH (along, axes) {
        expr own = divide(along->grown, along->from);
        scale = scale ? (larger ? maximum : minimum)(scale, own) : own;
    }
    EACH (along, axes) {
        along->grown = scale;
        along->from = one_like(scale);
        along->output = as_size(r, offset_by(mul(real(along->input), scale), 0.5));
    }
}

resized_axes resized_axes_of(const op_call *call) {
    routine *r = call->r;
    dims shape = call->in[DATA]->shape;
    int_list listed = axes_attribute(call, "axes", shape.rank);
    bool by_size = is_given(call, SIZES), crops = attribute_int(call, MAPPING) == CROP;
    if (by_size == is_given(call, SCALES))
        REJECT(call, "it needs exactly one of \"scales\" and \"sizes\"");
    if (crops && !is_given(call, REGION)) REJECT(call, "tf_crop_and_resize needs input \"roi\"");
    dims sizes = by_size ? shape_input(call, SIZES) : (dims){listed.count};
    if (sizes.rank != listed.count)
        REJECT(call, "input \"sizes\" has %d values; expected %d", sizes.rank, listed.count);
    resized_axes axes = {0};
    for (int i = 0, count = listed.count; i < count; i++) {
        resized_axis along = {listed.at[i], shape.at[listed.at[i]], sizes.at[i]};
        if (by_size) {
            along.grown = real(along.output);
            along.from = real(along.input);
        } else {
            size_by_scale(r, &along, load_listed(call, SCALES, i, count));
        }
        along.begin = crops ? real(load_listed(call, REGION, i, 2 * count)) : zero_like(along.from);
        along.end =
            crops ? real(load_listed(call, REGION, count + i, 2 * count)) : one_like(along.from);
        PUSH(r->memory, axes, along);
    }
    int64_t policy = attribute_int(call, "keep_aspect_ratio_policy");
    if (by_size && policy != STRETCH) keep_aspect_ratio(r, axes, policy == NOT_SMALLER);
    EACH (along, axes)
        require(r, either(is_zero(along->output), invert(is_zero(along->input))),
                "axis " DETAIL " is empty, so it cannot grow",
                (details){{size_of(r, along->axis)}});
    return axes;
}

/* ---- Positions ---- */

/* Where a place of the output lies in the input. */
static expr source_of(const op_call *call, const resized_axis *along, expr place) {
    int64_t mapping = attribute_int(call, MAPPING);
    expr at = real(place), input = real(along->input), output = real(along->output);
    expr single = is_zero(offset_by(output, -1)), last = offset_by(input, -1);
    if (mapping == ALIGN_CORNERS || mapping == CROP) {
        expr length = mul(sub(along->end, along->begin), last);
        expr alone = mapping == CROP ? halved(length) : zero_like(at);
        expr spread = divide(mul(at, length), offset_by(output, -1));
        return add(choose(single, alone, spread), mul(along->begin, last));
    }
    if (mapping != ASYMMETRIC) at = offset_by(at, 0.5);
    bool centred = mapping == HALF_PIXEL_SYMMETRIC;
    at = divide(mul(centred ? sub(at, halved(output)) : at, along->from), along->grown);
    if (centred) at = add(at, halved(input));
    /* A scale is an f32, and its error must not move a position across a border. */
    if (is_given(call, SCALES) && attribute_int(call, "mode") == NEAREST)
        at = real(cast(at, FRIT_F32));
    if (mapping == ASYMMETRIC || mapping == HALF_PIXEL_AHEAD) return at;
    at = offset_by(at, -0.5);
    return mapping == PYTORCH_HALF_PIXEL ? choose(single, zero_like(at), at) : at;
}

/* How many times the output is as long, if that is a known whole number; else 0. */
static int64_t whole_scale(const resized_axis *along) {
    expr scale, rest;
    if (along->input->high < 1 || !is_number(along->begin, 0) || !is_number(along->end, 1))
        return 0;
    if (along->output == along->input)
        scale = one_like(along->input);
    else
        polynomial_divide(along->output, along->input, &scale, &rest);
    if (!is_constant(scale) || mul(scale, along->input) != along->output) return 0;
    bool by_size = along->grown == real(along->output) && along->from == real(along->input);
    return by_size || divide(along->grown, along->from) == real(scale) ? scale->value.i : 0;
}

static buffer *end_positions(stage *s, const resized_axis *along, expr position) {
    frit_dtype dtype = position_dtype(along->input);
    expr last = real(plus(along->input, -1));
    return stage_end(s, dtype, cast(clamp(position, zero_like(last), last), dtype));
}

bool is_unchanged(const resized_axis *along) { return whole_scale(along) == 1; }

/* ---- Nearest ---- */

static resize_taps nearest_taps(const op_call *call, const resized_axis *along) {
    int64_t mapping = attribute_int(call, MAPPING), rounding = attribute_int(call, "nearest_mode");
    bool repeats =
        mapping <= PYTORCH_HALF_PIXEL
            ? rounding <= TIES_UP
            : (mapping == ASYMMETRIC || mapping == HALF_PIXEL_AHEAD) && rounding == ALWAYS_DOWN;
    int64_t copies = repeats ? whole_scale(along) : 0;
    if (copies) return (resize_taps){copies};
    stage *s = stage_begin(call->r, (dims){2, {size_of(call->r, 1), along->output}});
    expr at = source_of(call, along, s->index.at[1]);
    if (rounding <= TIES_UP) at = offset_by(at, rounding == TIES_UP ? 0.5 : -0.5);
    bool down = rounding == TIES_UP || rounding == ALWAYS_DOWN;
    return (resize_taps){.positions = end_positions(s, along, (down ? round_down : round_up)(at))};
}

/* ---- Linear and cubic ---- */

static expr filter_at(const op_call *call, expr distance) {
    expr x = absolute(distance), near = one_minus(x);
    if (attribute_int(call, "mode") == LINEAR) return maximum(near, zero_like(x));
    /* Keys' cubic, factored so that it is exactly 0 at 1 and 2. */
    double a = attribute_float(call, "cubic_coeff_a");
    expr inner = mul(near, sub(offset_by(x, 1), mul(square(x), number(x, a + 2))));
    expr outer = mul(mul(near, number(x, -a)), square(offset_by(minimum(x, number(x, 2)), -2)));
    return choose(less(x, one_like(x)), inner, outer);
}

static resize_taps blending_taps(const op_call *call, const resized_axis *along, frit_dtype type) {
    routine *r = call->r;
    expr squeeze = one_like(along->grown);
    if (attribute_int(call, "antialias"))
        squeeze = minimum(divide(along->grown, along->from), squeeze);
    expr radius = number(squeeze, attribute_int(call, "mode") == CUBIC ? 2 : 1);
    expr reach =
        as_size(r, choose(is_zero(along->output), radius, round_up(divide(radius, squeeze))));
    dims table = {2, {times(reach, 2), along->output}};

    stage *s = stage_begin(r, table);
    expr at = source_of(call, along, s->index.at[1]);
    expr tap = add(round_down(at), real(plus(sub(s->index.at[0], reach), 1)));
    expr share = filter_at(call, mul(sub(tap, at), squeeze));
    if (attribute_int(call, "exclude_outside"))
        share = choose(in_range(tap, real(along->input)), share, zero_like(share));
    buffer *raw = stage_result(s, FRIT_F64, share);
    buffer *positions = end_positions(s, along, tap);
    buffer *totals = folded(raw, 1, OP_ADD);
    s = stage_begin(r, table);
    expr total = load_at(s, totals);
    share = divide(load_at(s, raw), choose(is_zero(total), one_like(total), total));
    return (resize_taps){.positions = positions, .shares = stage_end(s, type, cast(share, type))};
}

/* ---- The operator ---- */

resize_taps taps_along(const op_call *call, const resized_axis *along, frit_dtype type) {
    return attribute_int(call, "mode") == NEAREST ? nearest_taps(call, along)
                                                  : blending_taps(call, along, type);
}

static buffer *resized_along(const buffer *x, const resized_axis *along, resize_taps taps) {
    stage *s = stage_begin(x->owner, dims_with(x->shape, along->axis, along->output));
    expr place = s->index.at[along->axis];
    dims entry = {
        2, {taps.shares ? stage_reduce(s, taps.shares->shape.at[0]) : zero_like(place), place}};
    expr from = taps.copies ? floor_div(place, integer(place, taps.copies))
                            : load_integer(taps.positions, entry);
    expr value = tap_term(&taps, entry, load(x, dims_with(s->index, along->axis, from)));
    return taps.shares ? stage_end(s, value->type, stage_sum(s, value))
                       : stage_end(s, x->dtype, value);
}

expr is_sampled(const op_call *call, resized_axes axes, dims index) {
    expr inside = bool_constant(call->r->pool, true);
    if (attribute_int(call, MAPPING) != CROP) return inside;
    EACH (along, axes) {
        expr at = source_of(call, along, index.at[along->axis]);
        inside = both(inside, both(less_equal(zero_like(at), at),
                                   less_equal(at, real(plus(along->input, -1)))));
    }
    return inside;
}

/* In the input's type, with the given value where a CROP reaches outside. */
static buffer *finished(const op_call *call, const buffer *resized, resized_axes axes) {
    stage *s = stage_begin(call->r, resized->shape);
    expr value = load(resized, s->index);
    if (dtype_is_float(value->type) && !dtype_is_float(call->dtype)) value = round_even(value);
    frit_dtype type = dtype_computed(call->dtype);
    expr outside = number(real(value), attribute_float(call, "extrapolation_value"));
    return stage_end(
        s, call->dtype,
        choose(is_sampled(call, axes, s->index), cast(value, type), cast(outside, type)));
}

static void lower_resize(op_call *call) {
    resized_axes axes = resized_axes_of(call);
    const buffer *x = call->in[DATA];
    bool is_wide = dtype_size(call->dtype) >= 4 && call->dtype != FRIT_F32;
    /* The last axis first: it has to gather, and an image that grows is then at its smallest. */
    for (int i = axes.count - 1; i >= 0; i--) {
        const resized_axis *along = &axes.at[i];
        if (is_unchanged(along)) continue;
        x = resized_along(x, along, taps_along(call, along, is_wide ? FRIT_F64 : FRIT_F32));
    }
    give(call, finished(call, x, axes));
}

const op_def resize_ops[] = {
    {"Resize", .axes = AXES_OF_FIRST, .inputs = {{"X"}, RESIZE_INPUTS}, .outputs = {"Y"},
     .types = PLAIN_DTYPES, .attributes = {RESIZE_ATTRIBUTES},
     .doc = "An output size is the input's times the scale, multiplied in f32 and rounded down.",
     .lower = lower_resize},
    {0},
};
