/* Embedding bags and the gradients of lookups. */
#include "ops/segments.h"

enum { MEAN, SUM, MAX };
enum { WEIGHT, INDEX, OFFSETS, SAMPLE_WEIGHTS };

/* Whether the index at `position` is other than the padding index; NULL if there is none. */
static expr is_no_padding(const op_call *call, const buffer *indices, expr position, expr rows) {
    if (!node_attribute(call->node, "padding_idx")) return NULL;
    expr given = size_of(call->r, attribute_int(call, "padding_idx")), row = from_end(given, rows);
    require(call->r, in_range(row, rows),
            "padding_idx is " DETAIL ", out of range for " DETAIL " rows",
            (details){{given, rows}});
    return not_equal(integer_at(indices, position), row);
}

/* Adds the gradient of each row that was looked up to that of its row of the table. */
static void give_table_gradient(op_call *call, buffer *indices, const buffer *members, expr rows) {
    segments by = {rows, NULL, indices, "index"};
    buffer *uses = attribute_int(call, "scale_grad_by_freq") ? segment_sizes(&by) : NULL;
    segment_walk walk = segments_begin(&by, members->shape);
    expr term = load(members, walk.member);
    if (uses)
        term = mul(term, reciprocal(cast(load(uses, dims_part(walk.place, 0, 1)), term->type)));
    buffer *totals =
        segments_end(&walk, OP_ADD, term, is_no_padding(call, indices, walk.member.at[0], rows));
    give(call, converted(totals, call->dtype));
}

static void lower_embedding_grad(op_call *call) {
    buffer *gradients = call->in[0], *indices = call->in[1];
    int rank = indices->shape.rank;
    require_rank(call, 0, rank + 1, rank + 1);
    for (int axis = 0; axis < rank; axis++) matching_size(gradients, axis, indices, axis);
    expr rows = size_input(call, 2);
    indices = flattened(indices);
    dims shape = {2, {indices->shape.at[0], gradients->shape.at[rank]}};
    give_table_gradient(call, indices, reshaped(gradients, shape), rows);
}

/* ---- Bags ---- */

typedef struct bags {
    const op_call *call;
    buffer *table, *indices, *sample_weights; /* the last two along one axis */
    segments runs;
    int64_t mode;
} bags;

/* The offset at `position`, or `length` past the last. */
static expr offset_at(const buffer *offsets, expr position, expr length) {
    expr inside = less(position, offsets->shape.at[0]);
    if (is_false(inside)) return length;
    return choose_guarded(inside, integer_at(offsets, position), length);
}

static segments offset_runs(const op_call *call, const buffer *offsets, expr length) {
    routine *r = call->r;
    expr count = plus(offsets->shape.at[0], attribute_int(call, "include_last_offset") ? -1 : 0);
    count = valid_size(r, count, "the number of bags");
    stage *s = stage_begin(r, (dims){1, {plus(count, 1)}});
    expr i = s->index.at[0], start = offset_at(offsets, i, length);
    expr starts_well = either(less(zero_like(i), i), either(is_zero(start), is_zero(count)));
    expr rises = both(
        invert(is_negative(start)),
        both(less_equal(start, offset_at(offsets, plus(i, 1), length)), less_equal(start, length)));
    start = checked(both(starts_well, rises), clamp(start, zero_like(i), length),
                    "the offset at position " DETAIL " is " DETAIL
                    "; the offsets must rise from 0 to at most " DETAIL,
                    (details){{i, start, length}});
    buffer *starts = stage_end(s, FRIT_I64, cast(start, FRIT_I64));
    starts->kept = true; /* so that all are checked, and only once */
    return (segments){count, starts};
}

static segments row_runs(const buffer *indices) {
    stage *s = stage_begin(indices->owner, (dims){1, {plus(indices->shape.at[0], 1)}});
    expr start = mul(s->index.at[0], indices->shape.at[1]);
    return (segments){indices->shape.at[0], stage_end(s, FRIT_I64, cast(start, FRIT_I64))};
}

