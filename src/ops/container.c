/* Making containers, and taking tensors out of them. */
#include "ops/container.h"

expr item_count(const buffer *held) {
    return maximum(plus(table_rows(held), -1), size_of(held->owner, 0));
}

static buffer *table_row(routine *r, expr start, dims shape) {
    expr cells[TABLE_WIDTH] = {start, size_of(r, shape.rank)};
    for (int d = 0; d < FRIT_MAX_RANK; d++)
        cells[TABLE_SIZES + d] = d < shape.rank ? shape.at[d] : size_of(r, 0);
    return buffer_of(r, FRIT_I64, (dims){2, {size_of(r, 1), size_of(r, TABLE_WIDTH)}}, cells);
}

buffer *container_of(routine *r, envelope kind, buffer *const items[], int count) {
    buffer_list parts = {0}, rows = {0};
    expr start = size_of(r, 0);
    for (int i = 0; i < count; i++) {
        envelope_cover_item(&kind, items[i], false);
        PUSH(r->memory, rows, table_row(r, start, items[i]->shape));
        PUSH(r->memory, parts, flattened(items[i]));
        start = add(start, LAST(parts)->shape.at[0]);
    }
    PUSH(r->memory, rows, table_row(r, start, (dims){0}));
    buffer *row =
        count ? concatenated(parts.at, count, 0) : filled(r, kind.dtype, (dims){1, {start}}, start);
    return container_over(buffer_copy(row), concatenated(rows.at, rows.count, 0), kind);
}

buffer *container_as(const buffer *held, bool sequence, bool optional) {
    envelope items = held->contents->items;
    items.sequence = sequence;
    items.optional = optional;
    return container_over(buffer_copy((buffer *)held), held->contents->table, items);
}

dims_list item_shapes(const buffer *held) {
    const envelope *items = &held->contents->items;
    if (items->any_rank && items->rank_set) buffer_constants(items->rank_set);
    if (items->any_rank) leave_undecided(held->owner, "the rank of its tensors");
    if (!items->shapes.count)
        fail(held->owner->memory, FRIT_BAD_MODEL, "its input is always empty");
    return items->shapes;
}

/* The first cells of a row, and after them the start of the next, as sizes. */
static expr_list measured_cells(const buffer *held, expr position, int count, bool with_next) {
    routine *r = held->owner;
    stage *s = stage_begin(r, (dims){1, {size_of(r, count + with_next)}});
    expr own = less(s->index.at[0], size_of(r, count));
    dims place = {2,
                  {choose(own, position, plus(position, 1)),
                   choose(own, s->index.at[0], size_of(r, TABLE_START))}};
    expr_list cells = buffer_sizes(stage_end(s, FRIT_I64, load(held->contents->table, place)));

    EACH (cell, cells) *cell = clamp(*cell, size_of(r, 0), size_of(r, MAX_EXTENT));
    return cells;
}

buffer *item_at(const buffer *held, expr position) {
    routine *r = held->owner;
    const envelope *items = &held->contents->items;
    if (items->any_rank && !items->rank_set)
        return envelope_carrier(r, &(envelope){held->dtype, true});
    dims_list shapes = item_shapes(held);
    DETACH(r->memory, shapes);
    int rank = 0;
    EACH (shape, shapes) rank = shape->rank > rank ? shape->rank : rank;
    expr_list cells = measured_cells(held, position, TABLE_SIZES + rank, true);
    EACH (shape, shapes)
        for (int d = 0; d < shape->rank; d++)
            if (!shape->at[d]) shape->at[d] = cells.at[TABLE_SIZES + d];
    expr start = cells.at[TABLE_START];
    if (shapes.count == 1)
        return reshaped(sliced(held, 0, start, element_count(r, shapes.at[0])), shapes.at[0]);
    buffer *flat = sliced(held, 0, start, maximum(sub(LAST(cells), start), size_of(r, 0)));
    flat->ranks = arena_copy(r->memory, &(rank_choices){cells.at[TABLE_RANK], shapes}, 1,
                             sizeof(rank_choices));
    return flat;
}

/* The rows of the table from `first` on, for tensors that have moved by `change`. */
static buffer *moved_rows(const buffer *held, expr first, expr change) {
    routine *r = held->owner;
    expr count = maximum(sub(table_rows(held), first), size_of(r, 0));
    buffer *rows = sliced(held->contents->table, 0, first, count);
    stage *s = stage_begin(r, rows->shape);
    expr shift = choose(equal(s->index.at[1], size_of(r, TABLE_START)), change, size_of(r, 0));
    return stage_end(s, FRIT_I64, add(load(rows, s->index), cast(shift, FRIT_I64)));
}

buffer *spliced(const buffer *held, expr position, buffer *item) {
    routine *r = held->owner;
    require(r, invert(is_zero(table_rows(held))), "the optional sequence is absent", (details){0});
    expr total = held->shape.at[0], begin = total, end = total;
    if (position != item_count(held)) {
        expr_list cells = measured_cells(held, position, 1, !item);
        begin = cells.at[0];
        end = LAST(cells);
    }
    buffer_list parts = {0}, rows = {0};
    envelope items = held->contents->items;
    PUSH(r->memory, parts, sliced(held, 0, size_of(r, 0), begin));
    PUSH(r->memory, rows, sliced(held->contents->table, 0, size_of(r, 0), position));
    if (item) {
        DETACH(r->memory, items.shapes);
        envelope_cover_item(&items, item, false);
        PUSH(r->memory, parts, flattened(item));
        PUSH(r->memory, rows, table_row(r, begin, item->shape));
    }
    PUSH(
        r->memory, rows,
        moved_rows(held, plus(position, !item), item ? LAST(parts)->shape.at[0] : sub(begin, end)));
    PUSH(r->memory, parts, sliced(held, 0, end, maximum(sub(total, end), size_of(r, 0))));
    items.optional = false;
    return container_over(buffer_copy(concatenated(parts.at, parts.count, 0)),
                          concatenated(rows.at, rows.count, 0), items);
}
