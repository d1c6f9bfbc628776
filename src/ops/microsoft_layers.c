/* The fused layers of ONNX Runtime, taken apart again into ONNX's operators. */
#include "ops/apply.h"
#include "ops/normalization.h"
#include "ops/quantize.h"

/* ---- Norms ---- */

/* The norm `type` along the last axis, with the epsilon of the node. */
static buffer_list normalised(const op_call *call, const char *type, buffer_list inputs) {
    for (int i = 1; i < inputs.count; i++)
        if (inputs.at[i]) require_row_of(inputs.at[i], inputs.at[0]);
    attribute settings[] = {{"epsilon", FRIT_ATTR_FLOAT, .real = attribute_float(call, "epsilon")},
                            {0}};
    return apply_operator(call, type, inputs, settings);
}

/* What RMSNormalization multiplies by, but does not give. */
static buffer *rms_factor(const op_call *call, const buffer *x, int axis, frit_dtype dtype) {
    return converted(inverse_root_mean_square(call, x, axis_range(axis, x->shape.rank)), dtype);
}

static void lower_simplified_norm(op_call *call) {
    give(call,
         apply_operator(call, "RMSNormalization", BUFFERS(call->in[0], call->in[1]), NULL).at[0]);
    frit_dtype stashed = attribute_int(call, "stash_type") == FRIT_F64 ? FRIT_F64 : FRIT_F32;
    give(call, rms_factor(call, call->in[0], axis_attribute(call), stashed));
}

/* x + bias + skip, where `bias` may be NULL. */
static buffer *residual_sum(const op_call *call, buffer *x, buffer *bias, buffer *skip) {
    return changed_by(with_bias(call, x, bias), add, skip);
}

static void lower_skip_norm(op_call *call) {
    enum { DATA, SKIP, GAMMA, BETA, BIAS };
    buffer **in = call->in, *sum = residual_sum(call, in[DATA], in[BIAS], in[SKIP]);
    call->out = normalised(call, "LayerNormalization", BUFFERS(sum, in[GAMMA], in[BETA]));
    give(call, sum);
}

static void lower_skip_simplified_norm(op_call *call) {
    enum { DATA, SKIP, GAMMA, BIAS };
    buffer **in = call->in, *sum = residual_sum(call, in[DATA], in[BIAS], in[SKIP]);
    give(call, normalised(call, "RMSNormalization", BUFFERS(sum, in[GAMMA])).at[0]);
    buffer *factor = rms_factor(call, sum, sum->shape.rank - 1, FRIT_F32);
    give(call, filled(call->r, FRIT_F32, factor->shape, size_of(call->r, 0)));
    give(call, factor);
    give(call, sum);
}

/* ---- Embedding ---- */

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };

/* The rows of a table that an input picks. */
static buffer *embedded(const op_call *call, int table, int ids) {
    require_rank(call, table, 2, 2);
    require_rank(call, ids, 2, 2);
    matching_size(call->in[table], 1, call->in[WORDS], 1);
    return APPLY(call, "Gather", call->in[table], call->in[ids]);
}

/* Without ids, the tokens have the first positions. */
static buffer *embedded_positions(const op_call *call) {
    if (call->in[POSITION_IDS]) return embedded(call, POSITIONS, POSITION_IDS);
    buffer *table = call->in[POSITIONS];
    require_rank(call, POSITIONS, 2, 2);
    matching_size(table, 1, call->in[WORDS], 1);
    expr tokens = call->in[WORD_IDS]->shape.at[1], rows = table->shape.at[0];
    require(call->r, less_equal(tokens, rows),
            "there are " DETAIL " tokens, but embeddings for only " DETAIL " positions",
            (details){{tokens, rows}});
    return part_along(table, 0, zero_like(tokens), tokens);
}

/* How many ones each row of the mask has; 0 without a mask. */
static buffer *unmasked_counts(const op_call *call) {
    const buffer *mask = call->in[MASK], *ids = call->in[WORD_IDS];
    dims batch = dims_part(ids->shape, 0, 1);
    if (!mask) return filled(call->r, FRIT_I32, batch, size_of(call->r, 0));
    require_rank(call, MASK, 2, 2);
    matching_size(mask, 0, ids, 0);
    expr tokens = matching_size(mask, 1, ids, 1);
    stage *s = stage_begin(call->r, batch);
    expr flag = load(mask, (dims){2, {s->index.at[0], stage_reduce(s, tokens)}});
    return stage_end(s, FRIT_I32, stage_sum(s, cast(equal(flag, one_like(flag)), FRIT_I32)));
}

