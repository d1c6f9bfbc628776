/* Recognising the softmax of an attention. Its stages are written out as one formula of the scores,
 * so it does not matter how they divide the work. */
#include "target/cuda/library/attention.h"

#include <math.h>

enum { MOST_STAGES = 40 };

#define DROWNING_SCORE (-0x1p40) /* at or below it, a score that is added makes no difference */

/* A reduction over the keys. */
typedef struct row_fold {
    expr variable;
    primitive op;
    expr term;
} row_fold;

typedef struct formula {
    attention *found;
    const buffer *scores;
    map inside; /* the stages before the second product */
    LIST(row_fold) folds;
    bool failed;
    expr score;    /* the load of `scores` */
    bool replaces; /* hidden scores become a number that another mask would have to be added to */
} formula;

static bool gather_stages(matcher *m, formula *self, stage *scores) {
    attention *found = self->found;
    PUSH(m->r->memory, found->earlier, scores);
    map_put(m->r->memory, &self->inside, scores, scores);
    for (int i = 0; i < found->earlier.count; i++) {
        const stage *s = found->earlier.at[i];
        const buffer *target = s->results.at[0].target;
        if (i == MOST_STAGES || !stores_at_its_point(s) || s->scatters || target->kept ||
            target->shares)
            return false;
        stage_list readers = readers_of(&m->readers, target);
        EACH (reader, readers) {
            if ((*reader)->home != scores->home) return false;
            if (map_get(&self->inside, *reader) || *reader == found->mix) continue;
            if (is_sum_of_products(*reader)) {
                if (found->mix) return false;
                found->mix = *reader;
                continue;
            }
            PUSH(m->r->memory, found->earlier, *reader);
            map_put(m->r->memory, &self->inside, *reader, *reader);
        }
    }
    return found->mix && found->mix->reduce.count == 1;
}

/* ---- Writing it out ---- */

static expr stage_value_at(const stage *s, expr value, expr read) {
    result out = s->results.at[0];
    out.value = value;
    return result_at(&out, loaded_index(read));
}

static expr fold_variable(formula *self, primitive op, expr term) {
    EACH (fold, self->folds)
        if (fold->op == op && fold->term == term) return fold->variable;
    PUSH(expr_arena(term), self->folds,
         (row_fold){variable_new(term->pool, term->type, 1), op, term});
    return LAST(self->folds).variable;
}

/* What a reduction over all the keys gathers at each; NULL for another stage. */
static expr folded_term(const stage *s, loop keys) {
    if (s->accumulators.count != 1 || s->reduce.count != 1 || !stage_reorders(s) ||
        s->reduce.at[0].begin != keys.begin || s->reduce.at[0].end != keys.end)
        return NULL;
    const accumulator *total = &s->accumulators.at[0];
    expr step = total->step;
    if (step->count != 2 || (step->args[0] != total->value && step->args[1] != total->value))
        return NULL;
    expr term = step->args[step->args[0] == total->value];
    return has_op(term, OP_VARIABLE) ? NULL : substitute(term, s->reduce.at[0].axis, keys.axis);
}

static expr write_out(rewriter *all, expr e) {
    formula *self = all->context;
    const stage *s = e->op == OP_LOAD ? loaded_buffer(e)->writer : NULL;
    if (!s || !map_get(&self->inside, s)) return e;
    self->failed |= !is_true(e->args[0]) || has_op(e, OP_CHECK);
    if (loaded_buffer(e) == self->scores) {
        self->failed |= self->score && self->score != e;
        return self->score = e;
    }
    expr value = stage_value_at(s, s->results.at[0].value, e);
    if (stage_is_map(s)) return rewrite(all, value);
    loop keys = self->found->mix->reduce.at[0];
    expr term = folded_term(s, keys);
    self->failed |= !term || depends_on(e, keys.axis);
    if (self->failed) return e;
    const accumulator *total = &s->accumulators.at[0];
    term = rewrite(all, stage_value_at(s, term, e));
    return substitute(rewrite(all, value), total->value,
                      fold_variable(self, total->step->op, term));
}

/* ---- Reading it ---- */

/* The library rounds at places of its own. */
static expr unrounded(expr e) {
    while (rounded_from(e) && is_half((frit_dtype)e->value.i)) e = rounded_from(e);
    return e;
}

static bool is_fold(const formula *self, expr e, primitive op, expr term) {
    EACH (fold, self->folds)
        if (fold->variable == unrounded(e))
            return fold->op == op && unrounded(fold->term) == unrounded(term);
    return false;
}

/* Whether `test` says that no key of the row is seen, or with `negated`, that one is. */
static bool tests_blindness(const formula *self, expr test, expr scores, bool negated) {
    expr hidden = equal(scores, number(scores, -INFINITY));
    if (negated) return is_fold(self, test, OP_OR, invert(hidden));
    return is_fold(self, test, OP_AND, hidden) ||
           (test->op == OP_EQ && is_number(test->args[1], -INFINITY) &&
            is_fold(self, test->args[0], OP_MAX, scores));
}

/* `e`, without a choice of `instead` for rows that see no key. */
static expr unless_blind(const formula *self, expr e, expr scores, double instead) {
    e = unrounded(e);
    for (int side = 1; e->op == OP_SELECT && side <= 2; side++)
        if (is_number(e->args[side], instead) &&
            tests_blindness(self, e->args[0], scores, side == 2))
            return unrounded(e->args[3 - side]);
    return e;
}

