/* Reading an image [batch, channels, spatial...] at coordinates that are data. Which pixels a
 * coordinate takes, and their weights, are worked out once for all channels. */
#pragma once

#include "ops/window.h"

typedef enum sample_mode { SAMPLE_LINEAR, SAMPLE_NEAREST, SAMPLE_CUBIC } sample_mode;

typedef enum sample_padding {
    OUTSIDE_ZEROS,
    OUTSIDE_BORDER,
    OUTSIDE_MIRRORED,         /* about the outer edges of the outermost pixels */
    OUTSIDE_MIRRORED_ALIGNED, /* about their centres */
    OUTSIDE_MARGIN,           /* the border for the width of a pixel, and then zeros */
} sample_padding;

/* Both are [tap, the shape of the coordinates...]. */
typedef struct axis_taps {
    buffer *pixels;  /* negative where the tap reads a zero */
    buffer *weights; /* NULL if there is one tap */
} axis_taps;

/* `coordinates` are in pixels, along an axis of this size. Any value is safe. */
axis_taps taps_at(const buffer *coordinates, expr size, sample_mode mode, sample_padding padding);

typedef struct image {
    const buffer *pixels;
    bool channels_last; /* so that a tap reads a vector of channels, and needs no gather */
} image;

/* For stages in which `together` channels share their coordinates. */
image image_of(const buffer *x, expr together);
expr image_load(image source, expr batch, expr channel, dims position);

/* An open stage with a point for each of some channels at each place. */
typedef struct sampling {
    image source;
    stage *s;
    dims place;
    expr channel;
    /* Set it for a sum so short that it would move to the stage that puts the channels first, and
     * lose its vectors of channels. */
    bool stays;
    /* Of the taps that were added: */
    dims position;
    expr inside, weight; /* `weight` is NULL if none had one */
} sampling;

/* `places` begins with the batch, or what stands for it. */
sampling sampling_begin(image source, dims places, expr channels);
/* Adds a reduction loop over the taps of the next spatial axis, for the coordinate at `place`. */
void sampling_add_axis(sampling *over, axis_taps taps, dims place);
/* The pixel of the current taps, times their weight; then it is a float. */
expr sampling_term(const sampling *over, expr batch, expr channel);
/* Closes the stage, and gives its result as [batch, channels, other axes of the places...]. */
buffer *sampling_end(const sampling *over, frit_dtype dtype, expr value);
