/* Cutting an axis into loops: whole turns, and what is left of it. */
#include "kernel/lowering.h"

piece_list cut_span(const lowering *self, span along, const axis_schedule *item) {
    routine *r = self->r;
    int lanes = lanes_along(self->plan, item);
    bool masks = lanes > 1 && self->plan->masked_tail;
    expr step = size_of(r, (int64_t)item->unroll * lanes), end = add(along.start, along.extent);
    expr turns = floor_div(along.extent, step), start = add(along.start, mul(turns, step));
    expr left = mod(along.extent, step), known = mod(along.whole, step);
    piece_list pieces = {0};
    PUSH(r->memory, pieces, (piece){along.start, turns, item->unroll, lanes});
    if (is_constant(known)) {
        int count = (int)known->value.i, odd = count % lanes;
        expr once = cast(not_equal(left, size_of(r, 0)), DTYPE_INDEX);
        int copies = count / lanes + (masks && odd);
        if (copies)
            PUSH(r->memory, pieces,
                 (piece){start, once, copies, lanes, masks && odd ? plus(start, count) : NULL});
        if (odd && !masks)
            PUSH(r->memory, pieces, (piece){plus(start, count - odd), times(once, odd), 1, 1});
        return pieces;
    }
    if (masks) {
        PUSH(r->memory, pieces, (piece){start, ceil_div(left, size_of(r, lanes)), 1, lanes, end});
        return pieces;
    }
    /* The rest goes in ever smaller turns: a register tile of few rows waits for its loads. */
    int first = lanes > 1 ? 1 : self->plan->most_left_over;
    for (int copies = first; copies * lanes > 1; copies /= 2) {
        if (copies >= item->unroll) continue;
        expr smaller = size_of(r, (int64_t)copies * lanes);
        PUSH(r->memory, pieces, (piece){start, floor_div(left, smaller), copies, lanes});
        if (is_number(mod(along.whole, smaller), 0) && is_number(mod(step, smaller), 0))
            return pieces;
        start = add(start, mul(LAST(pieces).turns, smaller));
        left = mod(left, smaller);
    }
    PUSH(r->memory, pieces, (piece){start, left, 1, 1});
    return pieces;
}

expr open_loop(lowering *self, expr turns) {
    if (is_number(turns, 1)) return size_of(self->r, 0);
    PUSH(self->r->memory, *self->out, (statement){axis_new(turns), turns});
    statement *made = &LAST(*self->out);
    self->out = &made->body;
    return made->counter;
}

point extended(arena *memory, point base, expr from, expr to) {
    base.from.capacity = base.from.count;
    base.to.capacity = base.to.count;
    PUSH(memory, base.from, from);
    PUSH(memory, base.to, to);
    return base;
}

point_list open_piece(lowering *self, const piece *part, expr axis, point_list points) {
    arena *memory = self->r->memory;
    expr counter = open_loop(self, part->turns);
    expr first = add(add(part->start, times(counter, (int64_t)part->copies * part->lanes)),
                     lane_index(self->r->pool, part->lanes));
    point_list copies = {0};
    EACH (base, points)
        for (int i = 0; i < part->copies; i++) {
            point copy = extended(memory, *base, axis, plus(first, (int64_t)i * part->lanes));
            if (part->end && i == part->copies - 1)
                copy.mask = less(
                    lane_index(self->r->pool, part->lanes),
                    sub(part->end, substitute(LAST(copy.to), lane_index(self->r->pool, part->lanes),
                                              size_of(self->r, 0))));
            PUSH(memory, copies, copy);
        }
    return copies;
}

span stretch(expr begin, expr whole, expr number, expr length) {
    expr skipped = mul(number, length);
    return (span){add(begin, skipped),
                  is_number(mod(whole, length), 0) ? length : minimum(length, sub(whole, skipped)),
                  whole};
}
