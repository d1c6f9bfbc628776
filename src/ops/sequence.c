/* Sequences. */
#include "ops/container.h"

static buffer *sequence_of(routine *r, frit_dtype dtype, buffer *const items[], int count) {
    return container_of(r, (envelope){dtype, .sequence = true}, items, count);
}

static void lower_empty(op_call *call) {
    give(call, sequence_of(call->r, dtype_attribute(call, "dtype", ALL_DTYPES), NULL, 0));
}

static void lower_construct(op_call *call) {
    give(call, sequence_of(call->r, call->dtype, call->in, call->input_count));
}

static void lower_length(op_call *call) {
    give(call, filled(call->r, FRIT_I64, (dims){0}, item_count(call->in[0])));
}

/* An open port stands for the last. With `past_end`, that is the place after the last tensor. */
static expr position_input(const op_call *call, int input, bool past_end) {
    expr count = item_count(call->in[0]), places = plus(count, past_end);
    expr given = call->in[input] ? scalar_size(scalar_input(call, input)) : plus(places, -1);
    expr position = from_end(given, count);
    require(call->r, in_range(position, places),
            "position " DETAIL " is out of range for a sequence of " DETAIL,
            (details){{given, count}});
    return !call->in[input] && past_end ? count : clamp(position, zero_like(count), count);
}

static void lower_at(op_call *call) {
    give(call, item_at(call->in[0], position_input(call, 1, false)));
}

static void lower_insert(op_call *call) {
    give(call, spliced(call->in[0], position_input(call, 2, true), call->in[1]));
}

static void lower_erase(op_call *call) {
    give(call, spliced(call->in[0], position_input(call, 1, false), NULL));
}

/* ---- Splitting and joining ---- */

/* Each such part is a view with sizes of its own, which is fastest to run and slow to compile. */
enum { MOST_SLICED_PARTS = 16 };

/* The counts of elements before and after an axis. */
typedef struct surroundings {
    expr outer, inner;
} surroundings;

static surroundings around(const routine *r, dims shape, int axis) {
    return (surroundings){element_count(r, dims_part(shape, 0, axis)),
                          element_count(r, dims_part(shape, axis + 1, shape.rank))};
}

static expr cell_of(const buffer *table, expr row, int column) {
    return load_integer(table, (dims){2, {row, size_of(table->owner, column)}});
}

/* The stage's first index is the row. */
static stage *begin_table(routine *r, expr count) {
    return stage_begin(r, (dims){2, {plus(count, 1), size_of(r, TABLE_WIDTH)}});
}

static buffer *end_table(stage *s, expr start, dims shape) {
    routine *r = s->owner;
    expr column = s->index.at[1];
    expr cell = choose(equal(column, size_of(r, TABLE_START)), start, size_of(r, shape.rank));
    for (int d = 0; d < shape.rank; d++)
        cell = choose(equal(column, size_of(r, TABLE_SIZES + d)), shape.at[d], cell);
    return stage_end(s, FRIT_I64, cast(cell, FRIT_I64));
}

/* For each of `places` along an axis, with `slice` elements each: the tensor that it lies in. */
static buffer *owners_of_places(const buffer *table, expr count, expr places, expr slice) {
    stage *s = stage_begin(table->owner, (dims){1, {places}});
    expr later = plus(stage_reduce(s, maximum(plus(count, -1), zero_like(count))), 1);
    expr has_begun = less_equal(cell_of(table, later, TABLE_START), mul(s->index.at[0], slice));
    return stage_end(s, FRIT_I64, stage_sum(s, cast(has_begun, FRIT_I64)));
}

/* Where in `x` is element `within` of the part that has `length` places of the axis from `begin`
 * on. */
static expr place_of_part(const buffer *x, int axis, expr begin, expr length, expr within) {
    expr inner = around(x->owner, x->shape, axis).inner, run = at_least_one(mul(length, inner));
    return add(mul(add(mul(divide(within, run), x->shape.at[axis]), begin), inner),
               mod(within, run));
}

