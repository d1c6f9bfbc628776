/* The numeric operators of classical machine learning. */
#include "library/coupling.h"
#include "ops/activation.h"
#include "ops/apply.h"
#include "ops/gather.h"
#include "ops/kernel_step.h"
#include "ops/scores.h"

#include <math.h>
#include <string.h>

/* ---- Preparing features ---- */

static expr last_of(dims all) { return all.at[all.rank - 1]; }

static void lower_feature_extractor(op_call *call) {
    routine *r = call->r;
    require_rank(call, 0, 1, FRIT_MAX_RANK);
    buffer *x = call->in[0]->shape.rank == 1 ? feature_rows(call, 0, call->dtype) : call->in[0];
    buffer *indices = reshaped(call->in[1], (dims){1, {element_count(r, call->in[1]->shape)}});
    give(call, gathered(x, indices, x->shape.rank - 1));
}

static void lower_binarizer(op_call *call) {
    stage *s = stage_begin(call->r, call->in[0]->shape);
    expr x = as_float(load(call->in[0], s->index));
    expr above = less(number(x, attribute_float(call, "threshold")), x);
    give(call, stage_end(s, call->dtype, cast(above, call->dtype)));
}

/* A table with one value, or with one for each feature. */
static buffer *by_feature(const op_call *call, table values) {
    if (!values.count) REJECT(call, "attribute \"%s\" has no values", values.name);
    require_rank(call, 0, 1, FRIT_MAX_RANK);
    expr count = size_of(call->r, values.count), features = last_of(call->in[0]->shape);
    if (values.count > 1)
        require(call->r, equal(count, features),
                arena_format(call->r->memory,
                             "attribute \"%s\" has " DETAIL " values for " DETAIL " features",
                             values.name),
                (details){{count, features}});
    return table_buffer(call->r, values);
}

static expr feature_value(const buffer *values, const stage *s, frit_dtype dtype) {
    bool is_shared = is_number(values->shape.at[0], 1);
    return cast(load_item(values, is_shared ? size_of(s->owner, 0) : last_of(s->index)), dtype);
}

static void lower_scaler(op_call *call) {
    const buffer *offset = by_feature(call, table_attribute(call, "offset"));
    const buffer *scale = by_feature(call, table_attribute(call, "scale"));
    frit_dtype dtype = call->dtype == FRIT_F64 ? FRIT_F64 : FRIT_F32;
    stage *s = stage_begin(call->r, call->in[0]->shape);
    expr centred = sub(cast(load(call->in[0], s->index), dtype), feature_value(offset, s, dtype));
    give(call,
         stage_end(s, FRIT_F32, cast(mul(centred, feature_value(scale, s, dtype)), FRIT_F32)));
}

static void lower_normalizer(op_call *call) {
    enum { BY_MAX, BY_L1, BY_L2 };
    int64_t norm = attribute_int(call, "norm");
    const buffer *x = feature_rows(call, 0, FRIT_F32);
    reduction over = reduction_begin(call->r, x->shape, axis_range(1, 2));
    expr term = load(x, over.index);
    expr size = norm == BY_MAX  ? stage_fold(over.s, OP_MAX, term)
                : norm == BY_L1 ? stage_sum(over.s, absolute(term))
                                : square_root(stage_sum(over.s, square(term)));
    const buffer *sizes = stage_end(over.s, FRIT_F32, choose(is_zero(size), one_like(size), size));
    stage *s = stage_begin(call->r, x->shape);
    expr y = divide(load(x, s->index), load(sizes, dims_with(s->index, 1, size_of(call->r, 0))));
    give(call, reshaped(stage_end(s, FRIT_F32, y), call->in[0]->shape));
}

static void lower_imputer(op_call *call) {
    bool floats = dtype_is_float(call->dtype);
    const buffer *values = by_feature(
        call, table_attribute(call, floats ? "imputed_value_floats" : "imputed_value_int64s"));
    double replaced = attribute_float(call, "replaced_value_float");
    stage *s = stage_begin(call->r, call->in[0]->shape);
    expr x = load(call->in[0], s->index), wide = cast(x, FRIT_I64);
    expr missing = !floats ? equal(wide, integer(wide, attribute_int(call, "replaced_value_int64")))
                   : isnan(replaced) ? is_nan(x)
                                     : equal(x, number(x, replaced));
    give(call, stage_end(s, call->dtype, choose(missing, feature_value(values, s, x->type), x)));
}