static void lower_embedding_norm(op_call *call) {
    buffer **in = call->in;
    require_together(call, SEGMENT_IDS, SEGMENTS);
    buffer *sum = embedded(call, WORDS, WORD_IDS);
    sum = residual_sum(call, sum, NULL, embedded_positions(call));
    if (in[SEGMENTS]) sum = residual_sum(call, sum, NULL, embedded(call, SEGMENTS, SEGMENT_IDS));
    give(call, normalised(call, "LayerNormalization", BUFFERS(sum, in[GAMMA], in[BETA])).at[0]);
    give(call, unmasked_counts(call));
    give(call, sum);
}

/* ---- Activations ---- */

static void lower_gelu(op_call *call) {
    give(call, APPLY(call, "Gelu", with_bias(call, call->in[0], call->in[1])));
}

static void lower_fast_gelu(op_call *call) {
    buffer *x = with_bias(call, call->in[0], call->in[1]);
    attribute by_tanh[] = {{"approximate", FRIT_ATTR_STRING, .string = "tanh"}, {0}};
    call->out = apply_operator(call, "Gelu", BUFFERS(x), by_tanh);
}

static void lower_quick_gelu(op_call *call) {
    attribute slope[] = {{"alpha", FRIT_ATTR_FLOAT, .real = attribute_float(call, "alpha")}, {0}};
    call->out = apply_operator(call, "Swish", BUFFERS(call->in[0]), slope);
}

static void lower_split_gelu(op_call *call) {
    buffer *x = with_bias(call, call->in[0], call->in[1]);
    int last = x->shape.rank - 1;
    expr half = equal_share(call->r, x->shape.at[last], size_of(call->r, 2), "features");
    buffer *gate = APPLY(call, "Gelu", part_along(x, last, half, half));
    give(call, APPLY(call, "Mul", part_along(x, last, zero_like(half), half), gate));
}

static void lower_bias_add(op_call *call) {
    give(call, residual_sum(call, call->in[0], call->in[1], call->in[2]));
}

/* ---- Products ---- */

/* With `batch_name` set, the first axis moves behind the batch; then with `name` set, the last two
 * change places. */
static buffer *arranged(const op_call *call, int input, const char *name, const char *batch_name) {
    buffer *x = call->in[input];
    bool swaps = attribute_int(call, name), moves = attribute_int(call, batch_name);
    if (moves) require_rank(call, input, 3, FRIT_MAX_RANK);
    int last = x->shape.rank - 1, order[FRIT_MAX_RANK];
    if (last < 1 || !(swaps || moves)) return x;
    for (int axis = 0; axis < last - 1; axis++) order[axis] = axis + moves;
    order[last - 1 + swaps] = moves ? 0 : last - 1;
    order[last - swaps] = last;
    return transposed(x, order);
}

static void lower_fused_matmul(op_call *call) {
    frit_dtype type = dtype_computed(call->dtype);
    buffer *a = converted(arranged(call, 0, "transA", "transBatchA"), type);
    buffer *b = converted(arranged(call, 1, "transB", "transBatchB"), type);
    buffer *product = APPLY(call, "MatMul", a, b);
    stage *s = stage_begin(call->r, product->shape);
    expr value = load_at(s, product);
    give(call,
         stage_end(s, call->dtype, mul(value, number(value, attribute_float(call, "alpha")))));
}

static void lower_fused_gemm(op_call *call) {
    static const char *const parameters[] = {"alpha", "beta", "gamma"};
    buffer **in = call->in;
    call->out = apply_operator(call, "Gemm", BUFFERS(in[0], in[1], in[2]), NULL);
    if (!attribute_int(call, "activation")) return;
    attribute settings[COUNT_OF(parameters) + 1] = {0}, *next = settings;
    for (int i = 0; i < COUNT_OF(parameters); i++) {
        const char *name = arena_format(call->r->memory, "activation_%s", parameters[i]);
        if (node_attribute(call->node, name))
            *next++ =
                (attribute){parameters[i], FRIT_ATTR_FLOAT, .real = attribute_float(call, name)};
    }
    call->out =
        apply_operator(call, node_attribute(call->node, "activation")->string, call->out, settings);
}

