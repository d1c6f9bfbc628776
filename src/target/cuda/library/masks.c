/* What is added to an attention's scores, in the forms that cuDNN is fast and right with. */
#include "target/cuda/library/attention.h"

#include <math.h>

enum { MOST_WRITTEN_OUT = 32 /* maps, and operations deep in each */ };

/* ---- Causality ---- */

static expr as_index(expr e) {
    if (e->type != FRIT_I64) return NULL;
    if (is_constant(e))
        return e->value.i > INT32_MIN && e->value.i < INT32_MAX ? cast(e, DTYPE_INDEX) : NULL;
    return e->op == OP_CAST && e->args[0]->type == DTYPE_INDEX ? e->args[0] : NULL;
}

/* Puts maps in the place of their loads, and computes on positions as on indices. */
static expr write_out(rewriter *self, expr e) {
    int *budget = self->context;
    if (e->op == OP_LOAD) {
        if (!map_behind(e) || !is_plain_load(e) || has_op(e, OP_CHECK)) return e;
        const result *out = stage_result_for(map_behind(e), loaded_buffer(e));
        return out->value->depth > MOST_WRITTEN_OUT || --*budget < 0
                   ? e
                   : rewrite(self, value_behind(e));
    }
    bool exact = e->op == OP_ADD || e->op == OP_SUB || e->op == OP_LT || e->op == OP_LE;
    if (!exact || !as_index(e->args[0]) || !as_index(e->args[1])) return e;
    return cast(expr_apply(e->op, as_index(e->args[0]), as_index(e->args[1]), NULL), e->type);
}

static expr written_out(expr mask) {
    int budget = MOST_WRITTEN_OUT;
    return rewrite(&(rewriter){write_out, &budget, ALL_OPS}, mask);
}

/* Whether `test` is `key <= query`, or with `negated` its opposite. */
static bool says_not_later(expr test, expr query, expr key, bool negated) {
    if (test->op == OP_NOT) return says_not_later(test->args[0], query, key, !negated);
    if ((test->op != OP_LE && test->op != OP_LT) || test->args[0]->type != DTYPE_INDEX)
        return false;
    expr margin = plus(sub(test->args[1], test->args[0]), -(test->op == OP_LT));
    return margin == (negated ? plus(sub(key, query), -1) : sub(query, key));
}

/* The rest of a conjunction that has that test in it; else NULL. */
static expr besides_causality(expr test, expr query, expr key) {
    if (says_not_later(test, query, key, false)) return bool_constant(test->pool, true);
    for (int side = 0; test->op == OP_AND && side < 2; side++) {
        expr rest = besides_causality(test->args[side], query, key);
        if (rest) return both(rest, test->args[!side]);
    }
    return NULL;
}

bool take_causality(expr *mask, expr query, expr key, bool zeros_if_blind) {
    expr whole = written_out(*mask);
    for (int side = 1; whole->op == OP_SELECT && !has_op(whole, OP_CHECK) && side <= 2; side++) {
        expr seen = side == 1 ? whole->args[0] : invert(whole->args[0]);
        expr shown = whole->args[side], hidden = whole->args[3 - side];
        expr rest = besides_causality(seen, query, key);
        if (!rest || !is_constant(hidden) || !(hidden->value.f <= HIDING_SCORE)) continue;
        /* Alone it leaves each query a key. Else what a blind row gives must stay the same. */
        bool alone = is_true(rest) && is_number(shown, 0);
        if (!alone && !(zeros_if_blind && is_number(hidden, -INFINITY))) return false;
        *mask = alone ? NULL : through_views(choose(rest, shown, hidden), NULL);
        return true;
    }
    return false;
}

expr for_all_queries(expr mask, expr query) {
    expr whole = written_out(mask);
    return depends_on(mask, query) && !depends_on(whole, query) ? through_views(whole, NULL) : mask;
}

/* ---- Values ---- */

static bool is_exact_in(expr value, frit_dtype dtype) {
    if (value->op == OP_SELECT)
        return is_exact_in(value->args[1], dtype) && is_exact_in(value->args[2], dtype);
    if (value->op == OP_DECODE) return (frit_dtype)value->value.i == dtype;
    return is_constant(value) ? cast(value, dtype) == value : held_type(value) == dtype;
}

frit_dtype mask_type(expr mask, frit_dtype factors) {
    return is_exact_in(mask, factors) ? factors : FRIT_F32;
}

static bool chooses_finite_numbers(expr value) {
    if (value->op == OP_SELECT)
        return chooses_finite_numbers(value->args[1]) && chooses_finite_numbers(value->args[2]);
    return is_constant(value) && isfinite(value->value.f);
}

/* Below this a sum with a score has no fraction left. */
static expr is_huge(expr mask) {
    return both(less(mask, number(mask, -(1 << F32_FRACTION_BITS))),
                less(number(mask, -INFINITY), mask));
}

/* A softmax does not change if a row is shifted. Taking its largest element off a row that is all
 * hidden also keeps the bits of the scores that are added to it. */
expr with_nan_if_blind(matcher *m, expr mask, frit_dtype dtype, const tensor_loops *loops) {
    if (chooses_finite_numbers(written_out(mask))) return mask;
    arena *memory = m->r->memory;
    loop_list rows = {0}, keys = loops->axes[loops->rank - 1];
    for (int d = 0; d < loops->rank - 1; d++) rows = joined_loops(memory, rows, loops->axes[d]);
    tensor_loops all = {1, {joined_loops(memory, rows, keys)}};
    buffer *stored = stored_view(m, mask, dtype, &all, (tensor_layout){0}).tensor;
    dims index = loops_index(all.axes[0]), shape = stored->shape;
    mask = load(stored, index);
    shape.rank = --index.rank;
    const buffer *tops = map_get(&m->row_tops, stored);
    if (!tops) {
        stage *s = stage_begin(m->r, shape);
        dims element = s->index;
        element.at[element.rank++] = stage_reduce(s, keys.at[0].end);
        tops = stage_result(s, mask->type, stage_fold(s, OP_MAX, load(stored, element)));
        matcher_add(m, s);
        map_put(memory, &m->row_tops, stored, tops);
    }
    expr top = load(tops, index);
    expr shifts = both(less_equal(top, number(top, HIDING_SCORE)), invert(is_huge(top)));
    return choose(shifts, sub(mask, top), mask);
}

/* Scaled, the lowest numbers would become infinite, and other huge ones would round apart from
 * their row's largest. So they become powers of two that leave room. */
expr tamed_mask(expr mask) {
    if (mask->op == OP_SELECT)
        return choose(mask->args[0], tamed_mask(mask->args[1]), tamed_mask(mask->args[2]));
    expr bits = bitcast(mask, FRIT_I32);
    expr power = bitcast(both(bits, integer(bits, -(1 << F32_FRACTION_BITS))), FRIT_F32);
    return choose(is_huge(mask), maximum(power, number(mask, DROWNING_MASK)), mask);
}
