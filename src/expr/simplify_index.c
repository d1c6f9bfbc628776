/* Simplifying indices: comparisons that bounds decide, and the divisions that reshapes leave. */
#include "expr/polynomial.h"
#include "expr/rewrite.h"
#include "expr/simplify.h"

/* ---- Proofs ---- */

/* A step rebuilds the sum once for each of its terms. */
enum { PROOF_STEPS = 40, MOST_PROVED_TERMS = 32 };

/* These leave out add()'s search for divisions to undo, which itself asks for proofs. */
static expr scaled(expr a, int64_t factor) {
    return polynomial_mul(a, index_constant(a->pool, factor));
}
static expr difference(expr a, expr b) { return polynomial_add(a, scaled(b, -1)); }
static expr one_less(expr a) { return polynomial_add(a, index_constant(a->pool, -1)); }

/* What `factor` never exceeds, or with `upper` false, never falls below. */
static int symbolic_bounds(expr factor, bool upper, expr out[2]) {
    if (factor->op == (upper ? OP_MIN : OP_MAX)) {
        out[0] = factor->args[0];
        out[1] = factor->args[1];
        return 2;
    }
    if (upper && factor->op == OP_AXIS && factor->ref) {
        out[0] = one_less(factor->ref);
        return 1;
    }
    if (upper && factor->op == OP_MOD && !is_size(factor)) {
        out[0] = one_less(factor->args[1]);
        return 1;
    }
    return 0;
}

static bool never_negative(expr e, int *steps);

/* Tries `e` again with one factor of `part` moved to the bound that is worst for it. */
static bool holds_at_bound(expr e, term part, int *steps) {
    expr others = NULL;
    for (expr rest = part.product; rest;) {
        expr factor = take_factor(&rest), bounds[2];
        if (factor->op == OP_SYMBOL) continue;
        if (!others) others = difference(e, term_value(e->pool, part));
        term cofactor = part;
        remove_factor(&cofactor.product, factor);
        if (cofactor.product && cofactor.product->low < 0) continue;
        expr scale = term_value(e->pool, cofactor);
        if (factor->op == OP_FLOOR_DIV && is_number(scale, -1) && !is_size(factor)) {
            /* x // d <= n is x <= (n + 1) * d - 1. */
            expr limit = polynomial_mul(polynomial_add(others, integer(e, 1)), factor->args[1]);
            return never_negative(one_less(difference(limit, factor->args[0])), steps);
        }
        int count = symbolic_bounds(factor, part.coefficient < 0, bounds);
        for (int i = 0; i < count; i++)
            if (never_negative(polynomial_add(others, polynomial_mul(scale, bounds[i])), steps))
                return true;
    }
    return false;
}

static bool never_negative(expr e, int *steps) {
    if (e->low >= 0) return true;
    int count = term_count(e);
    if (e->high < 0 || count > MOST_PROVED_TERMS || --*steps < 0) return false;
    term terms[MOST_PROVED_TERMS];
    terms_of(e, terms);
    for (int i = 0; i < count; i++) {
        expr product = terms[i].product;
        bool promising = product && (terms[i].coefficient < 0 || has_op(product, OP_MAX));
        if (promising && holds_at_bound(e, terms[i], steps)) return true;
    }
    return false;
}

/* Whether `a + margin <= b` always holds. */
static bool at_most(expr a, int margin, expr b) {
    if (a->high != INT64_MAX && b->low != INT64_MIN && a->high + margin <= b->low) return true;
    if (a->low > b->high) return false;
    int steps = PROOF_STEPS;
    expr gap = difference(b, a);
    return never_negative(margin ? one_less(gap) : gap, &steps);
}

static bool is_remainder(expr e, expr divisor) {
    return is_number(e, 0) || (at_most(integer(e, 0), 0, e) && at_most(e, 1, divisor));
}

/* ---- Division ---- */

typedef struct division {
    expr quotient, rest;
} division;

static expr common_factor(expr_pool *pool, term a, term b) {
    expr common = index_constant(pool, unit_of(a.coefficient, b.coefficient).size);
    for (expr rest = b.product; rest;) {
        expr factor = take_factor(&rest);
        if (factor->low >= 0 && remove_factor(&a.product, factor))
            common = polynomial_mul(common, factor);
    }
    return common;
}

static bool divides(expr divisor, expr e, expr *quotient) {
    expr rest;
    polynomial_divide(e, divisor, quotient, &rest);
    return is_number(rest, 0);
}

/* Shifting by a bound as far off as a symbol's would make constants whose products overflow. */
enum { NEAR = 1 << 20 };
static bool has_near_floor(expr e) { return e->low > -NEAR; }

