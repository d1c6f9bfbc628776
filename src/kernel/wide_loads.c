/* Loading a word at once, where its parts are neighbours in memory. */
#include "expr/polynomial.h"
#include "kernel/schedule.h"
#include "kernel/words.h"

static expr bits_of(expr e) {
    bool same_bits = e->op == OP_CAST && dtype_size(e->args[0]->type) == dtype_size(e->type);
    return same_bits ? e->args[0] : e;
}

/* The same argument of the kernel, with elements of twice the size. */
static const buffer *wide_buffer(map *known, const buffer *flat, frit_dtype dtype) {
    buffer *wide = map_get(known, flat);
    if (wide) return wide;
    wide = arena_copy(flat->owner->memory, flat, 1, sizeof *flat);
    wide->dtype = dtype;
    wide->shape.at[0] = floor_div(flat->shape.at[0], integer(flat->shape.at[0], 2));
    map_put(flat->owner->memory, known, flat, wide);
    return wide;
}

static expr widen_load(rewriter *self, expr e) {
    if (e->op != OP_JOIN) return e;
    expr low = bits_of(e->args[0]), high = bits_of(e->args[1]), offset, rest;
    if (low->op != OP_LOAD ||
        high != flat_load(loaded_buffer(low), low->args[0], plus(low->args[1], 1), 0))
        return e;
    polynomial_divide(low->args[1], integer(low->args[1], 2), &offset, &rest);
    if (!is_number(rest, 0)) return e;
    return flat_load(wide_buffer(self->context, loaded_buffer(low), e->type), low->args[0], offset,
                     0);
}

void widen_loads(stage *s) {
    stage_rewrite(s, &(rewriter){widen_load, &(map){0}, OP_BIT(OP_JOIN)});
}
