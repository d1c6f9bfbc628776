/* Operators on quantised tensors. Each is a plain operator between dequantising and quantising;
 * factor_quantized_products then finds the integer products in their loops. */

#include "ops/apply.h"
#include "ops/convolution.h"
#include "ops/pooling.h"
#include "ops/quantize.h"

#include <string.h>

/* What ONNX's operator `type` gives for these inputs, with the node's attributes. */
static buffer *plain_result(const op_call *call, const char *type, int count, buffer *inputs[]) {
    return apply_operator(call, type, (buffer_list){inputs, count}, NULL).at[0];
}

static buffer *plain_pair(const op_call *call, const char *type, buffer *a, buffer *b) {
    return plain_result(call, type, 2, (buffer *[]){a, b});
}

/* In these, a scale or zero point with one axis lies along `axis`; -1 if it has to be a scalar. */

static buffer *real_values(quantization q, int axis) {
    buffer *scale = along_axis(q.scale, q.values, axis);
    return dequantized(q.values, scale, along_axis(q.zero, q.values, axis), FRIT_F32);
}

/* From the input `first` and the two after it. */
static buffer *real_input(const op_call *call, int first, int axis) {
    return real_values((quantization){call->in[first], call->in[first + 1], call->in[first + 2]},
                       axis);
}

static buffer *centered_input(const op_call *call, int input, int zero_input, int axis) {
    return centered(call->in[input], along_axis(call->in[zero_input], call->in[input], axis));
}

/* With the scale at input `first`, and the zero point after it. */
static void give_quantized(op_call *call, buffer *y, int first) {
    buffer *scale = along_axis(call->in[first], y, -1),
           *zero = along_axis(call->in[first + 1], y, -1);
    give(call, quantized(y, scale, zero, zero ? zero->dtype : call->dtype));
}

/* ---- Products ---- */

static int row_axis(const buffer *matrix) { return matrix->shape.rank - 2; }
static int column_axis(const buffer *matrix) {
    return matrix->shape.rank > 1 ? matrix->shape.rank - 1 : -1;
}

static void lower_matmul_integer(op_call *call) {
    buffer *a = centered_input(call, 0, 2, row_axis(call->in[0]));
    give(call, plain_pair(call, "MatMul", a, centered_input(call, 1, 3, column_axis(call->in[1]))));
}

static void lower_conv_integer(op_call *call) {
    buffer *x = centered_input(call, 0, 2, -1);
    give(call, convolved(call, x, centered_input(call, 1, 3, 0), FRIT_I32));
}

static void lower_qlinear_matmul(op_call *call) {
    buffer *a = real_input(call, 0, row_axis(call->in[0]));
    give_quantized(call,
                   plain_pair(call, "MatMul", a, real_input(call, 3, column_axis(call->in[3]))), 6);
}

/* An i32 bias has the product's scale. */
static buffer *real_bias(const op_call *call, const buffer *bias, double factor) {
    if (!bias) return NULL;
    stage *s = stage_begin(call->r, broadcast_pair(bias, call->in[4], 0));
    expr scale = mul(parameter_at(s, call->in[1]), parameter_at(s, call->in[4]));
    return stage_end(s, FRIT_F32,
                     mul(cast(load_at(s, bias), FRIT_F32), mul(scale, number(scale, factor))));
}

static void lower_qlinear_conv(op_call *call) {
    buffer *x = real_input(call, 0, -1), *weights = real_input(call, 3, 0);
    give_quantized(
        call,
        plain_result(call, "Conv", 3, (buffer *[]){x, weights, real_bias(call, call->in[8], 1)}),
        6);
}

static void lower_qgemm(op_call *call) {
    buffer *a = real_input(call, 0, -1), *b = real_input(call, 3, !attribute_int(call, "transB"));
    buffer *bias = real_bias(call, call->in[6], attribute_float(call, "alpha"));
    buffer *y = plain_result(call, "Gemm", 3, (buffer *[]){a, b, bias});
    if (call->in[7])
        give_quantized(call, y, 7);
    else
        give(call, y);
}