/* Moves the terms that it can into the quotient, and then the divisors that the rest always has. */
static division divide_terms(expr a, expr divisor) {
    division out;
    polynomial_divide(a, divisor, &out.quotient, &out.rest);
    if (!is_constant(divisor) || !has_near_floor(out.rest)) return out;
    expr carried = integer(a, floor_quotient(out.rest->low, divisor->value.i));
    out.quotient = polynomial_add(out.quotient, carried);
    out.rest = difference(out.rest, polynomial_mul(carried, divisor));
    return out;
}

static division divide_index(expr a, expr divisor);

/* (g * x + r) // (g * d) is x // d when r is below g. */
static bool cancel_common_factor(expr a, expr divisor, division *out) {
    int count = term_count(a);
    term terms[count], below;
    terms_of(a, terms);
    terms_of(divisor, &below);
    for (int i = 0; i < count; i++) {
        expr factor = common_factor(a->pool, terms[i], below), reduced;
        if (!terms[i].product || is_number(factor, 1) || factor == divisor) continue;
        division first = divide_terms(a, factor);
        if (!is_remainder(first.rest, factor)) continue;
        divides(factor, divisor, &reduced);
        *out = divide_index(first.quotient, reduced);
        out->rest = polynomial_add(polynomial_mul(out->rest, factor), first.rest);
        return true;
    }
    return false;
}

/* (x // d + c) // e is (x + c * d) // (d * e), so a chain of strided windows is one division. */
static expr joined_quotient(expr a, expr divisor) {
    bool shifted = a->op == OP_ADD && is_constant(a->args[1]) && is_size(a);
    expr inner = shifted ? a->args[0] : a;
    if (inner->op != OP_FLOOR_DIV) return NULL;
    expr x = inner->args[0], d = inner->args[1];
    if (is_size(a) && (d->low <= 0 || divisor->low <= 0)) return NULL;
    if (shifted && (a->args[1]->high > NEAR || d->high > NEAR || divisor->high > NEAR ||
                    !has_near_floor(a->args[1]) || x->high > INT64_MAX / 2))
        return NULL;
    if (shifted) x = polynomial_add(x, polynomial_mul(a->args[1], d));
    return divide_index(x, polynomial_mul(d, divisor)).quotient;
}

/* For an `a` that has no term left that the divisor divides. */
static division divide_rest(expr a, expr divisor) {
    division out;
    expr ratio;
    if (is_remainder(a, divisor)) return (division){integer(a, 0), a};
    if (divisor->op != OP_ADD && cancel_common_factor(a, divisor, &out)) return out;
    if (a->op == OP_MOD && divides(divisor, a->args[1], &ratio)) {
        division inner = divide_index(a->args[0], divisor);
        return (division){divide_index(inner.quotient, ratio).rest, inner.rest};
    }
    out.rest = raw(OP_MOD, a, divisor);
    out.quotient = joined_quotient(a, divisor);
    if (!out.quotient) out.quotient = raw(OP_FLOOR_DIV, a, divisor);
    return out;
}

static division divide_index(expr a, expr divisor) {
    if (divisor->high <= 1) return (division){a, integer(a, 0)};
    division first = divide_terms(a, divisor);
    if (divisor->op == OP_ADD && !is_remainder(first.rest, divisor))
        first = (division){integer(a, 0), a};
    division out = divide_rest(first.rest, divisor);
    out.quotient = polynomial_add(out.quotient, first.quotient);
    return out;
}

static bool has_all_terms(expr sum, expr parts) {
    int in_sum = term_count(sum), in_parts = term_count(parts);
    term whole[in_sum], wanted[in_parts];
    terms_of(sum, whole);
    terms_of(parts, wanted);
    for (int i = 0; i < in_parts; i++) {
        bool found = !wanted[i].product;
        for (int j = 0; j < in_sum; j++)
            found |= whole[j].product == wanted[i].product &&
                     whole[j].coefficient == wanted[i].coefficient;
        if (!found) return false;
    }
    return !is_constant(parts);
}

/* With `low` = x % d in the sum, times `scale`: joins it to d * (x // d) or d * (x // d % e). */
static expr rejoin_digit(expr sum, expr low, expr scale) {
    expr x = low->args[0], d = low->args[1], quotient = divide_index(x, d).quotient;
    expr without = difference(sum, polynomial_mul(scale, low)), step = polynomial_mul(scale, d);
    expr partner = polynomial_mul(step, quotient);
    if (has_all_terms(without, partner))
        return polynomial_add(difference(without, partner), polynomial_mul(scale, x));
    int count = term_count(without);
    term terms[count];
    terms_of(without, terms);
    for (int i = 0; i < count; i++)
        for (expr rest = terms[i].product; rest;) {
            expr high = take_factor(&rest);
            if (high->op != OP_MOD || high->args[0] != quotient) continue;
            partner = polynomial_mul(step, high);
            if (!has_all_terms(without, partner)) continue;
            expr joined = divide_index(x, polynomial_mul(d, high->args[1])).rest;
            return polynomial_add(difference(without, partner), polynomial_mul(scale, joined));
        }
    return NULL;
}

