/* The convolution that float and quantised operators share. */
#pragma once

#include "ops/window.h"

#define CONVOLUTION_ATTRIBUTES WINDOW_ATTRIBUTES, {"group", FRIT_ATTR_INT, 1}

#define CONVOLVES                                                                                  \
    .inputs = {{"X"}, {"W"}, {"B", .use = FRIT_OPTIONAL}}, .outputs = {"Y"}, .types = FLOATS

/* The sums [batch, filters, spatial...] of `x` [batch, channels, spatial...] with `weights`
 * [filters, channels / group, window...], as the node's CONVOLUTION_ATTRIBUTES say. Both are cast
 * to `type`, which is not a narrow float, and padding is 0. */
buffer *convolved(const op_call *call, const buffer *x, const buffer *weights, frit_dtype type);
/* Requires that the weights fit the data and the node's "group", and gives the filters of a group.
 */
expr filters_in_group(const op_call *call, const buffer *x, const buffer *weights);
/* The sums of a transposed convolution of `x`, which has the window's `input` sizes, with `weights`
 * [channels, filters / group, window...]. */
buffer *spread_out(const op_call *call, const buffer *x, const buffer *weights,
                   sliding_window window);
/* Ends an operator that CONVOLVES. */
void give_with_bias(op_call *call, const buffer *sums);