static void give_real_product(op_call *call, quantization a, quantization b, buffer *bias) {
    buffer *left = real_values(a, row_axis(a.values));
    buffer *y = plain_pair(call, "MatMul", left, real_values(b, column_axis(b.values)));
    give(call, converted(bias ? plain_pair(call, "Add", y, bias) : y, call->dtype));
}

static void lower_dynamic_matmul(op_call *call) {
    buffer **in = call->in;
    give_real_product(call, quantized_dynamically(in[0]), (quantization){in[1], in[2], in[3]},
                      in[4]);
}

static void lower_matmul_to_float(op_call *call) {
    buffer **in = call->in;
    give_real_product(call, (quantization){in[0], in[2], in[4]},
                      (quantization){in[1], in[3], in[5]}, in[6]);
}

/* ---- Others, named for their plain operator ---- */

static const char *plain_type(const op_call *call) { return call->def->name + strlen("QLinear"); }

static void lower_unary(op_call *call) {
    const attribute *last = node_attribute(call->node, "channels_last");
    refuse_if(call, last && last->whole, "channels_last");
    give_quantized(
        call, plain_result(call, plain_type(call), 1, (buffer *[]){real_input(call, 0, -1)}), 3);
}

static void lower_binary(op_call *call) {
    buffer *a = real_input(call, 0, -1);
    give_quantized(call, plain_pair(call, plain_type(call), a, real_input(call, 3, -1)), 6);
}

/* Before opset 13 a softmax is over all the axes from its own on. */
static void lower_softmax(op_call *call) {
    buffer *x = real_input(call, 0, -1);
    dims shape = x->shape;
    int axis = axis_attribute(call);
    if (attribute_int(call, "opset") < 13) {
        dims rows = collapsed(call->r, shape, axis_range(axis, shape.rank));
        x = reshaped(
            x, dims_with(rows, axis, element_count(call->r, dims_part(shape, axis, shape.rank))));
    }
    give_quantized(call, reshaped(plain_result(call, "Softmax", 1, &x), shape), 3);
}

static void lower_concat(op_call *call) {
    buffer **parts = NEW_ARRAY(call->r->memory, buffer *, call->input_count);
    int count = 0;
    for (int i = 2; i < call->input_count; i += 3) {
        if (i + 2 >= call->input_count || !(DTYPE_BIT(call->in[i]->dtype) & BYTE_TYPES) ||
            call->in[i + 1]->dtype != FRIT_F32)
            REJECT(call, "each part has to be an 8-bit tensor, its f32 scale and its zero point");
        parts[count++] = real_input(call, i, -1);
    }
    give_quantized(call, plain_result(call, "Concat", count, parts), 0);
}

// clang-format off
#define SCALE(name) {name "_scale", SCALE_TYPES}
#define ZERO(name) {name "_zero_point", BYTE_TYPES, FRIT_OPTIONAL}
#define MATMUL_TYPES (BYTE_TYPES | FLOAT8S)
#define MATMUL_ZERO(name) {name "_zero_point", MATMUL_TYPES, FRIT_OPTIONAL}
#define QUANTIZED(name) {name}, SCALE(name), ZERO(name)
#define WEIGHTS(name) {name, BYTE_TYPES}, SCALE(name), ZERO(name)
#define SUMMED_BIAS(name) {name, DTYPE_BIT(FRIT_I32), FRIT_OPTIONAL}
#define UNARY MICROSOFT, .inputs = {QUANTIZED("X"), SCALE("Y"), ZERO("Y")}, .outputs = {"Y"}, \
              .types = BYTE_TYPES
#define BINARY MICROSOFT, .inputs = {QUANTIZED("A"), QUANTIZED("B"), SCALE("C"), ZERO("C")}, \
               .outputs = {"C"}, .types = BYTE_TYPES, .lower = lower_binary
// clang-format on

