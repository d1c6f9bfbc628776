/* Sums of products. A sum is a chain of ADD to the left, ordered by product with the constant
 * last; a term is a product, or MUL of a product and a constant. */
#include "expr/polynomial.h"

#include "expr/simplify.h"

/* Past this many terms a product is not multiplied out. */
enum { MAX_EXPANDED_TERMS = 256, MAX_TERMS = 1024 };

int term_count(expr index) {
    int count = 1;
    for (; index->op == OP_ADD; index = index->args[0]) count++;
    return count;
}

static term as_term(expr e) {
    if (is_constant(e)) return (term){e->value.i, NULL};
    if (e->op == OP_MUL && is_constant(e->args[1])) return (term){e->args[1]->value.i, e->args[0]};
    return (term){1, e};
}

void terms_of(expr index, term out[]) {
    for (; index->op == OP_ADD; index = index->args[0]) *out++ = as_term(index->args[1]);
    *out = as_term(index);
}

expr term_value(expr_pool *pool, term part) {
    if (part.product && part.coefficient == 1) return part.product;
    expr coefficient = index_constant(pool, part.coefficient);
    return part.product && part.coefficient ? raw(OP_MUL, part.product, coefficient) : coefficient;
}

static int rank_of(expr product) { return product ? product->id : INT32_MAX; }

static expr sum_of(expr_pool *pool, int count, term terms[]) {
    for (int i = 1; i < count; i++)
        for (int j = i; j > 0 && rank_of(terms[j].product) > rank_of(terms[j - 1].product); j--) {
            term moved = terms[j];
            terms[j] = terms[j - 1];
            terms[j - 1] = moved;
        }
    expr sum = NULL;
    for (int i = count - 1; i >= 0; i--) {
        if (i > 0 && terms[i - 1].product == terms[i].product) {
            terms[i - 1].coefficient =
                saturating_add(terms[i - 1].coefficient, terms[i].coefficient);
        } else if (terms[i].coefficient) {
            expr part = term_value(pool, terms[i]);
            sum = sum ? raw(OP_ADD, sum, part) : part;
        }
    }
    return sum ? sum : index_constant(pool, 0);
}

/* A sum that later algebra takes for a single factor. */
static expr sealed(expr e) { return e->op == OP_ADD ? raw(OP_BITCAST, e, NULL) : e; }

expr polynomial_add(expr a, expr b) {
    int in_a = term_count(a), in_b = term_count(b);
    if (in_a + in_b > MAX_TERMS) return polynomial_add(sealed(a), sealed(b));
    term terms[in_a + in_b], own[in_a];
    terms_of(a, own);
    terms_of(b, terms + in_a);
    /* Both are in order, so merging leaves nothing for sum_of to sort. */
    for (int i = 0, j = in_a, k = 0; i < in_a; k++) {
        // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): terms_of fills term_count terms
        bool from_b = j < in_a + in_b && rank_of(terms[j].product) > rank_of(own[i].product);
        terms[k] = from_b ? terms[j++] : own[i++];
    }
    return sum_of(a->pool, in_a + in_b, terms);
}

expr take_factor(expr *product) {
    expr whole = *product;
    *product = whole->op == OP_MUL ? whole->args[0] : NULL;
    return whole->op == OP_MUL ? whole->args[1] : whole;
}

static expr product_of(expr a, expr b) {
    if (!a || !b) return a ? a : b;
    expr a_rest = a, b_rest = b, a_last = take_factor(&a_rest), b_last = take_factor(&b_rest);
    return a_last->id > b_last->id ? raw(OP_MUL, product_of(a_rest, b), a_last)
                                   : raw(OP_MUL, product_of(a, b_rest), b_last);
}

bool remove_factor(expr *product, expr factor) {
    expr others = NULL;
    for (expr rest = *product; rest;) {
        expr last = take_factor(&rest);
        if (last == factor) {
            *product = product_of(rest, others);
            return true;
        }
        others = product_of(others, last);
    }
    return false;
}

expr polynomial_mul(expr a, expr b) {
    int in_a = term_count(a), in_b = term_count(b), count = 0;
    if (in_a > 1 && in_b > 1 && in_a * in_b > MAX_EXPANDED_TERMS)
        return polynomial_mul(sealed(a), sealed(b));
    term left[in_a], right[in_b], terms[in_a * in_b];
    terms_of(a, left);
    terms_of(b, right);
    for (int i = 0; i < in_a; i++)
        for (int j = 0; j < in_b; j++)
            terms[count++] = (term){saturating_mul(left[i].coefficient, right[j].coefficient),
                                    product_of(left[i].product, right[j].product)};
    return sum_of(a->pool, count, terms);
}

static bool divide_term(term *part, term divisor) {
    if (divisor.coefficient <= 0 || part->coefficient % divisor.coefficient) return false;
    part->coefficient /= divisor.coefficient;
    for (expr rest = divisor.product; rest;)
        if (!remove_factor(&part->product, take_factor(&rest))) return false;
    return true;
}

void polynomial_divide(expr index, expr divisor, expr *quotient, expr *rest) {
    expr leading = divisor;
    while (leading->op == OP_ADD) leading = leading->args[0];
    int count = term_count(index), moved = 0;
    term terms[count];
    terms_of(index, terms);
    for (int i = 0; i < count; i++) {
        term part = terms[i];
        if (divide_term(&part, as_term(leading))) terms[moved++] = part;
    }
    *quotient = sum_of(index->pool, moved, terms);
    expr taken = polynomial_mul(*quotient, divisor);
    *rest = polynomial_add(index, polynomial_mul(taken, index_constant(index->pool, -1)));
}

common_unit unit_of(int64_t a, int64_t b) {
    if (!b) return (common_unit){a < 0 ? -a : a, a < 0 ? -1 : 1, 0};
    common_unit next = unit_of(b, a % b);
    return (common_unit){next.size, next.of_b, next.of_a - a / b * next.of_b};
}

expr stride_along(expr index, expr leaf) {
    if (!(index->leaves & leaf->leaves)) return index_constant(index->pool, 0);
    expr stride, rest;
    polynomial_divide(index, leaf, &stride, &rest);
    return depends_on(stride, leaf) || depends_on(rest, leaf) ? NULL : stride;
}

bool moves_by_one(expr index, expr leaf) {
    expr stride = stride_along(index, leaf);
    return stride && is_number(stride, 1);
}
