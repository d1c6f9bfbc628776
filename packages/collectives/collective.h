/* One collective on one rank. Functions of this package that can fail return NULL, or a message. */
#pragma once

#include <frit/kernel.h>

typedef enum collective_kind { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, BROADCAST } collective_kind;
/* In the order of the attribute's choices. */
typedef enum reduction { SUM, MEAN, MIN, MAX } reduction;

#define REDUCTION_NAMES {"sum", "mean", "min", "max"}

enum { DEFAULT_TIMEOUT = 600 /* seconds */ };

/* A node's attributes. It has no padding, since its bytes are in the compile cache's key. */
typedef struct settings {
    collective_kind kind;
    reduction reduces;
    int64_t axis, root, tag;
    double timeout;
} settings;

/* What is gathered or scattered has a block for each rank, one after the other. */
typedef struct collective {
    settings set;
    frit_dtype dtype;
    size_t count; /* of the elements of a block, or of a tensor that has none */
    const char *in;
    char *out;
} collective;

enum { MESSAGE_BYTES = 1200 };

/* The text lasts until this thread makes another, of which it may be a part. */
const char *message(const char *format, ...) __attribute__((format(printf, 1, 2)));
