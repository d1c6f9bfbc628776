/* What the attention operators of ONNX Runtime share, beyond the steps of ONNX's own. */
#pragma once

#include "ops/attention.h"

// clang-format off
#define OPEN_INDICES(name) {name, INDICES, FRIT_OPTIONAL}
#define HEADS {"num_heads", .required = true}, {"scale", FRIT_ATTR_FLOAT}
// clang-format on

enum { QUERY, KEY, VALUE };

typedef struct heads {
    buffer *queries, *keys, *values;
} heads;

/* [batch, tokens, count * size] as [batch, count, tokens, size]. */
buffer *heads_first(buffer *x, expr count);
/* Queries, keys and values that lie side by side on the last axis. */
heads unpacked(buffer *packed, const expr widths[3]);

/* A scale of 0 stands for the default. */
buffer *scores_of(const op_call *call, heads all);
/* The bias may be NULL. */
buffer *biased_scores(buffer *scores, const buffer *bias);
/* Ends the stage with the scores, and with `hidden` for those that are not `seen`. */
buffer *end_hiding(stage *s, const buffer *scores, expr seen, double hidden);
