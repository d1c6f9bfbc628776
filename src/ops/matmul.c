/* Matrix products. */
#include "ops/common.h"

/* A vector, or a batch of matrices. */
typedef struct operand {
    const buffer *tensor;
    int summed, kept; /* axes; a vector keeps none, which is -1 */
} operand;

static operand operand_of(const buffer *tensor, bool sums_last) {
    int last = tensor->shape.rank - 1;
    return sums_last || !last ? (operand){tensor, last, last - 1}
                              : (operand){tensor, last - 1, last};
}

/* `result_axis` is where the result has the operand's kept axis. */
static expr load_operand(operand side, const stage *s, dims batch, int result_axis, expr k) {
    if (side.kept < 0) return load(side.tensor, (dims){1, {k}});
    dims shape = side.tensor->shape;
    dims index = broadcast_index(dims_part(shape, 0, shape.rank - 2), batch, s->index);
    index.rank = shape.rank;
    index.at[side.summed] = k;
    index.at[side.kept] = s->index.at[result_axis];
    return load(side.tensor, index);
}

static buffer *multiplied(operand a, operand b, frit_dtype dtype) {
    expr depth = matching_size(a.tensor, a.summed, b.tensor, b.summed);
    dims batch = broadcast_pair(a.tensor, b.tensor, 2), shape = batch;
    if (a.kept >= 0) shape.at[shape.rank++] = a.tensor->shape.at[a.kept];
    if (b.kept >= 0) shape.at[shape.rank++] = b.tensor->shape.at[b.kept];
    stage *s = stage_begin(a.tensor->owner, shape);
    expr k = stage_reduce(s, depth);
    expr left = load_operand(a, s, batch, batch.rank, k);
    expr right = load_operand(b, s, batch, shape.rank - 1, k);
    return stage_end(s, dtype, stage_dot(s, left, right));
}

static void lower_matmul(op_call *call) {
    require_rank(call, 0, 1, FRIT_MAX_RANK);
    require_rank(call, 1, 1, FRIT_MAX_RANK);
    give(call,
         multiplied(operand_of(call->in[0], true), operand_of(call->in[1], false), call->dtype));
}

static expr weighted(expr x, double factor, bool in_floats) {
    if (in_floats) x = as_float(x);
    return factor == 1 ? x : mul(x, number(x, factor));
}

static void lower_gemm(op_call *call) {
    require_rank(call, 0, 1, FRIT_MAX_RANK);
    require_rank(call, 1, 2, 2);
    operand a = operand_of(call->in[0], !attribute_int(call, "transA"));
    operand b = operand_of(call->in[1], attribute_int(call, "transB"));
    buffer *product = multiplied(a, b, dtype_computed(call->dtype)), *c = call->in[2];

    double alpha = attribute_float(call, "alpha"), beta = attribute_float(call, "beta");
    /* As in BLAS, a beta of zero keeps NaN in C out of the result. */
    if (beta == 0) c = NULL;
    if (c) require_broadcasts_to(c, product);
    bool in_floats = alpha != 1 || (c && beta != 1);
    stage *s = stage_begin(call->r, product->shape);
    expr value = weighted(load_at(s, product), alpha, in_floats);
    if (c) value = add(value, weighted(load_at(s, c), beta, in_floats));
    give(call, stage_end(s, call->dtype, cast(value, product->dtype)));
}

const op_def matmul_ops[] = {
    {"MatMul", .inputs = {{"A"}, {"B"}}, .outputs = {"Y"}, .types = WIDE_NUMBERS,
     .lower = lower_matmul},
    {"Gemm", .inputs = {{"A"}, {"B"}, {"C", .use = FRIT_OPTIONAL}}, .outputs = {"Y"},
     .types = WIDE_NUMBERS,
     .attributes =
         {{"alpha", FRIT_ATTR_FLOAT, 1}, {"beta", FRIT_ATTR_FLOAT, 1}, {"transA"}, {"transB"}},
     .lower = lower_gemm},
    {0},
};