/* From the ports that begin at `first`. */
static bags bags_of(const op_call *call, int first) {
    buffer *const *in = call->in + first;
    int rank = in[OFFSETS] ? 1 : 2;
    require_rank(call, first + WEIGHT, 2, 2);
    require_rank(call, first + INDEX, rank, rank);
    if (in[OFFSETS]) require_rank(call, first + OFFSETS, 1, 1);
    bags all = {call, in[WEIGHT], flattened(in[INDEX]), .mode = attribute_int(call, "mode")};
    if (in[SAMPLE_WEIGHTS]) {
        if (all.mode != SUM) REJECT(call, "per_sample_weights needs the mode \"sum\"");
        require_shape(call, first + SAMPLE_WEIGHTS, in[INDEX]->shape);
        all.sample_weights = flattened(in[SAMPLE_WEIGHTS]);
    }
    all.runs = in[OFFSETS] ? offset_runs(call, in[OFFSETS], all.indices->shape.at[0])
                           : row_runs(in[INDEX]);
    return all;
}

static expr counts_in_bag(const bags *all, dims member) {
    return is_no_padding(all->call, all->indices, member.at[0], all->table->shape.at[0]);
}

static expr weighted(const bags *all, dims member, expr value) {
    if (!all->sample_weights) return value;
    return mul(value, load(all->sample_weights, dims_part(member, 0, 1)));
}

static buffer *bag_sizes(const bags *all) {
    if (!node_attribute(all->call->node, "padding_idx")) return segment_sizes(&all->runs);
    segment_walk walk = segments_begin(&all->runs, all->indices->shape);
    return segments_end(&walk, OP_ADD, cast(counts_in_bag(all, walk.member), FRIT_I64), NULL);
}

static buffer *bag_totals(const bags *all) {
    segment_walk walk = segments_begin(&all->runs, all->table->shape);
    expr term = weighted(all, walk.member, load_picked(all->table, all->indices, walk.member));
    return segments_end(&walk, all->mode == MAX ? OP_MAX : OP_ADD, term,
                        counts_in_bag(all, walk.member));
}

static void lower_bag(op_call *call) {
    bags all = bags_of(call, 0);
    buffer *sizes = bag_sizes(&all), *totals = bag_totals(&all);
    if (all.mode == MEAN) totals = per_member(totals, sizes, false);
    if (all.mode == MAX) totals = unless_empty(totals, sizes, size_of(call->r, 0));
    give(call, converted(totals, call->dtype));
}

/* The same bags by the id of each member, which is -1 past the last bag. */
static segments bags_by_id(const bags *all) {
    expr count = all->runs.count, length = all->indices->shape.at[0];
    stage *s = stage_begin(all->call->r, (dims){1, {plus(count, 1)}});
    expr bag = s->index.at[0];
    expr begin = choose(is_zero(bag), bag, integer_at(all->runs.starts, bag));
    expr member = stage_reduce_range(s, begin, offset_at(all->runs.starts, plus(bag, 1), length));
    buffer *ids =
        stage_step_result(s, FRIT_I64, all->indices->shape, (dims){1, {member}},
                          cast(choose(less(bag, count), bag, integer(bag, -1)), FRIT_I64));
    stage_close(s);
    return (segments){count, NULL, ids, "bag", true};
}

/* For each element of the output, the first member that has it. */
static buffer *first_largest(const bags *all) {
    buffer *largest = bag_totals(all);
    segment_walk walk = segments_begin(&all->runs, all->table->shape);
    expr x = load_picked(all->table, all->indices, walk.member);
    expr wins = either(equal(x, load(largest, walk.place)), is_nan(x));
    expr counts = counts_in_bag(all, walk.member);
    return segments_end(&walk, OP_MIN, cast(walk.member.at[0], FRIT_I64),
                        counts ? both(counts, wins) : wins);
}

