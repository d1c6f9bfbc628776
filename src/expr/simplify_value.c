/* Simplifying values. Every rule keeps the bits of the result, signed zeros included. */
#include "expr/simplify.h"
#include "expr/tape.h"

#include <math.h>

static expr fold_constants(expr_pool *pool, const struct expr_node *shape) {
    if (!shape->count || shape->op == OP_LOAD || shape->op == OP_CHECK) return NULL;
    scalar args[3];
    for (int i = 0; i < shape->count; i++) {
        if (!is_constant(shape->args[i])) return NULL;
        args[i] = shape->args[i]->value;
    }
    if (shape->op == OP_SHUFFLE) return NULL;
    /* A float constant would not keep the payload of a NaN. */
    scalar value = evaluate_primitive(shape->op, shape->type, shape->args[shape->count - 1]->type,
                                      shape->value, args, false);
    if (shape->op == OP_BITCAST && shape->type == FRIT_F32 && isnan(value.f)) return NULL;
    return constant(pool, shape->type, value);
}

static bool is_size_as_data(expr e) {
    return e->op == OP_CAST && e->type == FRIT_I64 && e->args[0]->type == DTYPE_INDEX && is_size(e);
}

/* Arithmetic on a tensor's shape becomes arithmetic on sizes, which the index rules understand. */
static expr compute_on_sizes(const struct expr_node *shape) {
    primitive op = shape->op;
    bool grows = op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_NEG || op == OP_ABS;
    if (!grows && op != OP_DIV && op != OP_REM && op != OP_MIN && op != OP_MAX && op != OP_EQ &&
        op != OP_LT && op != OP_LE && op != OP_SELECT)
        return NULL;
    expr args[3] = {shape->args[0]};
    if (op == OP_SELECT && !is_size(args[0])) return NULL;
    for (int i = op == OP_SELECT; i < shape->count; i++) {
        expr operand = shape->args[i];
        bool modest = is_constant(operand) && operand->type == FRIT_I64 &&
                      (!grows || (operand->value.i < INT32_MAX && operand->value.i > INT32_MIN));
        if (!modest && !is_size_as_data(operand)) return NULL;
        args[i] = cast(operand, DTYPE_INDEX);
    }
    return cast(expr_apply(op, args[0], args[1], args[2]), shape->type);
}

static bool is_exactly(expr e, scalar value) { return is_constant(e) && e->value.u == value.u; }

static bool has_exact_reciprocal(expr e) {
    int exponent;
    return is_constant(e) && fabs(frexp(e->value.f, &exponent)) == 0.5 && exponent > -120 &&
           exponent < 120;
}

static expr simplify_with_constant(primitive op, expr a, expr b) {
    bool real = dtype_is_float(a->type);
    scalar ones = scalar_wrap(a->type, UINT64_MAX);
    switch (op) {
    case OP_ADD: return is_exactly(b, real ? (scalar){.f = -0.0} : (scalar){0}) ? a : NULL;
    case OP_SUB:
    case OP_XOR:
    case OP_SHL:
    case OP_SHR: return is_exactly(b, (scalar){0}) ? a : NULL;
    case OP_MUL: return is_number(b, 1) ? a : !real && is_number(b, 0) ? b : NULL;
    case OP_DIV:
        if (is_number(b, 1)) return a;
        return real && has_exact_reciprocal(b) ? mul(a, number(b, 1 / b->value.f)) : NULL;
    case OP_MIN: return is_exactly(b, scalar_highest(a->type)) ? a : NULL;
    case OP_MAX: return is_exactly(b, scalar_lowest(a->type)) ? a : NULL;
    case OP_AND: return is_number(b, 0) ? b : is_exactly(b, ones) ? a : NULL;
    case OP_OR: return is_number(b, 0) ? a : is_exactly(b, ones) ? b : NULL;
    default: return NULL;
    }
}

static expr simplify_equal_operands(primitive op, expr a) {
    if (op == OP_MIN || op == OP_MAX || op == OP_AND || op == OP_OR) return a;
    bool compares = op == OP_EQ || op == OP_LE || op == OP_LT;
    if (!compares || dtype_is_float(a->type) || has_op(a, OP_CHECK)) return NULL;
    return bool_constant(a->pool, op != OP_LT);
}

static bool is_wide_integer(frit_dtype type) { return type == FRIT_I64 || type == DTYPE_INDEX; }

static expr simplify_cast(expr a, frit_dtype type) {
    if (a->type == type) return a;
    if (a->op != OP_CAST) return NULL;
    /* An integer passes through 64 signed bits unchanged. */
    frit_dtype source = a->args[0]->type;
    bool lossless = is_wide_integer(a->type) && !dtype_is_float(source) && source != FRIT_U64;
    /* Its low bits pass through any integer that is wide enough. */
    unsigned involved = DTYPE_BIT(source) | DTYPE_BIT(a->type) | DTYPE_BIT(type);
    lossless |= !(involved & ~INTEGERS) && dtype_size(type) <= dtype_size(a->type);
    return lossless ? cast(a->args[0], type) : NULL;
}

expr simplify_value(expr_pool *pool, const struct expr_node *shape) {
    expr simpler = fold_constants(pool, shape);
    if (!simpler && shape->count) simpler = compute_on_sizes(shape);
    if (simpler || !shape->count) return simpler;
    const expr *args = shape->args;
    expr a = args[0];
    switch (shape->op) {
    case OP_LOAD: return is_false(a) ? constant(pool, shape->type, (scalar){0}) : NULL;
    case OP_CHECK: return is_true(a) ? args[1] : NULL;
    case OP_SELECT:
        if (is_constant(a) || args[1] == args[2]) return is_false(a) ? args[2] : args[1];
        if (args[1]->op == OP_SELECT && args[1]->args[0] == a)
            return choose(a, args[1]->args[1], args[2]);
        if (args[2]->op == OP_SELECT && args[2]->args[0] == a)
            return choose(a, args[1], args[2]->args[2]);
        return a->op == OP_NOT ? choose(a->args[0], args[2], args[1]) : NULL;
    case OP_CAST: return simplify_cast(a, shape->type);
    case OP_BITCAST:
        if (a->type == shape->type) return a;
        return a->op == OP_BITCAST ? bitcast(a->args[0], shape->type) : NULL;
    case OP_SHORTEN:
    case OP_ENCODE: return a->op == OP_DECODE && a->value.i == shape->value.i ? a->args[0] : NULL;
    case OP_NOT:
    case OP_NEG: return a->op == shape->op ? a->args[0] : NULL;
    case OP_SHUFFLE: return a == args[1] && a->lanes == 1 ? a : NULL;
    default: break;
    }
    if (primitives[shape->op].operands != 2) return NULL;
    if (a == args[1]) return simplify_equal_operands(shape->op, a);
    return is_constant(args[1]) ? simplify_with_constant(shape->op, a, args[1]) : NULL;
}
