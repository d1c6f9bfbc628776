/* Between real numbers and small integers with a scale and a zero point. */
#include "ops/quantize.h"

#include "ops/cast.h"

#include <string.h>

enum {
    MAPS_AFTER_A_PRODUCT = 24,
    QUANTIZED_TYPES = BYTE_TYPES | DTYPE_BIT(FRIT_I16) | DTYPE_BIT(FRIT_U16) |
                      (TINY_DTYPES & ~DTYPE_BIT(FRIT_F8E8M0)),
    LINEAR_SCALE_TYPES = SCALE_TYPES | DTYPE_BIT(FRIT_F8E8M0),
};

buffer *along_axis(buffer *parameter, const buffer *x, int axis) {
    if (!parameter || parameter->shape.rank != 1) return parameter;
    if (axis < 0 || axis >= x->shape.rank || is_number(parameter->shape.at[0], 1))
        return as_scalar(parameter, "a scale or zero point");
    dims ones = collapsed(x->owner, dims_part(x->shape, axis, x->shape.rank), ~0u);
    return reshaped(parameter, dims_with(ones, 0, parameter->shape.at[0]));
}

/* The constant that `tensor` is a view of, if all its elements are the same; or NULL. */
static const buffer *uniform_constant(const buffer *tensor) {
    const buffer *source = tensor;
    while (source->writer && stage_is_map(source->writer)) {
        expr read = stage_result_for(source->writer, source)->value;
        if (read->op != OP_LOAD || !is_true(read->args[0])) break;
        source = loaded_buffer(read);
    }
    if (source->role != BUFFER_CONSTANT || source->dtype != tensor->dtype) return NULL;
    size_t size = (size_t)dtype_size(source->dtype), bytes = buffer_bytes(source)->value.u;
    const char *data = source->data->data;
    return bytes && data && !memcmp(data, data + size, bytes - size) ? source : NULL;
}

/* Layers that differ only in their scales and zero points share a kernel if it loads those. */
expr parameter_at(const stage *s, const buffer *parameter) {
    const buffer *source = uniform_constant(parameter);
    if (!source) return load_at(s, parameter);
    buffer *unknown =
        constant_buffer(s->owner, &(frit_tensor){.dtype = source->dtype}, source->data);
    unknown->elements = NULL;
    return load_scalar(unknown);
}

/* The type that a zero point is added and subtracted in. */
static frit_dtype steps_type(frit_dtype stored) {
    return dtype_is_float(stored) ? FRIT_F32 : FRIT_I32;
}

/* One that makes the values symmetric or unsigned can save a product its correction. */
static expr zero_point_at(const stage *s, const buffer *x, const buffer *zero, frit_dtype dtype) {
    routine *r = s->owner;
    frit_dtype type = steps_type(dtype);
    if (!zero) return constant(r->pool, type, (scalar){0});
    require_broadcasts_to(zero, x);
    if (zero->dtype != dtype)
        fail(r->memory, FRIT_BAD_MODEL, "the zero point is %s, but the quantised values are %s",
             dtype_name(zero->dtype), dtype_name(dtype));
    const buffer *source = uniform_constant(zero);
    if (source) {
        scalar value = scalar_read(dtype, source->data->data, 0);
        if (type == FRIT_F32 ? value.f == 0 : value.i % 128 == 0)
            return constant(r->pool, type, value);
    }
    return cast(parameter_at(s, zero), type);
}

buffer *centered(const buffer *x, const buffer *zero) {
    frit_dtype type = steps_type(x->dtype);
    stage *s = stage_begin(x->owner, x->shape);
    return stage_end(s, type, sub(cast(load_at(s, x), type), zero_point_at(s, x, zero, x->dtype)));
}

buffer *dequantized(const buffer *x, const buffer *scale, const buffer *zero, frit_dtype dtype) {
    require_broadcasts_to(scale, x);
    const buffer *steps = centered(x, zero);
    stage *s = stage_begin(x->owner, x->shape);
    return stage_end(s, dtype, mul(cast(load_at(s, steps), FRIT_F32), parameter_at(s, scale)));
}

/* The interpreter has more digits than f32, which would decide ties otherwise. LLVM drops this. */
static expr in_f32(expr x) { return cast(cast(x, FRIT_F64), FRIT_F32); }

/* Whether a sum of products lies a few maps back, whose order already decides the last bit. */
static bool follows_a_product(const buffer *x, int *maps_left) {
    stage *writer = x->writer;
    if (!writer || --*maps_left < 0) return false;
    if (writer->accumulators.count) return writer->accumulators.at[0].step->op == OP_FMA;
    expr_list loads = stage_loads(writer);
    EACH (read, loads)
        if (follows_a_product(loaded_buffer(*read), maps_left)) return true;
    return false;
}

