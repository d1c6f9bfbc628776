/* Reductions over segments: runs of equal, sorted ids. */
#include "ops/common.h"

static expr load_position(const buffer *list, expr position) {
    return cast(load(list, (dims){1, {position}}), DTYPE_INDEX);
}

/* The id before `position`, or -1 before the first. */
static expr previous_id(const buffer *ids, expr position) {
    expr has_previous = less(zero_like(position), position), none = integer(position, -1);
    if (is_false(has_previous)) return none;
    return choose_guarded(has_previous, load_position(ids, plus(position, -1)), none);
}

/* Checks the ids, and gives the last one plus 1. */
static expr segment_count(buffer *ids) {
    routine *r = ids->owner;
    stage *s = stage_begin(r, (dims){0});
    expr j = stage_reduce(s, ids->shape.at[0]);
    expr given = load_position(ids, j), previous = previous_id(ids, j);
    expr id = checked(invert(is_negative(given)), given,
                      "the segment id at position " DETAIL " is " DETAIL "; it cannot be negative",
                      (details){{j, given}});
    id = checked(either(is_negative(given), less_equal(previous, given)), id,
                 "the segment id at position " DETAIL " is " DETAIL ", after " DETAIL
                 "; the ids must be sorted",
                 (details){{j, given, previous}});
    buffer *last = stage_end(s, FRIT_I64, stage_fold(s, OP_MAX, cast(id, FRIT_I64)));
    return plus(maximum(scalar_size(last), size_of(r, -1)), 1);
}

/* Where each segment starts among the ids, and then where the last one ends. Each position writes
 * the segments that start at it: its own if the id is new, and the empty ones before that. */
static buffer *segment_starts(const buffer *ids, expr segments) {
    routine *r = ids->owner;
    expr length = ids->shape.at[0];
    stage *s = stage_begin(r, (dims){1, {plus(length, 1)}});
    expr j = s->index.at[0], inside = less(j, length);
    expr id = is_false(inside) ? segments : choose_guarded(inside, load_position(ids, j), segments);
    expr segment_id = stage_reduce_range(s, plus(previous_id(ids, j), 1), plus(id, 1));
    buffer *starts = stage_step_result(s, FRIT_I64, (dims){1, {plus(segments, 1)}},
                                       (dims){1, {segment_id}}, cast(j, FRIT_I64));
    stage_close(s);
    return starts;
}

static void lower_sparse_segment_mean(op_call *call) {
    buffer *x = call->in[0], *indices = call->in[1], *ids = call->in[2];
    require_rank(call, 0, 1, FRIT_MAX_RANK);
    require_rank(call, 1, 1, 1);
    require_rank(call, 2, 1, 1);
    matching_size(indices, 0, ids, 0);
    expr segments = segment_count(ids), rows = x->shape.at[0];
    buffer *starts = segment_starts(ids, segments);

    stage *s = stage_begin(call->r, dims_with(x->shape, 0, segments));
    expr begin = load_position(starts, s->index.at[0]);
    expr end = load_position(starts, plus(s->index.at[0], 1));
    expr j = stage_reduce_range(s, begin, end), given = load_position(indices, j);
    expr row =
        checked(in_range(given, rows), given,
                "the index at position " DETAIL " is " DETAIL ", out of range for " DETAIL " rows",
                (details){{j, given, rows}});
    expr total = stage_sum(s, load(x, dims_with(s->index, 0, row)));
    expr count = maximum(sub(end, begin), one_like(end));
    give(call, stage_end(s, x->dtype, divide(total, cast(count, total->type))));
}

const op_def segment_ops[] = {
    {"SparseSegmentMean", .domain = "frit",
     .inputs = {{"x"}, {"indices", INDICES}, {"segment_ids", INDICES}}, .outputs = {"y"},
     .types = FLOATS, .lower = lower_sparse_segment_mean},
    {0},
};
