/* Linear models and support vector machines. */
#include "library/coupling.h"
#include "ops/apply.h"
#include "ops/kernel_step.h"
#include "ops/scores.h"

#include <math.h>
#include <string.h>

/* ---- Linear models ---- */

/* An attribute as a matrix of `count` rows, each as long as those of `x`. */
static buffer *weight_rows(const op_call *call, const char *name, int64_t count, const buffer *x) {
    routine *r = call->r;
    table weights = table_attribute(call, name);
    if (count < 1 || !weights.count || weights.count % count)
        REJECT(call, "attribute \"%s\" has %d values, which do not make %" PRId64 " rows", name,
               weights.count, count);
    expr width = size_of(r, weights.count / count);
    require(r, equal(x->shape.at[1], width),
            "the input has " DETAIL " features, but the model has " DETAIL,
            (details){{x->shape.at[1], width}});
    return reshaped(table_buffer(r, weights), (dims){2, {size_of(r, count), width}});
}

/* For each row of `x` and each of `rows`, their product, or else their squared distance. */
static buffer *row_pairs(const buffer *x, const buffer *rows, bool distances) {
    stage *s = stage_begin(x->owner, (dims){2, {x->shape.at[0], rows->shape.at[0]}});
    expr k = stage_reduce(s, rows->shape.at[1]);
    expr a = load(x, (dims){2, {s->index.at[0], k}}),
         b = load(rows, (dims){2, {s->index.at[1], k}});
    return stage_end(s, FRIT_F32,
                     distances ? stage_dot(s, sub(a, b), sub(a, b)) : stage_dot(s, a, b));
}

/* `offsets` names an attribute with a value for each of `rows`, or with none. */
static buffer *affine(const op_call *call, const buffer *x, const buffer *rows,
                      const char *offsets) {
    table given = table_attribute(call, offsets);
    buffer *products = row_pairs(x, rows, false);
    if (!given.count) return products;
    table_of_length(call, given, rows->shape.at[0]->value.i);
    return with_bias(call, products, table_buffer(call->r, given));
}

static buffer *linear_scores(const op_call *call, int64_t count) {
    const buffer *x = feature_rows(call, 0, FRIT_F32);
    return affine(call, x, weight_rows(call, "coefficients", count, x), "intercepts");
}

static void lower_linear_regressor(op_call *call) {
    give(call, transformed_scores(call, linear_scores(call, attribute_int(call, "targets"))));
}

static void give_classes(op_call *call, table labels, buffer *ranking, buffer *scores) {
    give(call, best_labels(call, labels, ranking));
    give(call, scores);
}

static void lower_linear_classifier(op_call *call) {
    table labels = class_labels(call, "classlabels_ints");
    refuse_if(call, labels.count == 1, "a single class");
    if (labels.count == 2 && table_attribute(call, "intercepts").count == 1) {
        give_two_classes(call, labels, linear_scores(call, 1), true, 0);
        return;
    }
    buffer *scores = linear_scores(call, labels.count);
    give_classes(call, labels, scores, transformed_scores(call, scores));
}

/* ---- Support vector machines ---- */

static expr raised(expr base, double degree) {
    enum { MOST_FACTORS = 8 };
    if (!(degree >= 1 && degree <= MOST_FACTORS) || degree != floor(degree))
        return call_libm(LIBM_pow, base, number(base, degree));
    return degree == 1 ? base : mul(base, raised(base, degree - 1));
}

/* The kernel function of each row of the input and each of `count` support vectors. */
static buffer *kernel_values(const op_call *call, int64_t count) {
    enum { LINEAR, POLY, RBF, SIGMOID };
    enum { GAMMA, OFFSET, DEGREE, PARAMETERS };
    int64_t kind = attribute_int(call, "kernel_type");
    const buffer *x = feature_rows(call, 0, FRIT_F32);
    buffer *pairs = row_pairs(x, weight_rows(call, "support_vectors", count, x), kind == RBF);
    if (kind == LINEAR) return pairs;
    table given = table_attribute(call, "kernel_params");
    double parameters[PARAMETERS] = {0};
    if (given.count) table_of_length(call, given, PARAMETERS);
    for (int i = 0; i < given.count; i++) parameters[i] = table_float(given, i);
    stage *s = stage_begin(call->r, pairs->shape);
    expr pair = load(pairs, s->index), scaled = mul(pair, number(pair, parameters[GAMMA]));
    expr shifted = add(scaled, number(pair, parameters[OFFSET]));
    return stage_end(s, FRIT_F32,
                     kind == RBF    ? exponential(negate(scaled))
                     : kind == POLY ? raised(shifted, parameters[DEGREE])
                                    : hyperbolic_tangent(shifted));
}

