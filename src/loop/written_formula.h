/* The size formulas of the loop builder: polynomials, in a form in which equal ones look alike. */
#pragma once

#include "expr/expr.h"

typedef struct monomial {
    int64_t factor; /* not 0 */
    int_list sizes; /* by number, ascending; a power repeats one */
} monomial;

/* No two terms have the same sizes. 0 has no terms. */
typedef LIST(monomial) formula;

typedef struct size_names {
    string_list by_number;
    map numbers; /* of ints, by name */
} size_names;

formula formula_number(arena *memory, int64_t value);
formula formula_size(arena *memory, int size);
formula formula_parse(arena *memory, const size_names *names, const char *source);
formula formula_product(arena *memory, formula a, formula b);

bool formula_equal(formula a, formula b);
bool formula_is_one(formula f);
/* How often `size` is a factor of `term`. */
int monomial_power(const monomial *term, int size);

const char *formula_text(arena *memory, const size_names *names, formula f);
expr formula_expr(expr_pool *pool, const expr sizes[], formula f);

/* Whether a size or an axis may have this name. */
bool is_identifier(const char *name);
