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

/* For each selection its group, checked once and not for each of its products. */
static buffer *valid_groups(const buffer *indices, expr count) {
    stage *s = stage_begin(indices->owner, indices->shape);
    expr chosen = cast(load(indices, s->index), DTYPE_INDEX);
    chosen = checked(in_range(chosen, count), chosen,
                     "the group index at position " DETAIL " is " DETAIL
                     ", out of range for " DETAIL " groups",
                     (details){{flatten_index(indices->owner, s->shape, s->index), chosen, count}});
    return stage_end(s, FRIT_I64, cast(chosen, FRIT_I64));
}

static void lower_grouped_matmul(op_call *call) {
    enum { ROWS, WEIGHTS, GROUPS, BIAS };
    buffer **in = call->in;
    require_rank(call, ROWS, 2, 2);
    require_rank(call, WEIGHTS, 3, 3);
    require_rank(call, GROUPS, 2, 2);
    operand weights = operand_of(in[WEIGHTS], attribute_int(call, "transB"));
    expr rows = matching_size(in[ROWS], 0, in[GROUPS], 0);
    expr depth = matching_size(in[ROWS], 1, in[WEIGHTS], weights.summed);
    if (in[BIAS]) {
        require_rank(call, BIAS, 2, 2);
        matching_size(in[BIAS], 0, in[WEIGHTS], 0);
        matching_size(in[BIAS], 1, in[WEIGHTS], weights.kept);
    }
    const buffer *groups = valid_groups(in[GROUPS], in[WEIGHTS]->shape.at[0]);
    stage *s = stage_begin(
        call->r, (dims){3, {rows, groups->shape.at[1], in[WEIGHTS]->shape.at[weights.kept]}});
    expr chosen = cast(load(groups, dims_part(s->index, 0, 2)), DTYPE_INDEX);
    expr column = s->index.at[2], k = stage_reduce(s, depth);
    dims place = dims_with((dims){3, {chosen, k, k}}, weights.kept, column);
    expr total =
        stage_dot(s, load(in[ROWS], (dims){2, {s->index.at[0], k}}), load(in[WEIGHTS], place));
    if (in[BIAS]) total = add(total, load(in[BIAS], (dims){2, {chosen, column}}));
    give(call, stage_end(s, call->dtype, total));
}

const op_def matmul_ops[] = {
    {"MatMul", .inputs = {{"A"}, {"B"}}, .outputs = {"Y"}, .types = WIDE_NUMBERS,
     .lower = lower_matmul},
    {"Gemm", .inputs = {{"A"}, {"B"}, {"C", .use = FRIT_OPTIONAL}}, .outputs = {"Y"},
     .types = WIDE_NUMBERS,
     .attributes =
         {{"alpha", FRIT_ATTR_FLOAT, 1}, {"beta", FRIT_ATTR_FLOAT, 1}, {"transA"}, {"transB"}},
     .lower = lower_gemm},
    {"GroupedMatMul", .since = 29,
     .inputs = {{"input"}, {"weights"}, {"group_indices", INDICES}, {"bias", .use = FRIT_OPTIONAL}},
     .outputs = {"output"}, .types = FLOATS, .attributes = {{"transB"}},
     .doc = "A group index out of range is an error that gives its position.",
     .lower = lower_grouped_matmul},
    {0},
};
