/* Operators whose sizes depend on data. */
#include "library/suppression.h"
#include "library/unique.h"
#include "ops/gather.h"
#include "ops/kernel_step.h"

enum { FILTERED_BLOCK = 4096 };

static expr measured_count(buffer *count) {
    return maximum(scalar_size(count), size_of(count->owner, 0));
}

/* ---- Lists of positions ---- */

/* Row `i` of `lists` begins with `counts[i]` positions, which count from `i * span`. This gives
 * them all in one list. */
static buffer *joined_positions(const buffer *lists, const buffer *counts, expr span) {
    routine *r = lists->owner;
    reduction over = reduction_begin(r, counts->shape, 1);
    expr so_far = stage_sum(over.s, cast(load(counts, over.index), FRIT_I64));
    buffer *starts = stage_step_result(over.s, FRIT_I64, counts->shape, over.index, so_far);
    expr total = measured_count(stage_end(over.s, FRIT_I64, so_far));

    stage *s = stage_begin(r, counts->shape);
    expr row = s->index.at[0], k = stage_reduce(s, load_integer(counts, s->index));
    expr position = add(mul(row, span), load_integer(lists, (dims){2, {row, k}}));
    buffer *joined = stage_step_result(s, FRIT_I64, (dims){1, {total}},
                                       (dims){1, {add(load_integer(starts, s->index), k)}},
                                       cast(position, FRIT_I64));
    stage_close(s);
    return joined;
}

/* Where a list is not zero. Blocks go through it side by side and without branches: each step
 * notes its position, which the next one overwrites unless it counted. */
static buffer *nonzero_positions(const buffer *list) {
    routine *r = list->owner;
    expr length = list->shape.at[0], span = size_of(r, FILTERED_BLOCK);
    stage *s = stage_begin(r, (dims){1, {ceil_div(length, span)}});
    expr part = s->index.at[0], first = mul(part, span);
    expr j = stage_reduce(s, minimum(span, sub(length, first)));
    expr counted = invert(is_zero(load(list, (dims){1, {add(first, j)}})));
    expr count = stage_sum(s, cast(counted, FRIT_I32));
    buffer *lists =
        stage_step_result(s, FRIT_U16, (dims){2, {s->shape.at[0], minimum(span, length)}},
                          (dims){2, {part, cast(count, DTYPE_INDEX)}}, cast(j, FRIT_U16));
    return joined_positions(lists, stage_end(s, FRIT_I32, count), span);
}

/* Positions in a tensor of this shape, as a row of indices for each of its axes. */
static buffer *coordinates(const buffer *positions, dims shape) {
    routine *r = positions->owner;
    expr total = positions->shape.at[0];
    if (!shape.rank) return filled(r, FRIT_I64, (dims){2, {size_of(r, 0), total}}, size_of(r, 0));
    for (int axis = 0; axis < shape.rank; axis++) shape.at[axis] = at_least_one(shape.at[axis]);
    buffer *rows[FRIT_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        stage *s = stage_begin(r, (dims){2, {size_of(r, 1), total}});
        dims index = unflatten_index(r, shape, load_integer(positions, dims_part(s->index, 1, 2)));
        rows[axis] = stage_end(s, FRIT_I64, cast(index.at[axis], FRIT_I64));
    }
    return concatenated(rows, shape.rank, 0);
}

static void lower_non_zero(op_call *call) {
    give(call, coordinates(nonzero_positions(flattened(call->in[0])), call->in[0]->shape));
}

/* ---- Slices along an optional axis ---- */

typedef struct slices {
    buffer *of; /* the input; flattened if the node names no axis */
    int axis;
} slices;

static slices input_slices(const op_call *call) {
    if (node_attribute(call->node, "axis")) return (slices){call->in[0], axis_attribute(call)};
    return (slices){flattened(call->in[0])};
}

static void lower_compress(op_call *call) {
    require_rank(call, 1, 1, 1);
    slices all = input_slices(call);
    give(call, gathered(all.of, nonzero_positions(call->in[1]), all.axis));
}

static buffer *as_rows(slices all) {
    dims shape = all.of->shape;
    int order[FRIT_MAX_RANK] = {all.axis};
    for (int i = 1; i < shape.rank; i++) order[i] = i - (i <= all.axis);
    expr width = element_count(all.of->owner, dims_without(shape, 1u << all.axis));
    return reshaped(transposed(all.of, order), (dims){2, {shape.at[all.axis], width}});
}

