/* The steps that attention operators are composed of. */
#pragma once

#include "ops/apply.h"
#include "ops/reduction.h"

/* The axes of queries, keys and values. Scores have the keys on their last. */
enum { BATCH, HEAD, TOKEN, FEATURE };

/* That of the first input, which has to be 3 or 4. */
int rank_of_heads(const op_call *call);
/* The attribute that says how many heads an input of rank 3 has. */
expr head_count(const op_call *call, const char *attribute_name);
/* [batch, tokens, heads * size] as [batch, tokens, heads, size]. */
buffer *heads_apart(buffer *x, expr heads);
/* [batch, tokens, heads, size] as [batch, heads, tokens, size], or back. */
buffer *heads_swapped(const buffer *x);
/* [batch, heads, tokens, size] as [batch, tokens, heads * size]. */
buffer *heads_joined(const buffer *x);
/* The tokens of the input `past`, if it is connected, and then the fresh ones. */
buffer *after_past(const op_call *call, int past, buffer *fresh);

/* Each query times each key, in the computed type. If `scaled_by_attribute`, the factor is the
 * attribute "scale", and otherwise 1 over the root of the head's size. */
buffer *scaled_scores(const op_call *call, const buffer *queries, const buffer *keys,
                      bool scaled_by_attribute);
/* Held within the attribute "softcap", if that is positive. */
buffer *capped_scores(const op_call *call, buffer *scores);
/* For each query, the sum of the values by these weights. */
buffer *mixed_values(const buffer *weights, const buffer *values, frit_dtype dtype);

typedef struct rotation {
    /* A row for each position; without `positions`, for each batch entry and token. */
    const buffer *cosines, *sines;
    const buffer *positions; /* [batch, tokens], or NULL */
    expr features;           /* how many of each head's are turned */
    bool interleaved;
} rotation;

/* Rotary embedding of heads whose tokens lie on the axis `along`, 1 or 2. */
buffer *rotated(buffer *x, int along, rotation by);