static void lower_feature_vectorizer(op_call *call) {
    routine *r = call->r;
    table widths =
        table_of_length(call, table_attribute(call, "inputdimensions"), call->input_count);
    buffer **parts = NEW_ARRAY(r->memory, buffer *, widths.count);
    for (int i = 0; i < widths.count; i++) {
        const buffer *x = feature_rows(call, i, FRIT_F32);
        expr width = size_of(r, table_index(call, widths, i, INT32_MAX));
        stage *s = stage_begin(r, dims_with(x->shape, 1, width));
        parts[i] = stage_end(s, FRIT_F32,
                             zero_unless(less(s->index.at[1], x->shape.at[1]), load(x, s->index)));
    }
    for (int i = 1; i < widths.count; i++) matching_size(parts[0], 0, parts[i], 0);
    give(call, concatenated(parts, widths.count, 1));
}

/* ---- Categories ---- */

/* Floats are searched by their bits, with one zero and one NaN. */
static int64_t key_of_float(double value) {
    int64_t bits = 0;
    if (value != 0) memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? -1 : bits;
}

static buffer *float_keys(const buffer *x) {
    stage *s = stage_begin(x->owner, x->shape);
    expr value = load(x, s->index), bits = bitcast(cast(value, FRIT_F64), FRIT_I64);
    return stage_end(
        s, FRIT_I64,
        choose(is_nan(value), integer(bits, -1), choose(is_zero(value), zero_like(bits), bits)));
}

/* For each element its position among the keys, or -1. */
static buffer *positions_among(table keys, buffer *x) {
    arena *memory = x->owner->memory;
    bool floats = dtype_is_float(keys.tensor->form.dtype);
    int64_t *listed = NEW_ARRAY(memory, int64_t, keys.count);
    for (int i = 0; i < keys.count; i++)
        listed[i] = floats ? key_of_float(table_float(keys, i)) : table_int(keys, i);
    return key_positions(key_set_of(memory, keys.count, listed),
                         floats ? float_keys(x) : converted(x, FRIT_I64));
}

static void lower_one_hot_encoder(op_call *call) {
    routine *r = call->r;
    refuse_strings(call, "cats_strings");
    table categories = table_attribute(call, "cats_int64s");
    if (!categories.count) REJECT(call, "attribute \"cats_int64s\" has no values");
    buffer *x = call->in[0];
    const buffer *positions = positions_among(categories, x);
    stage *s = stage_begin(r, dims_join(r, x->shape, (dims){1, {size_of(r, categories.count)}}));
    dims place = dims_part(s->index, 0, x->shape.rank);
    expr position = load(positions, place);
    if (!attribute_int(call, "zeros"))
        position = checked(invert(is_negative(position)), position,
                           "the value at position " DETAIL " is of no category, and \"zeros\" is 0",
                           (details){{flatten_index(r, x->shape, place)}});
    expr is_hot = equal(position, cast(last_of(s->index), FRIT_I32));
    give(call, stage_end(s, FRIT_F32, cast(is_hot, FRIT_F32)));
}

/* The keys or the values, in whichever form they are given. */
static table encoder_side(const op_call *call, const char *side) {
    static const char *const forms[] = {"tensor", "int64s", "floats"};
    refuse_strings(call, arena_format(call->r->memory, "%s_strings", side));
    table found = {0};
    for (int i = 0; i < COUNT_OF(forms); i++)
        found = either_table(
            call, found,
            table_attribute(call, arena_format(call->r->memory, "%s_%s", side, forms[i])));
    if (!found.count) REJECT(call, "it has no %s", side);
    return found;
}

static scalar encoder_default(const op_call *call, frit_dtype dtype) {
    table given = table_attribute(call, "default_tensor");
    if (given.tensor) return table_value(table_of_length(call, given, 1), 0, dtype);
    if (dtype_is_float(dtype)) return (scalar){.f = attribute_float(call, "default_float")};
    return scalar_wrap(dtype, (uint64_t)attribute_int(call, "default_int64"));
}

