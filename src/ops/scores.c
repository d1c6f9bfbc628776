/* What the models of ai.onnx.ml share: rows of features in, scores and labels out. */
#include "ops/scores.h"

#include "ops/apply.h"
#include "ops/gather.h"

#include <math.h>

buffer *feature_rows(const op_call *call, int input, frit_dtype dtype) {
    require_rank(call, input, 1, 2);
    buffer *x = converted(call->in[input], dtype);
    return x->shape.rank == 2 ? x : reshaped(x, (dims){2, {size_of(call->r, 1), x->shape.at[0]}});
}

/* By Winitzki's approximation of the inverse error function, which ONNX Runtime uses too. */
static expr probit(expr p) {
    const double a = 0.147, pi = 3.14159;
    expr x = plus(times(p, 2), -1), log = logarithm(mul(one_minus(x), plus(x, 1)));
    expr middle = add(number(x, 2 / (pi * a)), mul(log, number(x, 0.5)));
    expr root = square_root(sub(square(middle), mul(log, number(x, 1 / a))));
    expr size = square_root(times(sub(root, middle), 2));
    return choose(is_negative(x), negate(size), size);
}

static buffer *mapped(const buffer *x, expr (*function)(expr)) {
    stage *s = stage_begin(x->owner, x->shape);
    return stage_end(s, x->dtype, function(load(x, s->index)));
}

static expr without_zero(expr x) {
    return choose(less_equal(absolute(x), number(x, 1e-7)), number(x, -INFINITY), x);
}

buffer *transformed_scores(const op_call *call, buffer *scores) {
    int64_t transform = attribute_int(call, "post_transform");
    switch (transform) {
    case AS_IS: return scores;
    case SOFTMAX: return APPLY(call, "Softmax", scores);
    case LOGISTIC: return mapped(scores, sigmoid);
    case SOFTMAX_ZERO: return APPLY(call, "Softmax", mapped(scores, without_zero));
    case PROBIT: return mapped(scores, probit);
    default:
        REJECT(call, "attribute \"post_transform\" is %" PRId64 "; expected 0 to 4", transform);
    }
}

table class_labels(const op_call *call, const char *name) {
    refuse_strings(call, "classlabels_strings");
    table labels = table_attribute(call, name);
    if (!labels.count) REJECT(call, "attribute \"%s\" lists no class", name);
    return labels;
}

buffer *best_labels(const op_call *call, table labels, buffer *scores) {
    attribute by_row[] = {{"axis", FRIT_ATTR_INT, 1}, {"keepdims", FRIT_ATTR_INT, 0}, {0}};
    return gathered(table_buffer(call->r, labels),
                    apply_operator(call, "ArgMax", BUFFERS(scores), by_row).at[0], 0);
}

static expr first_column(const buffer *x, const stage *s) {
    return load(x, (dims){2, {s->index.at[0], size_of(x->owner, 0)}});
}

buffer *two_scores(const op_call *call, buffer *score, bool is_probability) {
    int64_t transform = attribute_int(call, "post_transform");
    refuse_if(call, transform == PROBIT, "PROBIT on one score for two classes");
    stage *s = stage_begin(call->r, dims_with(score->shape, 1, size_of(call->r, 2)));
    expr second = first_column(score, s);
    expr first = is_probability && transform != LOGISTIC ? one_minus(second) : negate(second);
    expr value = choose(is_zero(s->index.at[1]), first, second);
    if (transform == LOGISTIC) value = sigmoid(value);
    return stage_end(s, FRIT_F32, cast(value, FRIT_F32));
}

void give_two_classes(op_call *call, table labels, buffer *score, bool is_probability,
                      double threshold) {
    const buffer *names = table_buffer(call->r, labels);
    stage *s = stage_begin(call->r, dims_part(score->shape, 0, 1));
    expr value = first_column(score, s);
    give(call, stage_end(s, FRIT_I64,
                         choose(less(number(value, threshold), value),
                                load_item(names, size_of(call->r, 1)),
                                load_item(names, size_of(call->r, 0)))));
    give(call, two_scores(call, score, is_probability));
}