const op_def qlinear_ops[] = {
    {"MatMulInteger", .inputs = {{"A"}, {"B", BYTE_TYPES}, ZERO("a"), ZERO("b")}, .outputs = {"Y"},
     .types = BYTE_TYPES, .lower = lower_matmul_integer},
    {"ConvInteger", .axes = AXES_CHANNELS_FIRST,
     .inputs = {{"x"}, {"w", BYTE_TYPES}, ZERO("x"), ZERO("w")}, .outputs = {"y"},
     .types = BYTE_TYPES, .attributes = {CONVOLUTION_ATTRIBUTES}, .lower = lower_conv_integer},
    {"QLinearMatMul",
     .inputs = {{"a"},
                SCALE("a"),
                MATMUL_ZERO("a"),
                {"b", MATMUL_TYPES},
                SCALE("b"),
                MATMUL_ZERO("b"),
                SCALE("y"),
                MATMUL_ZERO("y")},
     .outputs = {"y"}, .types = MATMUL_TYPES, .lower = lower_qlinear_matmul},
    {"QLinearConv", .axes = AXES_CHANNELS_FIRST,
     .inputs = {QUANTIZED("x"), WEIGHTS("w"), SCALE("y"), ZERO("y"), SUMMED_BIAS("B")},
     .outputs = {"y"}, .types = BYTE_TYPES, .attributes = {CONVOLUTION_ATTRIBUTES},
     .lower = lower_qlinear_conv},
    {"QGemm", MICROSOFT,
     .inputs = {QUANTIZED("A"),
                WEIGHTS("B"),
                SUMMED_BIAS("C"),
                {"y_scale", SCALE_TYPES, FRIT_OPTIONAL},
                ZERO("y")},
     .outputs = {"Y"}, .types = BYTE_TYPES,
     .attributes = {{"alpha", FRIT_ATTR_FLOAT, 1}, {"transA"}, {"transB"}}, .lower = lower_qgemm},
    {"DynamicQuantizeMatMul", MICROSOFT,
     .inputs = {{"A"}, WEIGHTS("B"), {"bias", .use = FRIT_OPTIONAL}}, .outputs = {"Y"},
     .types = DTYPE_BIT(FRIT_F32), .lower = lower_dynamic_matmul},
    {"MatMulIntegerToFloat", MICROSOFT,
     .inputs = {{"A", BYTE_TYPES},
                {"B", BYTE_TYPES},
                {"a_scale"},
                {"b_scale"},
                ZERO("a"),
                ZERO("b"),
                {"bias", .use = FRIT_OPTIONAL}},
     .outputs = {"Y"}, .types = SCALE_TYPES, .lower = lower_matmul_to_float},
    {"QLinearAdd", .axes = AXES_OF_ALL, BINARY},
    {"QLinearMul", .axes = AXES_OF_ALL, BINARY},
    {"QLinearSigmoid", .axes = AXES_OF_FIRST, UNARY, .lower = lower_unary},
    {"QLinearLeakyRelu", .axes = AXES_OF_FIRST, UNARY, .attributes = {{"alpha", FRIT_ATTR_FLOAT}},
     .lower = lower_unary},
    {"QLinearGlobalAveragePool", .axes = AXES_CHANNELS_FIRST, UNARY,
     .attributes = {{"channels_last"}}, .doc = "`channels_last` is refused.", .lower = lower_unary},
    {"QLinearAveragePool", .axes = AXES_CHANNELS_FIRST, UNARY,
     .attributes = {AVERAGE_POOL_ATTRIBUTES, {"channels_last"}},
     .doc = "`channels_last` is refused.", .lower = lower_unary},
    {"QLinearSoftmax", .axes = AXES_OF_FIRST, UNARY,
     .attributes = {{"axis", FRIT_ATTR_INT, -1}, {"opset", .required = true}},
     .lower = lower_softmax},
    {"QLinearConcat", .axes = AXES_OF_ALL, MICROSOFT,
     .inputs = {SCALE("Y"), {"Y_zero_point"}, {"inputs", BYTE_TYPES | SCALE_TYPES, FRIT_VARIADIC}},
     .outputs = {"Y"}, .types = BYTE_TYPES, .attributes = {{"axis", .required = true}},
     .lower = lower_concat},
    {0},
};