static expr rejoin_digits(expr sum) {
    if (sum->op != OP_ADD || !has_op(sum, OP_MOD)) return sum;
    int count = term_count(sum);
    term terms[count];
    terms_of(sum, terms);
    for (int i = 0; i < count; i++)
        for (expr rest = terms[i].product; rest;) {
            expr factor = take_factor(&rest);
            if (factor->op != OP_MOD) continue;
            term cofactor = terms[i];
            remove_factor(&cofactor.product, factor);
            expr joined = rejoin_digit(sum, factor, term_value(sum->pool, cofactor));
            if (joined) return rejoin_digits(joined);
        }
    return sum;
}

/* ---- The rules ---- */

static expr decide(expr a, int margin, expr b) {
    if (at_most(a, margin, b)) return bool_constant(a->pool, true);
    return at_most(b, !margin, a) ? bool_constant(a->pool, false) : NULL;
}

/* Truncating gives 0 for all that lies between -b and 0, as exporters' (size - 1) / stride does. */
static expr truncated_quotient(expr a, expr b) {
    return b->low > 0 && a->low > -b->low ? floor_div(maximum(a, integer(a, 0)), b) : NULL;
}

static bool is_plain_size(expr e) {
    enum { DEEPEST_CASE = 32 };
    return is_size(e) && !has_op(e, OP_CHECK) && e->depth <= DEEPEST_CASE;
}

/* Whether `yes` is just what `no` comes to where `condition` holds, which fixes one size. */
static bool is_special_case(expr condition, expr yes, expr no) {
    bool *supposing = pool_supposing(yes->pool);
    if (*supposing || condition->op != OP_EQ || condition->args[0]->type != DTYPE_INDEX)
        return false;
    if (!is_plain_size(condition) || !is_plain_size(yes) || !is_plain_size(no)) return false;
    expr gap = difference(condition->args[0], condition->args[1]);
    if (gap == difference(yes, no) || gap == difference(no, yes)) return true;
    term terms[2] = {0};
    if (term_count(gap) > 2) return false;
    terms_of(gap, terms);
    term offset = terms[0].product ? terms[1] : terms[0], part = terms[!terms[0].product];
    if (offset.product || !part.product || part.coefficient <= 0 || offset.coefficient <= -NEAR ||
        offset.coefficient % part.coefficient)
        return false;
    expr value = integer(gap, -offset.coefficient / part.coefficient);
    *supposing = true;
    bool same = substitute(yes, part.product, value) == substitute(no, part.product, value);
    *supposing = false;
    return same;
}

expr simplify_index(const struct expr_node *shape) {
    if (shape->op == OP_SELECT && shape->type == DTYPE_INDEX)
        return is_special_case(shape->args[0], shape->args[1], shape->args[2]) ? shape->args[2]
                                                                               : NULL;
    if (!shape->count || shape->args[0]->type != DTYPE_INDEX) return NULL;
    expr a = shape->args[0], b = shape->args[shape->count > 1];
    switch (shape->op) {
    case OP_ADD: return rejoin_digits(polynomial_add(a, b));
    case OP_SUB: return rejoin_digits(difference(a, b));
    case OP_MUL: return polynomial_mul(a, b);
    case OP_FMA: return add(mul(a, b), shape->args[2]);
    case OP_NEG: return scaled(a, -1);
    case OP_ABS: return maximum(a, negate(a));
    case OP_DIV: return truncated_quotient(a, b);
    case OP_REM: return a->low >= 0 && b->low > 0 ? mod(a, b) : NULL;
    case OP_FLOOR_DIV: return divide_index(a, b).quotient;
    case OP_MOD: return divide_index(a, b).rest;
    case OP_MIN: return at_most(a, 0, b) ? a : at_most(b, 0, a) ? b : NULL;
    case OP_MAX: return at_most(a, 0, b) ? b : at_most(b, 0, a) ? a : NULL;
    case OP_LT: return decide(a, 1, b);
    case OP_LE: return decide(a, 0, b);
    case OP_EQ: return at_most(a, 1, b) || at_most(b, 1, a) ? bool_constant(a->pool, false) : NULL;
    default: return NULL;
    }
}