/* x / scale. After a product it is a multiplication, which folds into the product's bias. */
static buffer *in_steps(const buffer *x, const buffer *scale) {
    const buffer *fixed = uniform_constant(scale);
    double size = fixed ? scalar_read(fixed->dtype, fixed->data->data, 0).f : 0;
    stage *s = stage_begin(x->owner, x->shape);
    expr value = cast(load_at(s, x), FRIT_F32), step = cast(parameter_at(s, scale), FRIT_F32);
    bool multiplies = dtype_is_float(scale->dtype) && size > 0x1p-64 && size < 0x1p64 &&
                      follows_a_product(x, &(int){MAPS_AFTER_A_PRODUCT});
    return stage_end(s, FRIT_F32,
                     multiplies ? mul(value, reciprocal(step))
                                : in_f32(divide(value, in_f32(step))));
}

/* x / scale, with both and the quotient rounded to `precision`. */
static buffer *in_steps_of(const buffer *x, const buffer *scale, frit_dtype precision) {
    stage *s = stage_begin(x->owner, x->shape);
    expr quotient = divide(cast(load_at(s, x), precision), cast(parameter_at(s, scale), precision));
    return stage_end(s, FRIT_F32, cast_for_narrowing(cast(quotient, precision)));
}

static buffer *rounded_steps(const buffer *real, const buffer *zero, frit_dtype dtype,
                             bool saturate) {
    stage *s = stage_begin(real->owner, real->shape);
    expr zero_point = zero_point_at(s, real, zero, dtype), steps = load_at(s, real);
    if (dtype_is_float(dtype)) {
        if (!is_number(zero_point, 0)) steps = in_f32(add(steps, zero_point));
        return stage_end(s, dtype, narrowed(steps, dtype, saturate));
    }
    expr low = cast(sub(integer(zero_point, scalar_lowest(dtype).i), zero_point), FRIT_F32);
    expr high = cast(sub(integer(zero_point, scalar_highest(dtype).i), zero_point), FRIT_F32);
    steps = choose(less(low, steps), steps, low);
    steps = choose(less(steps, high), steps, high);
    /* Floats of this size are one apart, so the sum rounds, and its low bits are the integer. */
    expr whole = bitcast(add(steps, number(steps, 0x1.8p23)), FRIT_I32);
    return stage_end(s, dtype, cast(add(whole, zero_point), dtype_computed(dtype)));
}

buffer *quantized(const buffer *x, const buffer *scale, const buffer *zero, frit_dtype dtype) {
    require_broadcasts_to(scale, x);
    return rounded_steps(in_steps(x, scale), zero, dtype, true);
}

/* An open stage that finds the lowest and the highest over some axes. */
static stage *find_extremes(buffer *const sources[2], axis_set axes, expr out[2]) {
    reduction over = reduction_begin(sources[0]->owner, sources[0]->shape, axes);
    out[0] = stage_fold(over.s, OP_MIN, load(sources[0], over.index));
    out[1] = stage_fold(over.s, OP_MAX, load(sources[1], over.index));
    return over.s;
}

quantization quantized_dynamically(buffer *x) {
    int rank = x->shape.rank;
    buffer *sources[] = {x, x};
    expr ends[2];
    /* Rows come first, so that the kernel that makes them can do that part. An image has its rows
     * on the last axis but one, wherever its channels lie. */
    if (rank > 1) {
        stage *rows =
            find_extremes(sources, axis_range(1, rank) & ~axis_range(rank - 2, rank - 1), ends);
        for (int i = 0; i < 2; i++) sources[i] = stage_result(rows, FRIT_F32, ends[i]);
        stage_close(rows);
    }
    stage *s = find_extremes(sources, axis_range(0, rank), ends);
    expr low = minimum(ends[0], zero_like(ends[0])),
         range = sub(maximum(ends[1], zero_like(low)), low);
    expr scale = choose(is_zero(range), one_like(range), divide(range, number(range, UINT8_MAX)));
    buffer *scales = stage_result(s, FRIT_F32, scale);
    buffer *zeros = stage_end(s, FRIT_U8, cast(round_even(divide(negate(low), scale)), FRIT_U8));
    quantization q = {.scale = reshaped(scales, (dims){0}), .zero = reshaped(zeros, (dims){0})};
    q.values = quantized(x, q.scale, q.zero, FRIT_U8);
    return q;
}