// clang-format off
#define IDS(name, use) {name, INDICES, use}
#define TINY_EPSILON {"epsilon", FRIT_ATTR_FLOAT, 1e-12F}
#define SKIP_NORM MICROSOFT, .axes = AXES_OF_FIRST, .types = FLOATS, .attributes = {TINY_EPSILON}, \
                  .outputs = {"output", "mean", "inv_std_var", "input_skip_bias_sum"}
#define ACTIVATION MICROSOFT, .axes = AXES_OF_FIRST, .types = FLOATS
// clang-format on

const op_def microsoft_layers_ops[] = {
    {"SimplifiedLayerNormalization", .axes = AXES_OF_FIRST, .inputs = {{"X"}, {"scale", FLOATS}},
     .outputs = {"Y", "inv_std_var"}, .types = FLOATS, .attributes = {LAYER_NORM_ATTRIBUTES},
     .doc = "RMSNormalization, under the name that ONNX Runtime writes in ONNX's domain.",
     .lower = lower_simplified_norm},
    {"SkipLayerNormalization", SKIP_NORM,
     .inputs = {{"input"}, {"skip"}, {"gamma"}, OPEN("beta"), OPEN("bias")},
     .lower = lower_skip_norm},
    {"SkipSimplifiedLayerNormalization", SKIP_NORM,
     .inputs = {{"input"}, {"skip"}, {"gamma"}, OPEN("bias")}, .doc = "`mean` is zeros.",
     .lower = lower_skip_simplified_norm},
    {"EmbedLayerNormalization", MICROSOFT,
     .inputs = {IDS("input_ids", FRIT_REQUIRED),
                IDS("segment_ids", FRIT_OPTIONAL),
                {"word_embedding"},
                {"position_embedding"},
                OPEN("segment_embedding"),
                {"gamma"},
                {"beta"},
                IDS("mask", FRIT_OPTIONAL),
                IDS("position_ids", FRIT_OPTIONAL)},
     .outputs = {"output", "mask_index", "embedding_sum"}, .types = FLOATS,
     .attributes = {TINY_EPSILON, {"mask_index_type"}},
     .doc = "`mask_index` counts the ones of each row of `mask`, and is zeros without one. A "
            "negative id counts from the end, as in Gather.",
     .lower = lower_embedding_norm},
    {"Gelu", ACTIVATION, X_TO_Y, .lower = lower_gelu},
    {"BiasGelu", ACTIVATION, A_B_TO_C, .lower = lower_gelu},
    {"FastGelu", ACTIVATION, .inputs = {{"X"}, OPEN("bias")}, .outputs = {"Y"},
     .lower = lower_fast_gelu},
    {"QuickGelu", ACTIVATION, X_TO_Y, .attributes = {{"alpha", FRIT_ATTR_FLOAT, 1.702F}},
     .lower = lower_quick_gelu},
    {"BiasSplitGelu", ACTIVATION, .inputs = {{"X"}, {"bias"}}, .outputs = {"Y"},
     .lower = lower_split_gelu},
    {"BiasAdd", ACTIVATION, .inputs = {{"X"}, {"bias"}, {"skip"}}, .outputs = {"Y"},
     .lower = lower_bias_add},
    {"FusedMatMul", MICROSOFT, .inputs = {{"A"}, {"B"}}, .outputs = {"Y"}, .types = FLOATS,
     .attributes =
         {{"alpha", FRIT_ATTR_FLOAT, 1}, {"transA"}, {"transB"}, {"transBatchA"}, {"transBatchB"}},
     .lower = lower_fused_matmul},
    {"FusedGemm", MICROSOFT, .inputs = {{"A"}, {"B"}, OPEN("C")}, .outputs = {"Y"}, .types = FLOATS,
     .attributes = {{"alpha", FRIT_ATTR_FLOAT, 1},
                    {"beta", FRIT_ATTR_FLOAT, 1},
                    {"transA"},
                    {"transB"},
                    {"activation", FRIT_ATTR_STRING,
                     .choices = {"", "Elu", "HardSigmoid", "LeakyRelu", "Relu", "Selu", "Sigmoid",
                                 "Softplus", "Softsign", "Tanh", "ThresholdedRelu"}},
                    {"activation_alpha", FRIT_ATTR_FLOAT},
                    {"activation_beta", FRIT_ATTR_FLOAT},
                    {"activation_gamma", FRIT_ATTR_FLOAT}},
     .doc = "It takes floats only. A parameter of the activation that is not set has the default "
            "of ONNX's operator of that name.",
     .lower = lower_fused_gemm},
    {0},
};