static expr without_zero_for_nan(expr e) {
    e = unrounded(e);
    return e->op == OP_SELECT && is_number(e->args[2], 0) &&
                   e->args[0] == equal(e->args[1], e->args[1])
               ? unrounded(e->args[1])
               : e;
}

/* What `weight` is the softmax of, or NULL. */
static expr softmax_operand(const formula *self, expr weight) {
    expr scores = NULL;
    EACH (fold, self->folds)
        if (fold->op == OP_MAX) scores = fold->term;
    if (!scores) return NULL;
    expr given = unrounded(weight);
    weight = unless_blind(self, without_zero_for_nan(weight), scores, 0);
    expr power = weight->count == 2 ? unrounded(weight->args[0]) : NULL, total = NULL;
    if (weight->op == OP_DIV) total = weight->args[1];
    for (int side = 0; weight->op == OP_MUL && side < 2; side++) {
        expr inverse = unrounded(weight->args[side]);
        if (inverse->op != OP_DIV || !is_number(inverse->args[0], 1)) continue;
        total = inverse->args[1];
        power = unrounded(weight->args[!side]);
    }
    if (!total || !power || power->op != OP_EXP) return NULL;
    expr divisor = unrounded(total);
    total = unless_blind(self, total, scores, 1);
    if (total->op == OP_MAX && is_number(total->args[1], 1)) total = total->args[0];
    expr gap = unrounded(power->args[0]);
    if (!is_fold(self, total, OP_ADD, power) || gap->op != OP_SUB ||
        unrounded(gap->args[0]) != unrounded(scores))
        return NULL;
    expr top = unless_blind(self, gap->args[1], scores, 0);
    self->found->zeros_if_blind =
        weight != given || (total != divisor && top != unrounded(gap->args[1]));
    return is_fold(self, top, OP_MAX, scores) ? scores : NULL;
}

static bool scale_scores(formula *self, expr factor) {
    attention *found = self->found;
    if (!is_constant(factor) || !(factor->value.f > 0) || self->replaces) return false;
    found->scale *= factor->value.f;
    if (found->mask) found->mask = mul(found->mask, factor);
    return true;
}

static bool shift_scores(formula *self, expr amount) {
    attention *found = self->found;
    found->mask = found->mask ? add(found->mask, amount) : amount;
    return !self->replaces;
}

/* If a row's scores are all replaced by one number, its keys weigh the same. */
static bool hide_scores(formula *self, expr seen, expr instead) {
    attention *found = self->found;
    if (!is_constant(instead) || !(instead->value.f <= HIDING_SCORE)) return false;
    if (instead->value.f > DROWNING_SCORE) {
        if (found->mask) return false;
        instead = number(instead, DROWNING_MASK);
        self->replaces = true;
    }
    found->mask = choose(seen, found->mask ? found->mask : number(instead, 0), instead);
    return true;
}

/* Reads the scale and the mask off `e`, what a score has become. */
static bool read_scores(formula *self, expr e) {
    e = unrounded(e);
    if (e == self->score) return true;
    int side = sole_operand_with(e, self->score);
    if (side < 0 || e->count < 2 || e->op == OP_LOAD || !read_scores(self, e->args[side]))
        return false;
    if (e->op == OP_SELECT)
        return side &&
               hide_scores(self, side == 1 ? e->args[0] : invert(e->args[0]), e->args[3 - side]);
    expr factor, amount;
    return scales_or_shifts(e, side, &factor, &amount) && (!factor || scale_scores(self, factor)) &&
           (!amount || shift_scores(self, amount));
}

static bool reads_inside(const formula *self, expr value) {
    expr_list loads = loads_of(value);
    EACH (read, loads) {
        const stage *writer = loaded_buffer(*read)->writer;
        if (writer && map_get(&self->inside, writer)) return true;
    }
    return false;
}

bool find_attention(matcher *m, stage *scores, attention *out) {
    *out = (attention){.depth = scores->reduce, .scale = 1};
    formula self = {out, scores->results.at[0].target};
    if (!is_sum_of_products(scores) ||
        scores->results.at[0].value != scores->accumulators.at[0].value ||
        !gather_stages(m, &self, scores))
        return false;
    const expr *mixed = out->mix->accumulators.at[0].step->args;
    bool second = reads_inside(&self, mixed[1]);
    out->values = mixed[!second];
    if (reads_inside(&self, out->values)) return false;
    EACH (store, out->mix->results)
        if (reads_inside(&self, store->value)) return false;
    expr weight = rewrite(&(rewriter){write_out, &self, OP_BIT(OP_LOAD)}, mixed[second]);
    expr operand = self.failed || !self.score ? NULL : softmax_operand(&self, weight);
    if (!operand || !read_scores(&self, operand) || (out->mask && has_op(out->mask, OP_VARIABLE)))
        return false;

    const expr *factors = scores->accumulators.at[0].step->args;
    expr key = out->mix->reduce.at[0].axis;
    bool keys_first = depends_on(stage_value_at(scores, factors[0], self.score), key);
    out->queries = stage_value_at(scores, factors[keys_first], self.score);
    out->keys = stage_value_at(scores, factors[!keys_first], self.score);
    return !depends_on(out->queries, key);
}
