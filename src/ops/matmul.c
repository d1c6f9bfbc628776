/* Matrix products. */
#include "loop/alternatives.h"
#include "ops/apply.h"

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

/* ---- GroupedMatMul ---- */

enum { ROWS, WEIGHTS, GROUPS, BIAS };

typedef struct routing {
    const op_call *call;
    operand weights;
    buffer *groups; /* for each selection, checked */
    buffer *turns;  /* for each selection, how many earlier ones have its group */
    expr capacity;  /* the most selections that a group has */
} routing;

static expr load_place(const buffer *places, dims index) {
    return load_integer(places, dims_part(index, 0, 2));
}

/* For each selection its group, checked once and not for each of its products. */
static buffer *valid_groups(const buffer *indices, expr count) {
    stage *s = stage_begin(indices->owner, indices->shape);
    expr chosen = load_integer(indices, s->index);
    chosen = checked(in_range(chosen, count), chosen,
                     "the group index at position " DETAIL " is " DETAIL
                     ", out of range for " DETAIL " groups",
                     (details){{flatten_index(indices->owner, s->shape, s->index), chosen, count}});
    return stage_end(s, FRIT_I64, cast(chosen, FRIT_I64));
}

static buffer *turns_in_groups(const op_call *call, buffer *groups, expr count) {
    routine *r = call->r;
    buffer *flat = flattened(groups);
    stage *s = stage_begin(r, (dims){2, {flat->shape.at[0], count}});
    expr hit = equal(load(flat, dims_part(s->index, 0, 1)), cast(s->index.at[1], FRIT_I64));
    buffer *hits = stage_end(s, FRIT_I64, cast(hit, FRIT_I64));
    buffer *so_far =
        APPLY(call, "CumSum", hits, buffer_of(r, FRIT_I64, (dims){0}, (expr[]){size_of(r, 0)}));
    s = stage_begin(r, groups->shape);
    dims place = {2, {flatten_index(r, s->shape, s->index), load_place(groups, s->index)}};
    return stage_end(s, FRIT_I64, plus(load(so_far, place), -1));
}

/* The rows of each group, [groups, capacity, depth]. Row 0 fills what a group leaves empty. */
static buffer *rows_by_group(const routing *self) {
    const op_call *call = self->call;
    routine *r = call->r;
    dims slots = {2, {self->weights.tensor->shape.at[0], self->capacity}};
    buffer *zeros = filled(r, FRIT_I64, slots, size_of(r, 0));
    stage *s = stage_begin(r, (dims){0});
    buffer *sources = stage_scatter_target(s, zeros);
    dims selection = {2, {stage_reduce(s, self->groups->shape.at[0])}};
    selection.at[1] = stage_reduce(s, self->groups->shape.at[1]);
    stage_scatter(
        s, sources,
        (dims){2, {load_place(self->groups, selection), load_place(self->turns, selection)}},
        cast(selection.at[0], FRIT_I64));
    stage_close(s);
    const buffer *rows = call->in[ROWS];
    s = stage_begin(r, dims_join(r, slots, dims_part(rows->shape, 1, 2)));
    return stage_end(s, rows->dtype,
                     load(rows, (dims){2, {load_place(sources, s->index), s->index.at[2]}}));
}

/* If `batched`, a product for each group; else each selection reads its group's weights. */
static buffer_list routed_products(void *context, int batched) {
    const routing *self = context;
    const op_call *call = self->call;
    const buffer *rows = call->in[ROWS], *bias = call->in[BIAS], *weights = self->weights.tensor;
    const buffer *products = batched ? multiplied(operand_of(rows_by_group(self), true),
                                                  self->weights, dtype_computed(call->dtype))
                                     : NULL;
    stage *s = stage_begin(call->r, dims_join(call->r, self->groups->shape,
                                              (dims){1, {weights->shape.at[self->weights.kept]}}));
    expr chosen = load_place(self->groups, s->index), column = s->index.at[2], total;
    if (batched) {
        total = load(products, (dims){3, {chosen, load_place(self->turns, s->index), column}});
    } else {
        expr k = stage_reduce(s, weights->shape.at[self->weights.summed]);
        dims place = dims_with((dims){3, {chosen, k, k}}, self->weights.kept, column);
        total = stage_dot(s, load(rows, (dims){2, {s->index.at[0], k}}), load(weights, place));
    }
    if (bias) total = add(total, load(bias, (dims){2, {chosen, column}}));
    buffer_list outputs = {0};
    PUSH(call->r->memory, outputs, stage_end(s, call->dtype, total));
    return outputs;
}

/* Reading a group's weights takes about as long as multiplying them by this many rows. */
enum { ROWS_A_READ = 8 };

static expr batching_pays(expr groups, expr capacity, expr selections) {
    return less(mul(groups, plus(capacity, ROWS_A_READ)), times(selections, ROWS_A_READ));
}

static void lower_grouped_matmul(op_call *call) {
    routine *r = call->r;
    buffer **in = call->in;
    require_rank(call, ROWS, 2, 2);
    require_rank(call, WEIGHTS, 3, 3);
    require_rank(call, GROUPS, 2, 2);
    operand weights = operand_of(in[WEIGHTS], attribute_int(call, "transB"));
    matching_size(in[ROWS], 0, in[GROUPS], 0);
    matching_size(in[ROWS], 1, in[WEIGHTS], weights.summed);
    if (in[BIAS]) {
        require_rank(call, BIAS, 2, 2);
        matching_size(in[BIAS], 0, in[WEIGHTS], 0);
        matching_size(in[BIAS], 1, in[WEIGHTS], weights.kept);
    }
    expr count = in[WEIGHTS]->shape.at[0], selections = element_count(r, in[GROUPS]->shape);
    routing self = {call, weights, valid_groups(in[GROUPS], count)};
    if (is_false(batching_pays(count, size_of(r, 1), selections))) {
        call->out = routed_products(&self, false);
        return;
    }
    self.turns = turns_in_groups(call, self.groups, count);
    expr last_turn = scalar_size(folded(self.turns, axis_range(0, 2), OP_MAX));
    self.capacity = plus(clamp(last_turn, size_of(r, -1), selections), 1);
    expr pays = batching_pays(count, self.capacity, selections);
    call->out = build_alternatives(
        r, (alternatives){2, (expr[]){invert(pays), pays}, routed_products, &self});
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
     .doc = "A group index out of range is an error that gives its position. Where many rows share "
            "the groups evenly enough, they are sorted into one product for each group, which "
            "reads a packed copy of the weights.",
     .lower = lower_grouped_matmul},
    {0},
};
