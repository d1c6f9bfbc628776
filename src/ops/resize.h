/* What Resize shares with its gradient: which places of the input make each of the output. */
#pragma once

#include "ops/common.h"

#define MAPPING "coordinate_transformation_mode"

typedef struct resized_axis {
    int axis;
    expr input, output; /* sizes */
    expr grown, from;   /* the scale as a fraction, so that sizes give exact ties */
    expr begin, end;    /* of the region to CROP, as shares of the input */
} resized_axis;

typedef LIST(resized_axis) resized_axes;

/* The ports that follow the data. */
#define RESIZE_INPUTS                                                                              \
    {"roi", FLOATS, FRIT_OPTIONAL}, {"scales", DTYPE_BIT(FRIT_F32), FRIT_OPTIONAL}, {              \
        "sizes", I64_ONLY, FRIT_OPTIONAL                                                           \
    }
#define RESIZE_ATTRIBUTES                                                                          \
    {"mode", FRIT_ATTR_STRING, .choices = {"nearest", "linear", "cubic"}},                         \
        {MAPPING, FRIT_ATTR_STRING,                                                                \
         .choices = {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",  \
                     "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}},                 \
        {"nearest_mode", FRIT_ATTR_STRING,                                                         \
         .choices = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}},                 \
        {"keep_aspect_ratio_policy", FRIT_ATTR_STRING,                                             \
         .choices = {"stretch", "not_larger", "not_smaller"}},                                     \
        {"axes", FRIT_ATTR_INTS}, {"antialias"}, {"exclude_outside"},                              \
        {"cubic_coeff_a", FRIT_ATTR_FLOAT, -0.75}, {                                               \
        "extrapolation_value", FRIT_ATTR_FLOAT                                                     \
    }

/* The sources of each place along an axis of the output. */
typedef struct resize_taps {
    int64_t copies;          /* unless 0, each place of the input is just repeated this often */
    const buffer *positions; /* else [tap, place] */
    const buffer *shares;    /* of each tap; NULL if there is only one */
} resize_taps;

resized_axes resized_axes_of(const op_call *call);
bool is_unchanged(const resized_axis *along);
/* The shares are of this type. */
resize_taps taps_along(const op_call *call, const resized_axis *along, frit_dtype type);
/* Whether the output at `index` comes from the input, not from "extrapolation_value". */
expr is_sampled(const op_call *call, resized_axes axes, dims index);

/* `value` times the tap's share. A neighbour that has none may be infinite. */
static inline expr tap_term(const resize_taps *taps, dims entry, expr value) {
    if (!taps->shares) return value;
    expr share = load(taps->shares, entry);
    return mul(choose(is_zero(share), share, cast(value, share->type)), share);
}
