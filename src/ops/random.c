/* Random numbers. Each is a hash of a key and the element's position, so any thread can make it. */
#include "ops/common.h"

#include <math.h>

/* ---- Bits ---- */

/* A bijection of u32 or u64 in which each bit affects all: MurmurHash3's finalisers. */
static expr scrambled(expr x) {
    static const struct {
        int shifts[3];
        uint64_t factors[2];
    } steps[] = {{{16, 13, 16}, {0x85ebca6b, 0xc2b2ae35}},
                 {{33, 33, 33}, {0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53}}};
    bool wide = x->type == FRIT_U64;
    for (int i = 0; i < 3; i++) {
        x = differ(x, shift_right(x, integer(x, steps[wide].shifts[i])));
        if (i < 2) x = mul(x, constant(x->pool, x->type, (scalar){.u = steps[wide].factors[i]}));
    }
    return x;
}

static expr mixed(expr key, expr more) {
    return scrambled(add(plus(key, 0x1e3779b97f4a7c15), cast(more, FRIT_U64)));
}

static expr high_word(expr x) { return cast(shift_right(x, integer(x, 32)), FRIT_U32); }

/* A u64 that differs between runs and between the turns of the loops around the node. */
static expr draw_key(const op_call *call) {
    routine *r = call->r;
    draw_symbols from = routine_draw(r);
    expr key;
    if (node_attribute(call->node, "seed")) {
        scalar seed = {.f = attribute_float(call, "seed")};
        key = scrambled(constant(r->pool, FRIT_U64, seed));
    } else {
        key = scrambled(mixed(cast(from.entropy, FRIT_U64), size_of(r, from.count)));
    }
    key = mixed(key, from.run);
    for (const block *inner = r->current; inner; inner = inner->outer)
        if (inner->turn) key = mixed(key, inner->turn);
    return key;
}

/* 32 bits for the point of an open stage; each `stream` gives others. Only the key is mixed in 64
 * bits, which few vector units can multiply. */
static expr random_word(const stage *s, expr key, int stream) {
    const routine *r = s->owner;
    key = mixed(key, size_of(r, stream));
    expr position = flatten_index(r, s->shape, s->index), second = high_word(key);
    if (element_count(r, s->shape)->high > UINT32_MAX)
        second = add(second, high_word(cast(position, FRIT_U64)));
    expr first = scrambled(add(cast(position, FRIT_U32), cast(key, FRIT_U32)));
    return scrambled(differ(first, second));
}

/* The top bits of a word, as a fraction. */
static expr fraction(expr word, int bits, frit_dtype type) {
    expr whole = cast(cast(shift_right(word, integer(word, 32 - bits)), FRIT_I32), type);
    return mul(whole, number(whole, ldexp(1, -bits)));
}

/* From 0 to below 1, with only as many bits as `dtype` holds, so that none rounds to 1. */
static expr unit_uniform(const stage *s, expr key, int stream, frit_dtype dtype) {
    expr word = random_word(s, key, 2 * stream);
    if (dtype != FRIT_F64)
        return fraction(word, dtype == FRIT_F32 ? 24 : dtype == FRIT_F16 ? 11 : 8, FRIT_F32);
    expr rest = fraction(random_word(s, key, 2 * stream + 1), 27, dtype);
    return add(fraction(word, 26, dtype), mul(rest, number(rest, 0x1p-26)));
}

/* ---- Distributions ---- */

/* The Box-Muller transform. */
static expr unit_normal(const stage *s, expr key, frit_dtype dtype) {
    expr first = unit_uniform(s, key, 0, dtype_computed(dtype));
    expr radius = square_root(times(logarithm(one_minus(first)), -2));
    expr angle = mul(unit_uniform(s, key, 1, first->type), number(first, 2 * M_PI));
    return mul(radius, cosine(angle));
}

static expr uniform(const op_call *call, const stage *s, frit_dtype dtype) {
    expr unit = unit_uniform(s, draw_key(call), 0, dtype);
    double low = attribute_float(call, "low"), high = attribute_float(call, "high");
    return multiply_add(unit, number(unit, high - low), number(unit, low));
}

static expr normal(const op_call *call, const stage *s, frit_dtype dtype) {
    expr unit = unit_normal(s, draw_key(call), dtype);
    return multiply_add(unit, number(unit, attribute_float(call, "scale")),
                        number(unit, attribute_float(call, "mean")));
}

/* The attribute "dtype", or else its default, or else the input's. */
static frit_dtype result_dtype(const op_call *call, unsigned allowed) {
    if (attribute_int(call, "dtype")) return dtype_attribute(call, "dtype", allowed);
    if (!call->in[0] || !(allowed & DTYPE_BIT(call->in[0]->dtype)))
        REJECT(call, "attribute \"dtype\" must name the type of the result");
    return call->in[0]->dtype;
}