/* The scale or zero point at an input, as the attributes "axis" and "block_size" lay it over x. */
static buffer *parameter_input(const op_call *call, int input) {
    buffer *parameter = call->in[input];
    const buffer *x = call->in[0];
    expr length = size_attribute(call, "block_size", 0);
    bool blocked = !is_number(length, 0);
    if (!parameter) return NULL;
    if (is_number(element_count(call->r, parameter->shape), 1)) return scalar_input(call, input);
    int axis = axis_attribute(call), rank = blocked ? x->shape.rank : 1;
    require_rank(call, input, rank, rank);
    if (!blocked) return along_axis(parameter, x, axis);
    expr blocks = ceil_div(x->shape.at[axis], length);
    require_shape(call, input, dims_with(x->shape, axis, blocks));
    stage *s = stage_begin(call->r, x->shape);
    return stage_end(
        s, parameter->dtype,
        load(parameter, dims_with(s->index, axis, floor_div(s->index.at[axis], length))));
}

static void lower_quantize(op_call *call) {
    frit_dtype dtype = dtype_attribute_or(call, "output_dtype", QUANTIZED_TYPES,
                                          call->in[2] ? call->in[2]->dtype : FRIT_U8);
    frit_dtype precision = dtype_attribute_or(call, "precision", FLOATS, FRIT_F32);
    const buffer *x = call->in[0], *scale = parameter_input(call, 1),
                 *zero = parameter_input(call, 2);
    require_broadcasts_to(scale, x);
    const buffer *steps =
        precision == FRIT_F32 ? in_steps(x, scale) : in_steps_of(x, scale, precision);
    give(call, rounded_steps(steps, zero, dtype, attribute_int(call, "saturate")));
}

static void lower_dequantize(op_call *call) {
    frit_dtype dtype = dtype_attribute_or(call, "output_dtype", SCALE_TYPES, call->in[1]->dtype);
    if (dtype == FRIT_F8E8M0)
        REJECT(call, "a scale of f8e8m0 needs the attribute \"output_dtype\"");
    const buffer *scale = parameter_input(call, 1);
    give(call, dequantized(call->in[0], scale, parameter_input(call, 2), dtype));
}

static void lower_dynamic_quantize(op_call *call) {
    quantization q = quantized_dynamically(call->in[0]);
    give(call, q.values);
    give(call, q.scale);
    give(call, q.zero);
}

#define LAYOUT_ATTRIBUTES {"axis", FRIT_ATTR_INT, 1}, {"block_size"}, {"output_dtype"}
#define QUANTIZES                                                                                  \
    .inputs = {{"x"},                                                                              \
               {"y_scale", LINEAR_SCALE_TYPES | DTYPE_BIT(FRIT_I32)},                              \
               {"y_zero_point", QUANTIZED_TYPES, FRIT_OPTIONAL}},                                  \
    .outputs = {"y"}, .types = SCALE_TYPES | DTYPE_BIT(FRIT_I32),                                  \
    .attributes = {LAYOUT_ATTRIBUTES, {"precision"}, {"saturate", FRIT_ATTR_INT, 1}},              \
    .lower = lower_quantize
#define DEQUANTIZES                                                                                \
    .inputs = {{"x"}, {"x_scale", LINEAR_SCALE_TYPES}, {"x_zero_point", .use = FRIT_OPTIONAL}},    \
    .outputs = {"y"}, .types = QUANTIZED_TYPES | DTYPE_BIT(FRIT_I32),                              \
    .attributes = {LAYOUT_ATTRIBUTES}, .lower = lower_dequantize

const op_def quantize_ops[] = {
    {"QuantizeLinear", .axes = AXES_OF_FIRST, QUANTIZES,
     .doc =
         "Unless `precision` is given, the division is in f32 whatever the scale's type. NaN gives "
         "the lowest value of an integer type."},
    {"DequantizeLinear", .axes = AXES_OF_FIRST, DEQUANTIZES},
    {"DynamicQuantizeLinear", .axes = AXES_OF_FIRST, .inputs = {{"x"}},
     .outputs = {"y", "y_scale", "y_zero_point"}, .types = DTYPE_BIT(FRIT_F32),
     .lower = lower_dynamic_quantize},
    {"QuantizeLinear", .axes = AXES_OF_FIRST, MICROSOFT, QUANTIZES},
    {"DequantizeLinear", .axes = AXES_OF_FIRST, MICROSOFT, DEQUANTIZES},
    {0},
};
