/* What the files that make expressions share. */
#pragma once

#include "expr/expr.h"

/* The node exactly as described. */
expr expr_intern(expr_pool *pool, struct expr_node shape);
/* The same for an operation on indices. `b` may be NULL. */
static inline expr raw(primitive op, expr a, expr b) {
    return expr_intern(
        a->pool, (struct expr_node){op, DTYPE_INDEX, .count = b ? 2 : 1, .args = (expr[]){a, b}});
}

/* Each gives a simpler equal of `shape`, which is not interned yet, or NULL. */
expr simplify_value(expr_pool *pool, const struct expr_node *shape);
expr simplify_index(const struct expr_node *shape);

/* Sets `low` and `high`. INT64_MIN and INT64_MAX stand for no bound. */
void bound_index(struct expr_node *node);

static inline int64_t saturating_add(int64_t a, int64_t b) {
    int64_t sum;
    return !__builtin_add_overflow(a, b, &sum) ? sum : a < 0 ? INT64_MIN : INT64_MAX;
}

static inline int64_t saturating_mul(int64_t a, int64_t b) {
    int64_t product;
    if (!__builtin_mul_overflow(a, b, &product)) return product;
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

/* A divisor below 1 counts as 1. */
int64_t floor_quotient(int64_t a, int64_t b);

/* Set while a case is tried, so that the choices within it do not each try cases of their own. */
bool *pool_supposing(expr_pool *pool);