static void draw_all(op_call *call, expr (*draw)(const op_call *, const stage *, frit_dtype)) {
    frit_dtype dtype = result_dtype(call, FLOATS);
    stage *s =
        stage_begin(call->r, call->in[0] ? call->in[0]->shape : shape_attribute(call, "shape"));
    give(call, stage_end(s, dtype, draw(call, s, dtype)));
}

static void lower_uniform(op_call *call) { draw_all(call, uniform); }
static void lower_normal(op_call *call) { draw_all(call, normal); }

static void draw_from_seed(op_call *call, bool is_normal) {
    routine *r = call->r;
    frit_dtype dtype = dtype_attribute(call, "dtype", FLOATS);
    require_shape(call, 1, (dims){1, {size_of(r, 2)}});
    stage *s = stage_begin(r, (dims){0});
    expr key = constant(r->pool, FRIT_U64, (scalar){0});
    for (int i = 0; i < 2; i++) key = mixed(key, load(call->in[1], (dims){1, {size_of(r, i)}}));
    key = load_scalar(end_step(s, key));
    s = stage_begin(r, shape_input(call, 0));
    give(call, stage_end(s, dtype,
                         is_normal ? unit_normal(s, key, dtype) : unit_uniform(s, key, 0, dtype)));
}

static void lower_stateless_uniform(op_call *call) { draw_from_seed(call, false); }
static void lower_stateless_normal(op_call *call) { draw_from_seed(call, true); }

static void lower_bernoulli(op_call *call) {
    frit_dtype dtype = result_dtype(call, PLAIN_DTYPES);
    stage *s = stage_begin(call->r, call->in[0]->shape);
    expr chance = load(call->in[0], s->index);
    expr hit = less(unit_uniform(s, draw_key(call), 0, chance->type), chance);
    give(call, stage_end(s, dtype, cast(hit, dtype)));
}

/* The running sums of each row's weights, in f64 so that rare classes late in a row still count. */
static buffer *cumulative_weights(buffer *logits) {
    routine *r = logits->owner;
    const buffer *peaks = folded(logits, 1u << 1, OP_MAX);
    stage *s = stage_begin(r, logits->shape);
    const buffer *weights =
        stage_end(s, peaks->dtype, exponential(sub(load(logits, s->index), load_at(s, peaks))));
    s = stage_begin(r, dims_part(logits->shape, 0, 1));
    dims index = {2, {s->index.at[0], stage_reduce(s, logits->shape.at[1])}};
    expr term = cast(load(weights, index), FRIT_F64);
    accumulator *total = stage_accumulators(s, 1, (expr[]){zero_like(term)});
    total->step = add(total->value, term);
    buffer *sums = stage_step_result(s, FRIT_F64, logits->shape, index, total->step);
    stage_close(s);
    return sums;
}

/* A sample is the number of running sums that do not pass a random share of the last. */
static void lower_multinomial(op_call *call) {
    routine *r = call->r;
    require_rank(call, 0, 2, 2);
    frit_dtype dtype = result_dtype(call, INDICES);
    expr classes = call->in[0]->shape.at[1], last = plus(classes, -1);
    require(r, invert(is_negative(last)), "there are no classes to draw from", (details){0});
    dims shape = dims_with(call->in[0]->shape, 1, size_attribute(call, "sample_size", 0));
    const buffer *sums = cumulative_weights(call->in[0]);
    stage *s = stage_begin(r, shape);
    expr total = load(sums, dims_with(s->index, 1, last));
    const buffer *shares =
        stage_end(s, FRIT_F64, mul(unit_uniform(s, draw_key(call), 0, FRIT_F64), total));
    s = stage_begin(r, shape);
    expr sum = load(sums, dims_with(s->index, 1, stage_reduce(s, maximum(last, zero_like(last)))));
    give(call,
         stage_end(s, dtype, stage_sum(s, cast(less_equal(sum, load(shares, s->index)), dtype))));
}

/* ---- Dropout ---- */

enum { DATA, RATIO, TRAINING_MODE };

static bool may_train(const frit_node *node) {
    for (int i = 0; i < node->inputs.count; i++) {
        const char *name = declared_input(node, i);
        frit_value mode = node_input(node, i);
        if (!mode || !(name ? same_string(name, "training_mode") : i == TRAINING_MODE)) continue;
        const weight *fixed = value_constant(mode);
        return !fixed || fixed->form.dtype != FRIT_BOOL || frit_tensor_count(&fixed->form) != 1 ||
               *(const char *)fixed->form.data;
    }
    return false;
}

