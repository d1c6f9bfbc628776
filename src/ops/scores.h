/* What the models of ai.onnx.ml share: rows of features in, scores and labels out. */
#pragma once

#include "ops/attribute_table.h"

enum { FEATURE_TYPES = DTYPE_BIT(FRIT_F32) | DTYPE_BIT(FRIT_F64) | INDICES };

/* Numbered as TreeEnsemble has them. */
typedef enum score_transform { AS_IS, SOFTMAX, LOGISTIC, SOFTMAX_ZERO, PROBIT } score_transform;

#define ML_DOMAIN .domain = "ai.onnx.ml"
#define ON_FEATURES ML_DOMAIN, X_TO_Y, .types = FEATURE_TYPES
#define POST_TRANSFORM                                                                             \
    {"post_transform", FRIT_ATTR_STRING,                                                           \
     .choices = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}}

/* An input as a matrix; a vector is one row. */
buffer *feature_rows(const op_call *call, int input, frit_dtype dtype);
/* A matrix of scores after the node's "post_transform". */
buffer *transformed_scores(const op_call *call, buffer *scores);

/* The attribute `name`, which must list some, and not "classlabels_strings". */
table class_labels(const op_call *call, const char *name);
/* For each row, the label of the first of the highest scores. */
buffer *best_labels(const op_call *call, table labels, buffer *scores);
/* Gives the labels and both classes' scores from one column: the second class's probability, or
 * else its margin. That class wins above `threshold`. */
void give_two_classes(op_call *call, table labels, buffer *score, bool is_probability,
                      double threshold);
/* The second of those outputs. */
buffer *two_scores(const op_call *call, buffer *score, bool is_probability);
