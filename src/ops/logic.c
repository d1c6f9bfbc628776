/* Comparisons, logic, bit operations and selection. */
#include "ops/common.h"

#include <math.h>

static expr is_equal(const expr in[]) { return equal(in[0], in[1]); }
static expr is_less(const expr in[]) { return less(in[0], in[1]); }
static expr is_at_most(const expr in[]) { return less_equal(in[0], in[1]); }
static expr is_greater(const expr in[]) { return less(in[1], in[0]); }
static expr is_at_least(const expr in[]) { return less_equal(in[1], in[0]); }
static expr is_not_a_number(const expr in[]) { return is_nan(in[0]); }

static expr is_infinite(const expr in[]) {
    expr x = in[0], never = bool_constant(x->pool, false);
    return either(is_true(in[1]) ? equal(x, number(x, -INFINITY)) : never,
                  is_true(in[2]) ? equal(x, number(x, INFINITY)) : never);
}

static expr and_of(const expr in[]) { return both(in[0], in[1]); }
static expr or_of(const expr in[]) { return either(in[0], in[1]); }
static expr xor_of(const expr in[]) { return differ(in[0], in[1]); }
static expr not_of(const expr in[]) { return invert(in[0]); }
static expr where(const expr in[]) { return choose(in[0], in[1], in[2]); }

/* A count outside the type's width shifts every bit out. */
static expr shifted(const expr in[]) {
    expr x = in[0], count = in[1], width = integer(x, INT64_C(8) * dtype_size(x->type));
    bool rightwards = is_true(in[2]);
    expr emptied = zero_like(x);
    if (rightwards && dtype_is_signed(x->type)) emptied = shift_right(x, plus(width, -1));
    return choose(in_range(count, width), (rightwards ? shift_right : shift_left)(x, count),
                  emptied);
}

const op_def logic_ops[] = {
    {"Equal", .commutes = true, A_B_TO_C, .types = ALL_DTYPES, .pointwise = is_equal},
    {"Less", A_B_TO_C, .types = NUMBERS, .pointwise = is_less},
    {"LessOrEqual", A_B_TO_C, .types = NUMBERS, .pointwise = is_at_most},
    {"Greater", A_B_TO_C, .types = NUMBERS, .pointwise = is_greater},
    {"GreaterOrEqual", A_B_TO_C, .types = NUMBERS, .pointwise = is_at_least},
    {"IsNaN", X_TO_Y, .types = FLOATS | FLOAT8S, .pointwise = is_not_a_number},
    {"IsInf", X_TO_Y, .types = FLOATS | FLOAT8S,
     .attributes = {{"detect_negative", FRIT_ATTR_INT, 1}, {"detect_positive", FRIT_ATTR_INT, 1}},
     .pointwise = is_infinite},
    {"And", .commutes = true, A_B_TO_C, .types = BOOLS, .pointwise = and_of},
    {"Or", .commutes = true, A_B_TO_C, .types = BOOLS, .pointwise = or_of},
    {"Xor", .commutes = true, A_B_TO_C, .types = BOOLS, .pointwise = xor_of},
    {"Not", X_TO_Y, .types = BOOLS, .pointwise = not_of},
    {"BitwiseAnd", .commutes = true, A_B_TO_C, .types = INTEGERS, .pointwise = and_of},
    {"BitwiseOr", .commutes = true, A_B_TO_C, .types = INTEGERS, .pointwise = or_of},
    {"BitwiseXor", .commutes = true, A_B_TO_C, .types = INTEGERS, .pointwise = xor_of},
    {"BitwiseNot", X_TO_Y, .types = INTEGERS, .pointwise = not_of},
    {"BitShift", .inputs = {{"X"}, {"Y"}}, .outputs = {"Z"}, .types = INTEGERS,
     .attributes = {{"direction", FRIT_ATTR_STRING, .required = true,
                     .choices = {"LEFT", "RIGHT"}}},
     .pointwise = shifted},
    {"Where", .inputs = {{"condition", BOOLS}, {"X"}, {"Y"}}, .outputs = {"output"},
     .types = ALL_DTYPES, .pointwise = where},
    {0},
};