static void lower_label_encoder(op_call *call) {
    table keys = encoder_side(call, "keys");
    if (keys.tensor->form.dtype != call->dtype)
        REJECT(call, "input \"X\" is %s, but attribute \"%s\" is %s", dtype_name(call->dtype),
               keys.name, dtype_name(keys.tensor->form.dtype));
    const buffer *values =
        table_buffer(call->r, table_of_length(call, encoder_side(call, "values"), keys.count));
    if (!(call->def->types & DTYPE_BIT(values->dtype)))
        REJECT(call, "the values cannot be %s", dtype_name(values->dtype));
    expr fallback = constant(call->r->pool, values->dtype, encoder_default(call, values->dtype));
    const buffer *positions = positions_among(keys, call->in[0]);
    stage *s = stage_begin(call->r, positions->shape);
    expr at = load(positions, s->index);
    give(call, stage_end(s, values->dtype,
                         choose(is_negative(at), fallback,
                                load_item(values, maximum(at, zero_like(at))))));
}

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
    return stage_end(s, FRIT_F64, choose(less(loser, winner), sub(one_like(first), first), first));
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

#define ON_FEATURES ML_DOMAIN, X_TO_Y, .types = FEATURE_TYPES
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

const op_def learning_ops[] = {
    {"ArrayFeatureExtractor", ML_DOMAIN, .inputs = {{"X"}, {"Y", I64_ONLY}}, .outputs = {"Z"},
     .types = FEATURE_TYPES, .lower = lower_feature_extractor,
     .doc = "A vector counts as one row. A negative index counts from the end."},
    {"Binarizer", ON_FEATURES, .attributes = {{"threshold", FRIT_ATTR_FLOAT}},
     .lower = lower_binarizer, .doc = "NaN gives 0."},
    {"Scaler", ON_FEATURES,
     .attributes = {{"offset", FRIT_ATTR_FLOATS}, {"scale", FRIT_ATTR_FLOATS}},
     .lower = lower_scaler, .doc = "The features lie along the last axis."},
    {"Normalizer", ON_FEATURES,
     .attributes = {{"norm", FRIT_ATTR_STRING, .choices = {"MAX", "L1", "L2"}}},
     .lower = lower_normalizer},
    {"Imputer", ON_FEATURES,
     .attributes = {{"imputed_value_floats", FRIT_ATTR_FLOATS},
                    {"imputed_value_int64s", FRIT_ATTR_INTS},
                    {"replaced_value_float", FRIT_ATTR_FLOAT},
                    {"replaced_value_int64"}},
     .lower = lower_imputer},
    {"FeatureVectorizer", ML_DOMAIN, .inputs = {{"X", FEATURE_TYPES, FRIT_VARIADIC}},
     .outputs = {"Y"}, .attributes = {{"inputdimensions", FRIT_ATTR_INTS}},
     .lower = lower_feature_vectorizer,
     .doc = "Each input is cut, or filled with zeros, to its width in `inputdimensions`."},
    {"OneHotEncoder", ON_FEATURES,
     .attributes = {{"cats_int64s", FRIT_ATTR_INTS},
                    {"cats_strings", FRIT_ATTR_STRINGS},
                    {"zeros", FRIT_ATTR_INT, 1}},
     .lower = lower_one_hot_encoder, .doc = "Strings are refused."},
    {"LabelEncoder", ML_DOMAIN, .since = 4, X_TO_Y, .types = FEATURE_TYPES | DTYPE_BIT(FRIT_I16),
     .attributes = {{"keys_tensor", FRIT_ATTR_TENSOR},
                    {"keys_int64s", FRIT_ATTR_INTS},
                    {"keys_floats", FRIT_ATTR_FLOATS},
                    {"keys_strings", FRIT_ATTR_STRINGS},
                    {"values_tensor", FRIT_ATTR_TENSOR},
                    {"values_int64s", FRIT_ATTR_INTS},
                    {"values_floats", FRIT_ATTR_FLOATS},
                    {"values_strings", FRIT_ATTR_STRINGS},
                    {"default_tensor", FRIT_ATTR_TENSOR},
                    {"default_int64", FRIT_ATTR_INT, -1},
                    {"default_float", FRIT_ATTR_FLOAT, -0.0},
                    {"default_string", FRIT_ATTR_STRING}},
     .lower = lower_label_encoder, .doc = "Strings are refused. A NaN key matches every NaN."},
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