static void lower_svm_regressor(op_call *call) {
    int64_t count = attribute_int(call, "n_supports");
    const buffer *x = count ? kernel_values(call, count) : feature_rows(call, 0, FRIT_F32);
    buffer *scores = affine(call, x, weight_rows(call, "coefficients", 1, x), "rho");
    if (attribute_int(call, "one_class")) {
        stage *s = stage_begin(call->r, scores->shape);
        expr y = load(scores, s->index);
        scores = stage_end(s, FRIT_F32, choose(less(zero_like(y), y), one_like(y), integer(y, -1)));
    }
    give(call, transformed_scores(call, scores));
}

/* A row for each pair of classes, which weighs the vectors of those two. `starts` has the first
 * vector of each class, and then their number. */
static buffer *pair_weights(const op_call *call, int classes, const int64_t starts[]) {
    int64_t vectors = starts[classes], pairs = (int64_t)classes * (classes - 1) / 2;
    table given =
        table_of_length(call, table_attribute(call, "coefficients"), (classes - 1) * vectors);
    table_of_length(call, table_attribute(call, "rho"), pairs);
    weight *dense = weight_new(call->r->memory, &(frit_tensor){FRIT_F32, 2, {pairs, vectors}});
    float *row = memset(dense->form.data, 0, dense->data->bytes);
    const float *listed = given.tensor->form.data;
    for (int a = 0; a < classes; a++)
        for (int b = a + 1; b < classes; b++, row += vectors) {
            for (int64_t v = starts[a]; v < starts[a + 1]; v++)
                row[v] = listed[(b - 1) * vectors + v];
            for (int64_t v = starts[b]; v < starts[b + 1]; v++) row[v] = listed[a * vectors + v];
        }
    return weight_buffer(call->r, dense);
}

/* The column of `pairs` for two classes in either order; 0 where they are the same. */
static expr load_pair(const buffer *pairs, int classes, expr row, expr one, expr other) {
    routine *r = pairs->owner;
    expr a = minimum(one, other), b = maximum(one, other);
    expr earlier = floor_div(mul(a, sub(size_of(r, 2 * classes - 1), a)), size_of(r, 2));
    expr pair = add(earlier, plus(sub(b, a), -1));
    return zero_unless(not_equal(one, other), load(pairs, (dims){2, {row, pair}}));
}

/* How many of its pairs each class wins. The first of a pair does with a positive score. */
static buffer *pair_wins(const buffer *scores, int classes) {
    routine *r = scores->owner;
    expr count = size_of(r, classes);
    stage *s = stage_begin(r, dims_with(scores->shape, 1, count));
    expr own = s->index.at[1], other = stage_reduce(s, count), differ = not_equal(own, other);
    expr score = load_pair(scores, classes, s->index.at[0], own, other);
    expr first_wins = less(zero_like(score), score);
    expr wins = choose(less(own, other), first_wins, both(differ, invert(first_wins)));
    return stage_end(s, FRIT_I32, stage_sum(s, cast(wins, FRIT_I32)));
}

/* [rows, winner, loser]: how likely one class is to beat another, by Platt's sigmoid. */
static buffer *pair_chances(const op_call *call, const buffer *scores, int classes) {
    static const float LEAST = 1e-7F; /* keeps the diagonal of the coupling from 0 */
    routine *r = call->r;
    int64_t pairs = scores->shape.at[1]->low;
    const buffer *gains =
        table_buffer(r, table_of_length(call, table_attribute(call, "prob_a"), pairs));
    const buffer *offsets =
        table_buffer(r, table_of_length(call, table_attribute(call, "prob_b"), pairs));
    stage *s = stage_begin(r, scores->shape);
    expr pair = s->index.at[1];
    expr against =
        multiply_add(load(scores, s->index), load_item(gains, pair), load_item(offsets, pair));
    const buffer *firsts = stage_end(
        s, FRIT_F32,
        clamp(sigmoid(negate(against)), number(against, LEAST), number(against, 1 - LEAST)));

    expr count = size_of(r, classes);
    s = stage_begin(r, (dims){3, {scores->shape.at[0], count, count}});
    expr winner = s->index.at[1], loser = s->index.at[2];
    expr first = cast(load_pair(firsts, classes, s->index.at[0], winner, loser), FRIT_F64);
    return stage_end(s, FRIT_F64, choose(less(loser, winner), one_minus(first), first));
}