/* The sum of the lengths before each, and then that of all. They are checked to fill `size`. */
static buffer *part_beginnings(const buffer *lengths, expr size) {
    routine *r = lengths->owner;
    expr count = lengths->shape.at[0], limit = cast(size, FRIT_I64);
    stage *s = stage_begin(r, (dims){0});
    dims step = {1, {stage_reduce(s, plus(count, 1))}};
    expr is_part = less(step.at[0], count);
    expr length = cast(load_guarded(lengths, step, is_part), FRIT_I64);
    accumulator *sum = stage_accumulators(s, 1, (expr[]){zero_like(length)});
    expr fits = both(less_equal(zero_like(length), length), less_equal(length, limit));
    length =
        checked(fits, length, "the size of a part is " DETAIL ", but the axis has size " DETAIL,
                (details){{cast(length, DTYPE_INDEX), size}});
    sum->step = add(sum->value, length);
    expr total = checked(either(is_part, equal(sum->value, limit)), sum->value,
                         "the parts add up to " DETAIL ", but the axis has size " DETAIL,
                         (details){{cast(sum->value, DTYPE_INDEX), size}});
    buffer *beginnings = stage_step_result(s, FRIT_I64, (dims){1, {plus(count, 1)}}, step, total);
    stage_close(s);
    return beginnings;
}

/* The same few stages for any number of parts, whose sizes only the run then knows. */
static buffer *split_by_long_list(buffer *x, int axis, const buffer *lengths) {
    routine *r = x->owner;
    surroundings sizes = around(r, x->shape, axis);
    expr count = lengths->shape.at[0], slice = mul(sizes.outer, sizes.inner);
    const buffer *beginnings = part_beginnings(lengths, x->shape.at[axis]);

    stage *s = begin_table(r, count);
    expr part = s->index.at[0], begin = load_integer(beginnings, (dims){1, {part}});
    expr end = load_integer(beginnings, (dims){1, {minimum(plus(part, 1), count)}});
    buffer *table = end_table(s, mul(begin, slice), dims_with(x->shape, axis, sub(end, begin)));
    const buffer *owners = owners_of_places(table, count, x->shape.at[axis], slice);

    s = stage_begin(r, (dims){1, {element_count(r, x->shape)}});
    part = load_integer(owners, (dims){1, {divide(s->index.at[0], at_least_one(slice))}});
    begin = load_integer(beginnings, (dims){1, {part}});
    expr source = place_of_part(x, axis, begin, cell_of(table, part, TABLE_SIZES + axis),
                                sub(s->index.at[0], mul(begin, slice)));
    /* A GPU's kernel goes on after a failed check. */
    source = clamp(source, zero_like(source), plus(s->shape.at[0], -1));
    expr element = load(x, unflatten_index(r, x->shape, source));
    envelope items = {.sequence = true};
    PUSH(r->memory, items.shapes, dims_with(x->shape, axis, NULL));
    return container_over(stage_end(s, x->dtype, element), table, items);
}

static buffer *split_by_list(const op_call *call, int axis) {
    routine *r = call->r;
    buffer *x = call->in[0];
    require_rank(call, 1, 1, 1);
    if (call->in[1]->shape.at[0]->high > MOST_SLICED_PARTS)
        return split_by_long_list(x, axis, call->in[1]);
    expr_list lengths = parts_input(call, 1, x->shape.at[axis]);
    buffer_list parts = {0};
    expr begin = size_of(r, 0);
    EACH (length, lengths) {
        PUSH(r->memory, parts, sliced(x, axis, begin, *length));
        begin = add(begin, *length);
    }
    return sequence_of(r, x->dtype, parts.at, parts.count);
}

/* Parts of `chunk` along the axis, and perhaps a shorter last one. */
static buffer *split_evenly(buffer *x, int axis, expr chunk, bool keeps_axis) {
    routine *r = x->owner;
    expr size = x->shape.at[axis], count = divide(add(size, plus(chunk, -1)), chunk);
    surroundings sizes = around(r, x->shape, axis);
    expr total = element_count(r, x->shape), whole = mul(chunk, mul(sizes.outer, sizes.inner));
    bool alike = is_number(chunk, 1) || is_number(mod(size, chunk), 0);

    stage *s = stage_begin(r, (dims){1, {total}});
    expr part = divide(s->index.at[0], at_least_one(whole)), begin = mul(part, chunk);
    expr source = place_of_part(x, axis, begin, alike ? chunk : minimum(chunk, sub(size, begin)),
                                mod(s->index.at[0], at_least_one(whole)));
    buffer *row = stage_end(s, x->dtype, load(x, unflatten_index(r, x->shape, source)));

    s = begin_table(r, count);
    part = s->index.at[0];
    dims shape = keeps_axis ? dims_with(x->shape, axis, minimum(chunk, sub(size, mul(part, chunk))))
                            : dims_without(x->shape, 1u << axis);
    buffer *table = end_table(s, minimum(mul(part, whole), total), shape);

    envelope items = {.sequence = true};
    PUSH(r->memory, items.shapes,
         keeps_axis ? dims_with(shape, axis, alike ? chunk : NULL) : shape);
    return container_over(row, table, items);
}

