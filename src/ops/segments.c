/* Folding rows into segments: runs are reductions, and members that lie anywhere are scattered. */
#include "ops/segments.h"

/* The id before `position`, or -1 before the first. */
static expr previous_id(const buffer *ids, expr position) {
    expr has_previous = less(zero_like(position), position), none = integer(position, -1);
    if (is_false(has_previous)) return none;
    return choose_guarded(has_previous, integer_at(ids, plus(position, -1)), none);
}

/* Checks the ids, and gives the last one plus 1. */
static expr segment_count(buffer *ids) {
    routine *r = ids->owner;
    stage *s = stage_begin(r, (dims){0});
    expr j = stage_reduce(s, ids->shape.at[0]);
    expr given = integer_at(ids, j), previous = previous_id(ids, j);
    expr id = checked(invert(is_negative(given)), given,
                      "the segment id at position " DETAIL " is " DETAIL "; it cannot be negative",
                      (details){{j, given}});
    id = checked(either(is_negative(given), less_equal(previous, given)), id,
                 "the segment id at position " DETAIL " is " DETAIL ", after " DETAIL
                 "; the ids must be sorted",
                 (details){{j, given, previous}});
    buffer *last = stage_end(s, FRIT_I64, stage_fold(s, OP_MAX, cast(id, FRIT_I64)));
    /* Working out a maximum of constants would drop the checks of all but the largest. */
    last->elements = NULL;
    return plus(maximum(scalar_size(last), size_of(r, -1)), 1);
}

/* Where each segment starts among the ids, and then where the last one ends. Each position writes
 * the segments that start at it: its own if the id is new, and the empty ones before that. */
static buffer *segment_starts(const buffer *ids, expr count) {
    routine *r = ids->owner;
    expr length = ids->shape.at[0];
    stage *s = stage_begin(r, (dims){1, {plus(length, 1)}});
    expr j = s->index.at[0], inside = less(j, length);
    expr id = is_false(inside) ? count : choose_guarded(inside, integer_at(ids, j), count);
    expr segment_id = stage_reduce_range(s, plus(previous_id(ids, j), 1), plus(id, 1));
    buffer *starts = stage_step_result(s, FRIT_I64, (dims){1, {plus(count, 1)}},
                                       (dims){1, {segment_id}}, cast(j, FRIT_I64));
    stage_close(s);
    return starts;
}

segments sorted_segments(buffer *ids, expr count) {
    expr used = segment_count(ids);
    if (!count) count = used;
    require(ids->owner, less_equal(used, count),
            "the last segment id is " DETAIL ", but there are " DETAIL " segments",
            (details){{plus(used, -1), count}});
    return (segments){count, segment_starts(ids, count), ids, "segment id"};
}

expr is_member(const segments *by, expr position) {
    return by->drops_negative ? invert(is_negative(integer_at(by->ids, position)))
                              : bool_constant(position->pool, true);
}

/* `row`, but the run fails unless `ok`. */
static expr checked_row(expr ok, expr row, const char *name, details found) {
    return checked(ok, row,
                   arena_format(expr_arena(row),
                                "the %s at position " DETAIL " is " DETAIL
                                ", out of range for " DETAIL " rows",
                                name),
                   found);
}

/* 0 for a member that is dropped. */
static expr segment_of(const segments *by, expr position) {
    expr id = integer_at(by->ids, position), valid = in_range(id, by->count);
    return checked_row(either(valid, invert(is_member(by, position))),
                       choose(valid, id, zero_like(id)), by->id_name,
                       (details){{position, id, by->count}});
}

expr load_for_member(const segments *by, const buffer *values, dims index) {
    return zero_unless(is_member(by, index.at[0]),
                       load(values, dims_with(index, 0, segment_of(by, index.at[0]))));
}

expr load_picked(const buffer *table, const buffer *indices, dims index) {
    if (indices) {
        expr row = integer_at(indices, index.at[0]), rows = table->shape.at[0];
        index.at[0] =
            checked_row(in_range(row, rows), row, "index", (details){{index.at[0], row, rows}});
    }
    return load(table, index);
}

segment_walk segments_begin(const segments *by, dims shape) {
    routine *r = (by->starts ? by->starts : by->ids)->owner;
    shape.at[0] = by->count;
    stage *s = stage_begin(r, by->starts ? shape : collapsed(r, shape, 1));
    if (by->starts) {
        expr position = stage_reduce_range(s, integer_at(by->starts, s->index.at[0]),
                                           integer_at(by->starts, plus(s->index.at[0], 1)));
        return (segment_walk){by, s, shape, dims_with(s->index, 0, position), s->index};
    }
    /* A dropped member leaves row 0 as it is, so there has to be one. */
    expr length = by->ids->shape.at[0], none = is_zero(by->count);
    if (!by->drops_negative)
        require(r, either(invert(none), is_zero(length)),
                arena_format(r->memory, "every %s is out of range for 0 rows", by->id_name),
                (details){0});
    expr position = stage_reduce(s, by->drops_negative ? choose(none, by->count, length) : length);
    return (segment_walk){by, s, shape, dims_with(s->index, 0, position),
                          dims_with(s->index, 0, segment_of(by, position))};
}

static expr neutral(primitive op, expr like) {
    if (op == OP_ADD || op == OP_MUL) return number(like, op == OP_MUL);
    return constant(like->pool, like->type,
                    op == OP_MAX ? scalar_lowest(like->type) : scalar_highest(like->type));
}

buffer *segments_end(const segment_walk *walk, primitive op, expr term, expr counts) {
    stage *s = walk->s;
    expr nothing = neutral(op, term);
    if (counts) term = choose(counts, term, nothing);
    if (walk->by->starts) return stage_end(s, term->type, stage_fold(s, op, term));
    term = choose(is_member(walk->by, walk->member.at[0]), term, nothing);
    buffer *totals = stage_scatter_target(s, filled(s->owner, term->type, walk->shape, nothing));
    stage_scatter(s, totals, walk->place, expr_apply(op, load(totals, walk->place), term, NULL));
    stage_close(s);
    return totals;
}

buffer *segment_sums(const segments *by, const buffer *members) {
    segment_walk walk = segments_begin(by, members->shape);
    return segments_end(&walk, OP_ADD, load(members, walk.member), NULL);
}

buffer *segment_sizes(const segments *by) {
    dims shape = {1, {by->count}};
    if (!by->starts) {
        segment_walk walk = segments_begin(by, shape);
        return segments_end(&walk, OP_ADD, cast(one_like(by->count), FRIT_I64), NULL);
    }
    stage *s = stage_begin(by->starts->owner, shape);
    expr end = load(by->starts, (dims){1, {plus(s->index.at[0], 1)}});
    return stage_end(s, FRIT_I64, sub(end, load(by->starts, s->index)));
}

static expr size_at(const stage *s, const buffer *sizes) {
    return load(sizes, dims_part(s->index, 0, 1));
}

buffer *unless_empty(const buffer *rows, const buffer *sizes, expr empty) {
    stage *s = stage_begin(rows->owner, rows->shape);
    return stage_end(
        s, rows->dtype,
        choose(is_zero(size_at(s, sizes)), cast(empty, rows->dtype), load_at(s, rows)));
}

buffer *per_member(const buffer *rows, const buffer *sizes, bool root) {
    stage *s = stage_begin(rows->owner, rows->shape);
    expr total = load_at(s, rows), size = size_at(s, sizes);
    size = cast(at_least_one(size), total->type);
    return stage_end(s, total->type, divide(total, root ? square_root(size) : size));
}