/* The probabilities of the classes that agree best with those of the pairs. */
static buffer *class_probabilities(const op_call *call, const buffer *chances) {
    routine *r = call->r;
    dims rows = dims_part(chances->shape, 0, 2);
    stage *s = stage_begin(r, rows);
    expr rival = stage_reduce(s, rows.at[1]);
    expr loss = load(chances, (dims){3, {s->index.at[0], rival, s->index.at[1]}});
    const buffer *diagonal = stage_end(s, FRIT_F64, stage_sum(s, square(loss)));

    s = stage_begin(r, chances->shape);
    expr a = s->index.at[1], b = s->index.at[2];
    expr cross = mul(load(chances, s->index), load(chances, (dims){3, {s->index.at[0], b, a}}));
    buffer *costs = stage_end(
        s, FRIT_F64, choose(equal(a, b), load(diagonal, dims_part(s->index, 0, 2)), negate(cross)));
    buffer *found = buffer_new(r, FRIT_F64, rows);
    call_kernel_step(call, (kernel_call){coupled_probabilities, .inputs = {&costs, 1},
                                         .outputs = {&found, 1}, .parts = rows.at[0]});
    return converted(found, FRIT_F32);
}

static buffer *svm_scores(const op_call *call, buffer *pairs, int classes) {
    if (table_attribute(call, "prob_a").count || table_attribute(call, "prob_b").count)
        return transformed_scores(call,
                                  class_probabilities(call, pair_chances(call, pairs, classes)));
    return classes > 2 ? transformed_scores(call, pairs)
                       : two_scores(call, pairs, attribute_int(call, "post_transform") != AS_IS);
}

static void lower_svm_classifier(op_call *call) {
    table labels = class_labels(call, "classlabels_ints");
    table sizes = table_attribute(call, "vectors_per_class");
    refuse_if(call, labels.count == 1, "a single class");
    if (sizes.count) table_of_length(call, sizes, labels.count);
    int64_t *starts = NEW_ARRAY(call->r->memory, int64_t, labels.count + 1);
    for (int i = 0; i < sizes.count; i++)
        starts[i + 1] = starts[i] + table_index(call, sizes, i, INT32_MAX);
    refuse_if(call, !starts[labels.count], "a classifier without support vectors");
    const buffer *kernels = kernel_values(call, starts[labels.count]);
    buffer *scores = affine(call, kernels, pair_weights(call, labels.count, starts), "rho");
    give_classes(call, labels, pair_wins(scores, labels.count),
                 svm_scores(call, scores, labels.count));
}

#define CLASSIFIES ML_DOMAIN, .inputs = {{"X"}}, .outputs = {"Y", "Z"}, .types = FEATURE_TYPES
#define LABELS                                                                                     \
    {"classlabels_ints", FRIT_ATTR_INTS}, { "classlabels_strings", FRIT_ATTR_STRINGS }
#define LINEAR_MODEL                                                                               \
    {"coefficients", FRIT_ATTR_FLOATS}, {"intercepts", FRIT_ATTR_FLOATS}, POST_TRANSFORM
#define SUPPORT_VECTORS                                                                            \
    {"support_vectors", FRIT_ATTR_FLOATS}, {"coefficients", FRIT_ATTR_FLOATS},                     \
        {"rho", FRIT_ATTR_FLOATS}, {"kernel_params", FRIT_ATTR_FLOATS},                            \
        {"kernel_type", FRIT_ATTR_STRING, .choices = {"LINEAR", "POLY", "RBF", "SIGMOID"}},        \
        POST_TRANSFORM

const op_def linear_models_ops[] = {
    {"LinearRegressor", ON_FEATURES, .attributes = {LINEAR_MODEL, {"targets", FRIT_ATTR_INT, 1}},
     .lower = lower_linear_regressor,
     .doc = "`post_transform` applies to a single target too, for which ONNX Runtime ignores all "
            "but PROBIT. PROBIT is the approximation that "
            "ONNX Runtime uses, here and in the other models."},
    {"LinearClassifier", CLASSIFIES, .attributes = {LINEAR_MODEL, LABELS, {"multi_class"}},
     .lower = lower_linear_classifier,
     .doc =
         "String labels and a single class are refused. With two classes and one intercept, the "
         "one score `s` gives `1 - s` and `s`, or with LOGISTIC that function of `-s` and `s`; a "
         "softmax is ignored and PROBIT is refused. The second class wins if `s` is positive."},
    {"SVMRegressor", ON_FEATURES, .attributes = {SUPPORT_VECTORS, {"n_supports"}, {"one_class"}},
     .lower = lower_svm_regressor},
    {"SVMClassifier", CLASSIFIES,
     .attributes = {SUPPORT_VECTORS,
                    LABELS,
                    {"vectors_per_class", FRIT_ATTR_INTS},
                    {"prob_a", FRIT_ATTR_FLOATS},
                    {"prob_b", FRIT_ATTR_FLOATS}},
     .calls_library = true, .lower = lower_svm_classifier,
     .doc = "String labels, a single class and a model without support vectors are refused. The "
            "class that wins the most pairs is `Y`. With `prob_a` and `prob_b`, `Z` has each "
            "class's probability as LIBSVM estimates it. Otherwise it has a score for each pair of "
            "classes; for two classes `-s` and `s`, or with a `post_transform` what "
            "LinearClassifier makes of one score."},
    {0},
};