static void lower_split(op_call *call) {
    routine *r = call->r;
    int axis = axis_attribute(call);
    if (call->in[1] && call->in[1]->shape.rank) {
        give(call, split_by_list(call, axis));
        return;
    }
    expr chunk = call->in[1] ? scalar_size(call->in[1]) : size_of(r, 1);
    require(r, less(zero_like(chunk), chunk), "\"split\" is " DETAIL "; it must be positive",
            (details){{chunk}});
    give(call,
         split_evenly(call->in[0], axis, clamp(chunk, one_like(chunk), size_of(r, MAX_EXTENT)),
                      call->in[1] || attribute_int(call, "keepdims")));
}

/* The shape that the tensors have in common, with the sum of their sizes at `axis`, unless that is
 * -1. */
static dims common_shape(const buffer *held, int axis) {
    routine *r = held->owner;
    if (item_shapes(held).count > 1)
        fail(r->memory, FRIT_UNSUPPORTED, "the ranks of its tensors may differ");
    dims shape = item_shapes(held).at[0];
    expr count = item_count(held);
    require(r, invert(is_zero(count)), "the sequence is empty", (details){0});
    for (int d = 0; d < shape.rank; d++) {
        if (shape.at[d] && d == axis) shape.at[d] = mul(shape.at[d], count);
        if (shape.at[d]) continue;
        stage *s = stage_begin(r, (dims){0});
        expr row = stage_reduce(s, count),
             size = cell_of(held->contents->table, row, TABLE_SIZES + d),
             first = cell_of(held->contents->table, size_of(r, 0), TABLE_SIZES + d);
        if (d != axis)
            size = checked(equal(size, first), size,
                           "tensor " DETAIL " has a size of " DETAIL " where the first has " DETAIL,
                           (details){{row, size, first}});
        expr found = scalar_size(stage_end(
            s, FRIT_I64, stage_fold(s, d == axis ? OP_ADD : OP_MAX, cast(size, FRIT_I64))));
        shape.at[d] = clamp(found, size_of(r, 0), size_of(r, MAX_EXTENT));
    }
    return shape;
}

static buffer *stacked(buffer *held, int axis) {
    routine *r = held->owner;
    dims item = common_shape(held, -1);
    stage *s = stage_begin(r, dims_inserted(r, item, axis, item_count(held)));
    expr place = add(mul(s->index.at[axis], element_count(r, item)),
                     flatten_index(r, item, dims_without(s->index, 1u << axis)));
    return stage_end(s, held->dtype, load(held, (dims){1, {place}}));
}

static buffer *joined(buffer *held, int axis) {
    routine *r = held->owner;
    dims shape = common_shape(held, axis);
    surroundings sizes = around(r, shape, axis);
    if (is_number(sizes.outer, 1)) return buffer_with_shape(held, shape);
    expr count = item_count(held), slice = mul(sizes.outer, sizes.inner);

    const buffer *owners = owners_of_places(held->contents->table, count, shape.at[axis], slice);
    stage *s = stage_begin(r, owners->shape);
    expr owner = load_integer(owners, s->index),
         start = cell_of(held->contents->table, owner, TABLE_START);
    expr within = mul(sub(s->index.at[0], divide(start, at_least_one(slice))), sizes.inner);
    buffer *starts = stage_result(s, FRIT_I64, cast(add(start, within), FRIT_I64));
    buffer *strides =
        stage_end(s, FRIT_I64,
                  cast(mul(cell_of(held->contents->table, owner, TABLE_SIZES + axis), sizes.inner),
                       FRIT_I64));

    s = stage_begin(r, (dims){3, {sizes.outer, shape.at[axis], sizes.inner}});
    dims along = dims_part(s->index, 1, 2);
    expr place =
        add(load_integer(starts, along), mul(s->index.at[0], load_integer(strides, along)));
    return reshaped(stage_end(s, held->dtype, load(held, (dims){1, {add(place, s->index.at[2])}})),
                    shape);
}

static void lower_concat(op_call *call) {
    bool stacks = attribute_int(call, "new_axis");
    int axis =
        valid_axis(call, attribute_int(call, "axis"), item_shapes(call->in[0]).at[0].rank + stacks);
    give(call, (stacks ? stacked : joined)(call->in[0], axis));
}

