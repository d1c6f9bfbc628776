/* The keys and values that GroupQueryAttention keeps, for sequences of different lengths. */
#pragma once

#include "ops/microsoft_heads.h"

/* Its inputs. */
// clang-format off
enum {
    CACHED_KEYS = VALUE + 1, CACHED_VALUES, LAST_KEYS, TOTAL_LENGTH, COSINE_TABLE, SINE_TABLE,
    POSITION_IDS, KEY_BIAS, HEAD_SINKS, KEY_SCALE, VALUE_SCALE, QUERY_NORM, KEY_NORM, QUERY_LENGTHS,
};
// clang-format on

/* Where a step stands in the sequences of its batch. */
typedef struct progress {
    expr tokens, total;    /* that are new; and with those of the longest past */
    expr is_prompt;        /* there is no past, and shorter sequences are padded at their ends */
    const buffer *lengths; /* for each entry, with the new tokens */
    const buffer *counts;  /* for each entry, the new tokens that are no padding; NULL: all */
    expr capacity, stride; /* of a sliding cache, and how many tokens it drops at once; or NULL */
} progress;

progress progress_of(const op_call *call, dims queries);

/* These four are about the batch entry at the stage's point. */
expr new_count(progress step, const stage *s);
expr full_length(progress step, const stage *s);
expr past_length(progress step, const stage *s);
/* The position of the first row of the past cache. */
expr first_cached(progress step, const stage *s);

typedef struct cache_update {
    buffer *present; /* in the form of the past */
    buffer *seen;    /* what the queries attend to: floats, from position first_cached on */
} cache_update;

/* `input` is CACHED_KEYS or CACHED_VALUES. */
cache_update cache_with(const op_call *call, int input, buffer *fresh, progress step);
