/* Preparing the features of classical machine learning. */
#include "ops/gather.h"
#include "ops/scores.h"

#include <math.h>
#include <string.h>

/* ---- Numbers ---- */

static expr last_of(dims all) { return all.at[all.rank - 1]; }

static void lower_feature_extractor(op_call *call) {
    require_rank(call, 0, 1, FRIT_MAX_RANK);
    buffer *x = call->in[0]->shape.rank == 1 ? feature_rows(call, 0, call->dtype) : call->in[0];
    give(call, gathered(x, flattened(call->in[1]), x->shape.rank - 1));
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

const op_def features_ops[] = {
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
    {0},
};