/* ---- SequenceMap ---- */

static void lower_map(op_call *call) {
    routine *r = call->r;
    if (call->variables.count) fail(r->memory, FRIT_UNSUPPORTED, "its body updates a variable");
    expr count = item_count(call->in[0]), turn = varying_size(r);
    for (int i = 1; i < call->input_count; i++)
        if (call->in[i]->contents)
            require(r, equal(item_count(call->in[i]), count),
                    "its sequences have " DETAIL " and " DETAIL " tensors",
                    (details){{count, item_count(call->in[i])}});
    block *body = block_new(r), *outer = block_enter(r, body);
    body->turn = turn;
    buffer_list items = {0};
    for (int i = 0; i < call->input_count; i++)
        PUSH(r->memory, items, call->in[i]->contents ? item_at(call->in[i], turn) : call->in[i]);
    buffer_list results = lower_subgraph(call, "body", items);
    transfer *moves = NEW_ARRAY(r->memory, transfer, results.count);
    for (int i = 0; i < results.count; i++) {
        if (results.at[i]->ranks) leave_undecided(r, "the rank of an output of its body");
        if (results.at[i]->contents) REJECT(call, "an output of its body is no tensor");
        envelope all = {.sequence = true};
        envelope_cover_item(&all, results.at[i], true);
        buffer *gathered = envelope_carrier(r, &all);
        moves[i] = (transfer){spliced(gathered, item_count(gathered), results.at[i]), gathered};
        give(call, gathered);
    }
    hand_over(r, results.count, moves, 1, &(size_update){turn, plus(turn, 1)});
    block_enter(r, outer);
    for (int i = 0; i < results.count; i++)
        moves[i].from = sequence_of(r, results.at[i]->dtype, NULL, 0);
    hand_over(r, results.count, moves, 1, &(size_update){turn, size_of(r, 0)});
    repeat(r, less(turn, count), body);
}

#define SEQUENCE {"input_sequence", .kinds = ONLY_SEQUENCES}
#define TO_SEQUENCE .outputs = {"output_sequence"}, .types = ALL_DTYPES, .makes_containers = true

const op_def sequence_ops[] = {
    {"SequenceEmpty", TO_SEQUENCE, .attributes = {{"dtype", FRIT_ATTR_INT, FRIT_F32}},
     .lower = lower_empty},
    {"SequenceConstruct", .inputs = {{"inputs", .use = FRIT_VARIADIC}}, TO_SEQUENCE,
     .lower = lower_construct},
    {"SequenceLength", .inputs = {SEQUENCE}, .outputs = {"length"}, .types = ALL_DTYPES,
     .lower = lower_length},
    {"SequenceAt", .inputs = {SEQUENCE, {"position", INDICES}}, .outputs = {"tensor"},
     .types = ALL_DTYPES, .lower = lower_at},
    {"SequenceInsert", .inputs = {SEQUENCE, {"tensor"}, {"position", INDICES, FRIT_OPTIONAL}},
     TO_SEQUENCE,
     .doc = "It copies the sequence, so a loop that appends takes quadratic time; a scan output "
            "does not.",
     .lower = lower_insert},
    {"SequenceErase", .inputs = {SEQUENCE, {"position", INDICES, FRIT_OPTIONAL}}, TO_SEQUENCE,
     .lower = lower_erase},
    {"SplitToSequence", .inputs = {{"input"}, {"split", INDICES, FRIT_OPTIONAL}}, TO_SEQUENCE,
     .attributes = {{"axis"}, {"keepdims", FRIT_ATTR_INT, 1}}, .lower = lower_split},
    {"ConcatFromSequence", .inputs = {SEQUENCE}, .outputs = {"concat_result"}, .types = ALL_DTYPES,
     .attributes = {{"axis", .required = true}, {"new_axis"}},
     .doc = "A sequence that has ever held tensors of different ranks is refused.",
     .lower = lower_concat},
    {"SequenceMap",
     .inputs = {SEQUENCE,
                {"additional_inputs", ALL_DTYPES, FRIT_OPTIONAL_VARIADIC, .kinds = ANY_KIND}},
     .outputs = {"out_sequence"}, .types = ALL_DTYPES,
     .attributes = {{"body", FRIT_ATTR_GRAPH, .required = true}},
     .doc = "Each output of the body must have one rank, and the body cannot update variables.",
     .lower = lower_map},
    {0},
};
