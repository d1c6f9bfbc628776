/* What each primitive means. */
#include "expr/simplify.h"
#include "expr/tape.h"

#include <float.h>
#include <math.h>

static double evaluate_real(primitive op, bool single, scalar value, const scalar args[]) {
    double a = args[0].f;
    switch (op) {
    case OP_ADD: return a + args[1].f;
    case OP_SUB: return a - args[1].f;
    case OP_MUL: return a * args[1].f;
    case OP_DIV: return a / args[1].f;
    case OP_REM: return fmod(a, args[1].f);
    case OP_FMA:
        return single ? fmaf((float)a, (float)args[1].f, (float)args[2].f)
                      : fma(a, args[1].f, args[2].f);
    case OP_NEG: return -a;
    case OP_ABS: return fabs(a);
    case OP_MIN: return isnan(a) || a < args[1].f ? a : args[1].f;
    case OP_MAX: return isnan(a) || a > args[1].f ? a : args[1].f;
    case OP_FLOOR: return floor(a);
    case OP_CEIL: return ceil(a);
    case OP_ROUND: return nearbyint(a);
    case OP_SQRT: return sqrt(a);
    case OP_LDEXP: return a * exp2(args[1].f);
    case OP_LIMIT: return copysign(fmin(fabs(a), args[1].f), a);
    case OP_EXP: return exp(a);
    case OP_LOG: return log(a);
    case OP_TANH: return tanh(a);
    case OP_SIGMOID: return a < 0 ? exp(a) / (1 + exp(a)) : 1 / (1 + exp(-a));
    case OP_ERF: return erf(a);
    case OP_SIN: return sin(a);
    case OP_COS: return cos(a);
    default: break;
    }
    const libm_entry *function = &libm_table[value.i];
    return value.i == LIBM_pow || value.i == LIBM_fmod ? function->of_2(a, args[1].f)
                                                       : function->of_1(a);
}

static bool is_less(frit_dtype type, scalar a, scalar b) {
    return dtype_is_float(type) ? a.f < b.f : dtype_is_signed(type) ? a.i < b.i : a.u < b.u;
}

static bool is_equal(frit_dtype type, scalar a, scalar b) {
    return dtype_is_float(type) ? a.f == b.f : a.i == b.i;
}

static uint64_t evaluate_integer(primitive op, frit_dtype type, const scalar args[]) {
    scalar a = args[0], b = args[primitives[op].operands > 1];
    bool is_signed = dtype_is_signed(type), is_index = type == DTYPE_INDEX;
    int shift = (int)(b.u & (8u * (unsigned)dtype_size(type) - 1));
    switch (op) {
    case OP_ADD: return is_index ? (uint64_t)saturating_add(a.i, b.i) : a.u + b.u;
    case OP_SUB: return a.u - b.u;
    case OP_MUL: return is_index ? (uint64_t)saturating_mul(a.i, b.i) : a.u * b.u;
    case OP_FMA: return a.u * b.u + args[2].u;
    case OP_DIV:
        return !b.u ? 0 : !is_signed ? a.u / b.u : b.i == -1 ? -a.u : (uint64_t)(a.i / b.i);
    case OP_REM: return !b.u ? 0 : !is_signed ? a.u % b.u : b.i == -1 ? 0 : (uint64_t)(a.i % b.i);
    case OP_FLOOR_DIV: return (uint64_t)floor_quotient(a.i, b.i);
    case OP_MOD: return b.i <= 1 ? 0 : a.u - (uint64_t)floor_quotient(a.i, b.i) * b.u;
    case OP_NEG: return -a.u;
    case OP_ABS: return is_signed && a.i < 0 ? -a.u : a.u;
    case OP_MIN: return is_less(type, a, b) ? a.u : b.u;
    case OP_MAX: return is_less(type, a, b) ? b.u : a.u;
    case OP_AND: return a.u & b.u;
    case OP_OR: return a.u | b.u;
    case OP_XOR: return a.u ^ b.u;
    case OP_NOT: return ~a.u;
    case OP_SHL: return a.u << shift;
    case OP_SHR: return is_signed ? (uint64_t)(a.i >> shift) : a.u >> shift;
    default: return a.u; /* the roundings */
    }
}

static float flushed(double value) {
    return fabs(value) < FLT_MIN ? copysignf(0, (float)value) : (float)value;
}

/* The highest part comes first, as in x86's instruction. */
static scalar evaluate_dot(frit_dtype part, const scalar args[]) {
    uint32_t words[] = {(uint32_t)args[0].u, (uint32_t)args[1].u};
    scalar total = args[2];
    for (int i = 4 / dtype_size(part) - 1; i >= 0; i--) {
        scalar a = scalar_read(part, &words[0], i),
               b = scalar_read(part == FRIT_U8 ? FRIT_I8 : part, &words[1], i);
        if (part == FRIT_BF16)
            total.f = flushed(fmaf(flushed(a.f), flushed(b.f), flushed(total.f)));
        else
            total = scalar_wrap(FRIT_I32, total.u + a.u * b.u);
    }
    return total;
}

scalar evaluate_primitive(primitive op, frit_dtype type, frit_dtype from, scalar value,
                          const scalar args[], bool wide) {
    uint64_t bits = 0;
    switch (op) {
    case OP_SELECT: return args[0].i ? args[1] : args[2];
    case OP_EQ: return (scalar){.i = is_equal(from, args[0], args[1])};
    case OP_LT: return (scalar){.i = is_less(from, args[0], args[1])};
    case OP_LE:
        return (scalar){.i = is_less(from, args[0], args[1]) || is_equal(from, args[0], args[1])};
    case OP_CAST: return scalar_convert(args[0], from, type);
    case OP_BITCAST: scalar_write(from, &bits, 0, args[0]); return scalar_read(type, &bits, 0);
    case OP_DOT: return evaluate_dot((frit_dtype)value.i, args);
    case OP_JOIN: return (scalar){.u = args[0].u | args[1].u << 8 * dtype_size(from)};
    case OP_SHORTEN:
    case OP_ENCODE: return (scalar){.u = narrow_float_encode((frit_dtype)value.i, args[0].f)};
    case OP_DECODE:
        return (scalar){.f = narrow_float_decode((frit_dtype)value.i, (uint16_t)args[0].u)};
    default: break;
    }
    if (!dtype_is_float(type)) return scalar_wrap(type, evaluate_integer(op, type, args));
    bool single = type == FRIT_F32 && !wide;
    double real = evaluate_real(op, single, value, args);
    return (scalar){.f = single ? (float)real : real};
}