static void lower_unique(op_call *call) {
    routine *r = call->r;
    slices all = input_slices(call);
    buffer *rows = as_rows(all);
    dims each = dims_part(rows->shape, 0, 1);
    buffer *out[] = {
        [UNIQUE_TOTAL] = buffer_new(r, FRIT_I64, (dims){0}),
        [UNIQUE_FIRSTS] = buffer_new(r, FRIT_I64, each),
        [UNIQUE_INVERSE] = buffer_new(r, FRIT_I64, each),
        [UNIQUE_COUNTS] = buffer_new(r, FRIT_I64, each),
        [UNIQUE_SCRATCH] =
            buffer_new(r, FRIT_I64, (dims){1, {times(each.at[0], UNIQUE_SCRATCH_A_ROW)}}),
    };
    bool sorted = attribute_int(call, "sorted");
    call_kernel_step(call, (kernel_call){unique_rows, .inputs = {&rows, 1},
                                         .outputs = {out, COUNT_OF(out)}, .parameters = &sorted,
                                         .parameter_bytes = sizeof sorted});
    expr total = measured_count(out[UNIQUE_TOTAL]);
    buffer *firsts = sliced(out[UNIQUE_FIRSTS], 0, size_of(r, 0), total);
    give(call, gathered(all.of, firsts, all.axis));
    give(call, firsts);
    give(call, out[UNIQUE_INVERSE]);
    give(call, sliced(out[UNIQUE_COUNTS], 0, size_of(r, 0), total));
}

/* ---- Boxes ---- */

static void lower_non_max_suppression(op_call *call) {
    enum { BOXES, SCORES, LIMIT, OVERLAP, LEAST_SCORE };
    routine *r = call->r;
    buffer *boxes = call->in[BOXES], *scores = call->in[SCORES];
    require_rank(call, BOXES, 3, 3);
    require_rank(call, SCORES, 3, 3);
    matching_size(boxes, 0, scores, 0);
    expr count = matching_size(boxes, 1, scores, 2), zero = size_of(r, 0);
    require(r, equal(boxes->shape.at[2], size_of(r, 4)), "a box has " DETAIL " values; expected 4",
            (details){{boxes->shape.at[2]}});
    require(r, less_equal(count, size_of(r, INT32_MAX)),
            "there are " DETAIL " boxes, above the limit of 2^31 - 1", (details){{count}});
    expr limit =
        call->in[LIMIT] ? clamp(scalar_size(scalar_input(call, LIMIT)), zero, count) : zero;
    expr parts = element_count(r, dims_part(scores->shape, 0, 2));
    expr blocks = ceil_div(limit, size_of(r, BOXES_A_BLOCK));
    buffer *in[SUPPRESSION_INPUTS] = {
        boxes, scores,
        call->in[OVERLAP] ? scalar_input(call, OVERLAP) : filled(r, FRIT_F32, (dims){0}, zero),
        call->in[LEAST_SCORE] ? scalar_input(call, LEAST_SCORE) : NULL};
    buffer *out[] = {
        [SUPPRESSION_TAKEN] = buffer_new(r, FRIT_I32, (dims){2, {parts, limit}}),
        [SUPPRESSION_COUNTS] = buffer_new(r, FRIT_I32, (dims){1, {parts}}),
        [SUPPRESSION_HEAP] = buffer_new(r, FRIT_U64, (dims){2, {parts, count}}),
        [SUPPRESSION_BLOCKS] =
            buffer_new(r, FRIT_F32, (dims){3, {parts, blocks, size_of(r, BOX_BLOCK_FLOATS)}}),
    };
    bool centred = attribute_int(call, "center_point_box");
    call_kernel_step(call, (kernel_call){suppress_boxes, .inputs = {in, COUNT_OF(in)},
                                         .outputs = {out, COUNT_OF(out)}, .parameters = &centred,
                                         .parameter_bytes = sizeof centred, .parts = parts});
    buffer *taken = joined_positions(out[SUPPRESSION_TAKEN], out[SUPPRESSION_COUNTS], count);
    give(call, transposed(coordinates(taken, scores->shape), (int[]){1, 0}));
}

const op_def filtering_ops[] = {
    {"NonZero", X_TO_Y, .types = PLAIN_DTYPES, .lower = lower_non_zero},
    {"Compress", .inputs = {{"input"}, {"condition", BOOLS}}, .outputs = {"output"},
     .types = PLAIN_DTYPES, .attributes = {{"axis"}}, .lower = lower_compress,
     .doc = "A condition may be longer than the axis, but a true value past its end is an error."},
    {"Unique", .inputs = {{"X"}}, .outputs = {"Y", "indices", "inverse_indices", "counts"},
     .types = PLAIN_DTYPES, .calls_library = true,
     .attributes = {{"axis"}, {"sorted", FRIT_ATTR_INT, 1}}, .lower = lower_unique,
     .doc = "All NaNs count as one value, which sorts last. Zeros of both signs are equal."},
    {"NonMaxSuppression",
     .inputs = {{"boxes"},
                {"scores"},
                {"max_output_boxes_per_class", I64_ONLY, FRIT_OPTIONAL},
                {"iou_threshold", .use = FRIT_OPTIONAL},
                {"score_threshold", .use = FRIT_OPTIONAL}},
     .outputs = {"selected_indices"}, .types = DTYPE_BIT(FRIT_F32), .calls_library = true,
     .attributes = {{"center_point_box"}}, .lower = lower_non_max_suppression,
     .doc = "Of equal scores the first box comes first. A NaN score fails any `score_threshold`, "
            "and without one it is the highest. An `iou_threshold` outside 0 to 1 is an error."},
    {0},
};
