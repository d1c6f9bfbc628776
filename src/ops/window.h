/* A window that slides over the spatial axes of a tensor [batch, channels, spatial...]. */
#pragma once

#include "ops/common.h"

enum { FIRST_SPATIAL = 2 };

#define WINDOW_ATTRIBUTES                                                                          \
    {"auto_pad", FRIT_ATTR_STRING, .choices = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}},    \
        {"kernel_shape", FRIT_ATTR_INTS}, {"strides", FRIT_ATTR_INTS},                             \
        {"dilations", FRIT_ATTR_INTS}, {                                                           \
        "pads", FRIT_ATTR_INTS                                                                     \
    }

typedef enum auto_pad { PAD_AS_GIVEN, PAD_NOTHING, PAD_SAME_UPPER, PAD_SAME_LOWER } auto_pad;

/* Each field has an entry for each spatial axis. */
typedef struct sliding_window {
    dims input, taps, strides, dilations;
    dims before, after; /* padding */
    dims output;
    bool overhangs; /* the last place may reach past the padding */
} sliding_window;

static inline dims spatial_part(dims all) { return dims_part(all, FIRST_SPATIAL, all.rank); }

/* An attribute of `count` values, none below `lowest`, which is also their default. */
dims window_attribute(const op_call *call, const char *name, int count, int64_t lowest);
/* The window as the node's attributes give it, without `output` and automatic padding. It has the
 * shape of the weights' spatial axes, or `kernel_shape` if `weights` is NULL. */
sliding_window window_given(const op_call *call, const buffer *x, const buffer *weights);
/* The same, complete. */
sliding_window window_over(const op_call *call, const buffer *x, const buffer *weights,
                           bool ceil_mode);

/* From the first tap to just past the last. */
expr window_span(const sliding_window *window, int axis);
/* Shares `total` between both ends of an axis. */
void window_pad_evenly(sliding_window *window, int axis, expr total, bool more_after);

/* Adds a reduction loop for each axis of the window, and gives their indices. */
dims window_taps(const sliding_window *window, stage *s);
/* Where in the input a tap falls when the window is at `place` of the output. */
dims window_position(const sliding_window *window, dims place, dims tap);
/* Whether such a position is not in the padding. */
expr window_inside(const sliding_window *window, dims position);