static buffer *sample_weight_gradient(const bags *all, const segments *by) {
    stage *s = stage_begin(all->call->r, all->indices->shape);
    dims member = {2, {s->index.at[0], stage_reduce(s, all->table->shape.at[1])}};
    expr total = stage_dot(s, load_for_member(by, all->call->in[0], member),
                           load_picked(all->table, all->indices, member));
    expr counts = counts_in_bag(all, member);
    return stage_end(s, all->call->dtype, counts ? choose(counts, total, zero_like(total)) : total);
}

static void lower_bag_grad(op_call *call) {
    bags all = bags_of(call, 1);
    buffer *gradients = call->in[0];
    dims output = dims_with(all.table->shape, 0, all.runs.count);
    require_shape(call, 0, output);
    segments by = bags_by_id(&all);
    if (all.mode == MEAN) gradients = per_member(gradients, bag_sizes(&all), false);
    buffer *winners = all.mode == MAX ? first_largest(&all) : NULL;
    stage *s = stage_begin(call->r, dims_with(output, 0, all.indices->shape.at[0]));
    expr slope = weighted(&all, s->index, load_for_member(&by, gradients, s->index));
    if (winners)
        slope =
            choose(equal(load_for_member(&by, winners, s->index), cast(s->index.at[0], FRIT_I64)),
                   slope, zero_like(slope));
    give_table_gradient(call, all.indices, stage_end(s, slope->type, slope),
                        all.table->shape.at[0]);
    if (all.mode == SUM)
        give(call, reshaped(sample_weight_gradient(&all, &by), call->in[1 + INDEX]->shape));
}

#define OURS .domain = "frit", .types = FLOATS
#define BAG_INPUTS                                                                                 \
    {"weight"}, {"indices", INDICES}, {"offsets", INDICES, FRIT_OPTIONAL}, {                       \
        "per_sample_weights", .use = FRIT_OPTIONAL                                                 \
    }
#define BAG_ATTRIBUTES                                                                             \
    {"mode", FRIT_ATTR_STRING, .choices = {"mean", "sum", "max"}}, {"padding_idx"},                \
        {"include_last_offset"}
#define FREQUENCY_DOC                                                                              \
    " With `scale_grad_by_freq`, each row is divided by the number of its index's uses."

const op_def embedding_ops[] = {
    {"EmbeddingBag", OURS, .inputs = {BAG_INPUTS}, .outputs = {"output"},
     .attributes = {BAG_ATTRIBUTES}, .lower = lower_bag,
     .doc =
         "PyTorch's `embedding_bag`: row `b` is the mean, sum or largest of the rows of "
         "`weight` that bag `b` lists. A bag begins at its offset in `indices` and ends at the "
         "next; with `include_last_offset`, the last offset only ends a bag. Without `offsets`, "
         "each row of a matrix `indices` is a bag. Indices equal to `padding_idx`, if it is set, "
         "are left out, and an empty bag gives 0. `per_sample_weights` scales the rows of a sum. "
         "NaN wins in `max`."},
    {"EmbeddingBagGrad", OURS, .inputs = {{"gradients"}, BAG_INPUTS},
     .outputs = {"weight_backprops", "per_sample_weights_backprops"},
     .attributes = {BAG_ATTRIBUTES, {"scale_grad_by_freq"}}, .lower = lower_bag_grad,
     .doc = "The dense gradient of EmbeddingBag by `weight` and, in the mode `sum` alone, by "
            "`per_sample_weights`. In the mode `max`, the first of equal elements gets "
            "it." FREQUENCY_DOC},
    {"EmbeddingGrad", OURS,
     .inputs = {{"gradients"}, {"indices", INDICES}, {"num_weights", INDICES}},
     .outputs = {"backprops"}, .attributes = {{"padding_idx"}, {"scale_grad_by_freq"}},
     .lower = lower_embedding_grad,
     .doc = "The dense gradient of PyTorch's `embedding`: of `num_weights` rows, row `i` is the "
            "sum of the rows of `gradients` whose index is `i`. The row `padding_idx`, if it is "
            "set, is 0; a negative one counts from the end." FREQUENCY_DOC},
    {0},
};