/* The share that is dropped, which is 0 outside training. */
static buffer *drop_ratio(const op_call *call, expr training) {
    routine *r = call->r;
    frit_dtype type = dtype_computed(call->dtype);
    expr ratio = call->in[RATIO] ? cast(load_scalar(scalar_input(call, RATIO)), type)
                                 : constant(r->pool, type, (scalar){.f = 0.5});
    ratio = choose(training, ratio, zero_like(ratio));
    ratio = checked(in_range(ratio, one_like(ratio)), ratio,
                    "input \"ratio\" must be at least 0 and below 1", (details){0});
    return stage_end(stage_begin(r, (dims){0}), type, ratio);
}

static void lower_dropout(op_call *call) {
    routine *r = call->r;
    buffer *data = call->in[DATA];
    expr training = call->in[TRAINING_MODE] ? load_scalar(scalar_input(call, TRAINING_MODE))
                                            : bool_constant(r->pool, false);
    if (is_false(training)) {
        give(call, data);
        give(call, filled(r, FRIT_BOOL, data->shape, bool_constant(r->pool, true)));
        return;
    }
    expr ratio = load_scalar(drop_ratio(call, training));
    stage *s = stage_begin(r, data->shape);
    buffer *mask =
        stage_end(s, FRIT_BOOL, less_equal(ratio, unit_uniform(s, draw_key(call), 0, ratio->type)));
    s = stage_begin(r, data->shape);
    expr scale = choose(load(mask, s->index), reciprocal(one_minus(ratio)), zero_like(ratio));
    give(call, stage_end(s, data->dtype, mul(load(data, s->index), scale)));
    give(call, mask);
}

static bool always(__attribute__((unused)) const frit_node *node) { return true; }

#define SEED {"seed", FRIT_ATTR_FLOAT}
#define SHAPE                                                                                      \
    {"shape", FRIT_ATTR_INTS, .required = true}, { "dtype", .fallback = FRIT_F32 }
#define BOUNDS {"low", FRIT_ATTR_FLOAT}, {"high", FRIT_ATTR_FLOAT, 1}
#define MOMENTS {"mean", FRIT_ATTR_FLOAT}, {"scale", FRIT_ATTR_FLOAT, 1}
#define SEED_DOC                                                                                   \
    "Each run, and each turn of a loop, draws new numbers. With `seed`, the n-th run of a model "  \
    "always draws the same ones, for any thread count; they are not those of NumPy or ONNX "       \
    "Runtime. Without it, each node of each model has a seed of its own."
#define DRAWS .is_random = always, .doc = SEED_DOC
#define FROM_SEED(numbers)                                                                         \
    .domain = "frit", .inputs = {{"shape", I64_ONLY}, {"seed", INDICES}}, .outputs = {"output"},   \
    .attributes = {{"dtype", .fallback = FRIT_F32}},                                               \
    .doc = "In TensorFlow's manner, numbers " numbers                                              \
           " that depend only on the two integers of `seed`. They are not those that TensorFlow "  \
           "draws."

const op_def random_ops[] = {
    {"RandomUniform", .outputs = {"output"}, .attributes = {SHAPE, BOUNDS, SEED}, DRAWS,
     .lower = lower_uniform},
    {"RandomNormal", .outputs = {"output"}, .attributes = {SHAPE, MOMENTS, SEED}, DRAWS,
     .lower = lower_normal},
    {"RandomUniformLike", .axes = AXES_OF_FIRST, INPUT_TO_OUTPUT, .types = PLAIN_DTYPES,
     .attributes = {{"dtype"}, BOUNDS, SEED}, DRAWS, .lower = lower_uniform},
    {"RandomNormalLike", .axes = AXES_OF_FIRST, INPUT_TO_OUTPUT, .types = PLAIN_DTYPES,
     .attributes = {{"dtype"}, MOMENTS, SEED}, DRAWS, .lower = lower_normal},
    {"StatelessRandomUniform", FROM_SEED("from 0 to below 1"), .lower = lower_stateless_uniform},
    {"StatelessRandomNormal", FROM_SEED("of mean 0 and variance 1"),
     .lower = lower_stateless_normal},
    {"Bernoulli", .axes = AXES_OF_FIRST, INPUT_TO_OUTPUT, .types = FLOATS,
     .attributes = {{"dtype"}, SEED}, DRAWS, .lower = lower_bernoulli},
    {"Multinomial", INPUT_TO_OUTPUT, .types = FLOATS,
     .attributes = {{"dtype", .fallback = FRIT_I32}, {"sample_size", .fallback = 1}, SEED}, DRAWS,
     .lower = lower_multinomial},
    {"Dropout", .axes = AXES_OF_FIRST,
     .inputs = {{"data"},
                {"ratio", FLOATS | FLOAT8S, FRIT_OPTIONAL},
                {"training_mode", BOOLS, FRIT_OPTIONAL}},
     .outputs = {"output", "mask"}, .types = FLOATS | FLOAT8S, .attributes = {{"seed"}},
     .is_random = may_train, .doc = "Only training mode draws. " SEED_DOC, .lower = lower_dropout},
    {0},
};
