/* The statistics and shapes that the norms share with their gradients. */
#pragma once

#include "ops/common.h"

#define LAST_AXIS {"axis", FRIT_ATTR_INT, -1}
#define EPSILON {"epsilon", FRIT_ATTR_FLOAT, 1e-5F}
#define STASH_TYPE {"stash_type", FRIT_ATTR_INT, FRIT_F32}
#define LAYER_NORM_ATTRIBUTES LAST_AXIS, EPSILON, STASH_TYPE
#define GROUP_NORM_ATTRIBUTES                                                                      \
    EPSILON, STASH_TYPE, { "num_groups", .required = true }
#define BATCH_NORM_ATTRIBUTES EPSILON, {"momentum", FRIT_ATTR_FLOAT, 0.9F}, {"training_mode"}

/* From the attribute "axis" on. */
static inline axis_set trailing_axes(const op_call *call) {
    return axis_range(axis_attribute(call), call->in[0]->shape.rank);
}

static inline axis_set all_but_channels(const buffer *x) {
    return axis_range(0, x->shape.rank) & ~axis_range(1, 2);
}

/* The normalised values are centred * factor. */
typedef struct statistics {
    buffer *mean, *centred, *factor;
} statistics;

/* `x`, as f64 if the node's STASH_TYPE asks for that. */
buffer *for_statistics(const op_call *call, buffer *x);
/* These use the node's EPSILON. */
expr inverse_deviation(const op_call *call, expr variance);
buffer *inverse_root_mean_square(const op_call *call, const buffer *x, axis_set axes);
statistics statistics_of(const op_call *call, const buffer *x, axis_set axes);

/* Requires that each input from `first` on has a value for each channel of input 0. */
void require_channel_values(const op_call *call, int first);

typedef struct channel_groups {
    dims shape;      /* of the data, as [batch, group, channel, spatial...] */
    axis_set within; /* a group */
    dims scale;      /* what scale and bias are reshaped to */
} channel_groups;

/* These two split input 0. The scale is input `scale`, and any later input has its shape. */
channel_groups stated_groups(const op_call *call, int scale);
channel_groups single_channels(const op_call *call, int scale);
