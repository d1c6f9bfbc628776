/* Indices are kept as sums of products, so that equal polynomials are the same expression. */
#pragma once

#include "expr/expr.h"

typedef struct term {
    int64_t coefficient;
    expr product; /* of factors that are no sums, ordered by id; NULL in the constant term */
} term;

/* `out` gets the terms, the last first. */
int term_count(expr index);
void terms_of(expr index, term out[]);
expr term_value(expr_pool *pool, term part);

/* The last factor of `product`, which becomes the product of the others, or NULL. */
expr take_factor(expr *product);
/* `product` without one `factor`, or false if it has none. */
bool remove_factor(expr *product, expr factor);

/* The greatest common divisor of two numbers, as the sum of their multiples. */
typedef struct common_unit {
    int64_t size, of_a, of_b;
} common_unit;

common_unit unit_of(int64_t a, int64_t b);

expr polynomial_add(expr a, expr b);
expr polynomial_mul(expr a, expr b);

/* Splits `index` into `quotient * divisor + rest`, moving every term that it can. */
void polynomial_divide(expr index, expr divisor, expr *quotient, expr *rest);
/* What `index` grows by when `leaf` grows by 1; NULL unless that is the same for every step. */
expr stride_along(expr index, expr leaf);
bool moves_by_one(expr index, expr leaf);
