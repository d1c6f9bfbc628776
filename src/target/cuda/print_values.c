/* Each primitive as C. */
#include "expr/math.h"
#include "program/gpu.h"
#include "target/cuda/printer.h"

#include <inttypes.h>
#include <string.h>

const char *type_text(frit_dtype type) { return dtype_name(type == DTYPE_INDEX ? FRIT_I64 : type); }

static frit_dtype held_as(expr e) {
    if (e->type != DTYPE_INDEX) return e->type;
    return e->low > INT32_MIN && e->high < INT32_MAX ? FRIT_I32 : FRIT_I64;
}

const char *type_of(expr e) { return type_text(held_as(e)); }

const char *fresh_name(printer *self) { return TEXT("t%d", self->counter++); }

void name_value(printer *self, expr e, const char *name) {
    map_put(self->r->memory, &self->values, e, name);
    PUSH(self->r->memory, self->known, e);
}

/* Floats are given by their bits, which no locale changes. */
static const char *literal(printer *self, frit_dtype type, scalar value) {
    if (type == FRIT_F64) return TEXT("f64_of(0x%" PRIx64 "ull)", value.u);
    if (type == FRIT_F32) {
        uint32_t bits;
        scalar_write(type, &bits, 0, value);
        return TEXT("f32_of(0x%" PRIx32 "u)", bits);
    }
    if (dtype_size(type) <= 4 && value.i >= 0 && value.i <= INT32_MAX)
        return TEXT("%d", (int)value.i);
    return TEXT("(%s)0x%" PRIx64 "ull", type_text(type), value.u);
}

static const char *real_operation(printer *self, expr e, const char *const x[]) {
    static const char *const functions[] = {
        [OP_ABS] = "fabs",  [OP_FLOOR] = "floor", [OP_CEIL] = "ceil", [OP_ROUND] = "rint",
        [OP_SQRT] = "sqrt", [OP_EXP] = "exp",     [OP_LOG] = "log",   [OP_TANH] = "tanh",
        [OP_ERF] = "erf",   [OP_SIN] = "sin",     [OP_COS] = "cos"};
    const char *suffix = e->type == FRIT_F32 ? "f" : "";
    if ((int)e->op < COUNT_OF(functions) && functions[e->op])
        return TEXT("%s%s(%s)", functions[e->op], suffix, x[0]);
    switch (e->op) {
    case OP_NEG: return TEXT("-%s", x[0]);
    case OP_FMA: return TEXT("fma%s(%s, %s, %s)", suffix, x[0], x[1], x[2]);
    case OP_MIN:
    case OP_MAX:
        if (*suffix && self->architecture >= AMPERE)
            return TEXT("%s_f32(%s, %s)", primitives[e->op].text, x[0], x[1]);
        return TEXT("%s %c %s || %s != %s ? %s : %s", x[1], e->op == OP_MIN ? '<' : '>', x[0], x[1],
                    x[1], x[1], x[0]);
    case OP_CALL:
        return TEXT("%s(%s%s%s)", libm_table[e->value.i].name, x[0], x[1] ? ", " : "",
                    x[1] ? x[1] : "");
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV: return TEXT("%s %s %s", x[0], primitives[e->op].text, x[1]);
    default:
        fail(self->r->memory, FRIT_INTERNAL, "\"%s\" has no instruction", primitives[e->op].text);
    }
}

static bool is_wide(expr e) {
    bool wide = dtype_size(held_as(e)) == 8;
    for (int i = 0; i < e->count; i++) wide |= dtype_size(held_as(e->args[i])) == 8;
    return wide;
}

static const char *floor_division(printer *self, expr e, const char *const x[], const char *u) {
    const char *divisor = e->args[1]->low > 0 ? x[1] : TEXT("(%s > 1 ? %s : 1)", x[1], x[1]);
    if (e->args[0]->low >= 0)
        return TEXT("(%s)%s %c (%s)%s", u, x[0], e->op == OP_MOD ? '%' : '/', u, divisor);
    /* Below zero, the quotient is the complement of the complement's. */
    const char *quotient = TEXT("((%s)(%s < 0 ? ~%s : %s) / (%s)%s ^ -(%s)(%s < 0))", u, x[0], x[0],
                                x[0], u, divisor, u, x[0]);
    return e->op == OP_MOD ? TEXT("(%s)%s - %s * %s", u, x[0], quotient, divisor) : quotient;
}

/* Whatever may wrap is done without a sign. No divisor traps: 0 gives 0, and -1 wraps. */
static const char *integer_operation(printer *self, expr e, const char *const x[]) {
    const char *u = is_wide(e) ? "u64" : "u32", *sign = primitives[e->op].text;
    const char *own = e->type == DTYPE_INDEX ? (is_wide(e) ? "i64" : "i32") : type_text(e->type);
    const char *sum = e->type == DTYPE_INDEX ? own : u;
    bool is_signed = dtype_is_signed(e->type);
    int last_bit = 8 * dtype_size(e->type) - 1;
    switch (e->op) {
    case OP_FMA: return TEXT("(%s)%s * %s + %s", u, x[0], x[1], x[2]);
    case OP_DIV:
    case OP_REM:
        return TEXT("!%s ? 0 : %s(%s)(%s %c %s)", x[1],
                    !is_signed ? ""
                               : TEXT("%s == -1 ? (%s)-(%s)%s : ", x[1], own, u,
                                      e->op == OP_DIV ? x[0] : "0"),
                    own, x[0], e->op == OP_DIV ? '/' : '%', x[1]);
    case OP_FLOOR_DIV:
    case OP_MOD: return floor_division(self, e, x, u);
    case OP_NEG: return TEXT("-(%s)%s", u, x[0]);
    case OP_NOT: return TEXT("%c%s", e->type == FRIT_BOOL ? '!' : '~', x[0]);
    case OP_ABS:
        return is_signed ? TEXT("%s < 0 ? -(%s)%s : (%s)%s", x[0], u, x[0], u, x[0]) : x[0];
    case OP_MIN:
    case OP_MAX:
        return TEXT("%s %c %s ? %s : %s", x[0], e->op == OP_MIN ? '<' : '>', x[1], x[0], x[1]);
    case OP_SHL: return TEXT("(%s)%s << (%s & %d)", u, x[0], x[1], last_bit);
    case OP_SHR: return TEXT("(%s)%s >> (%s & %d)", type_text(e->type), x[0], x[1], last_bit);
    case OP_AND:
    case OP_OR:
    case OP_XOR: return TEXT("%s %s %s", x[0], sign, x[1]);
    case OP_ADD:
    case OP_SUB:
    case OP_MUL: return TEXT("(%s)%s %s %s", sum, x[0], sign, x[1]);
    default: return x[0]; /* the roundings */
    }
}

static const char *conversion(printer *self, expr e, const char *x) {
    frit_dtype from = e->args[0]->type, to = e->type == DTYPE_INDEX ? FRIT_I64 : e->type;
    if (to == FRIT_BOOL) return TEXT("%s != 0", x);
    if (!dtype_is_float(from) || dtype_is_float(to)) return TEXT("(%s)%s", type_text(to), x);
    scalar lowest = scalar_lowest(to), highest = scalar_highest(to);
    return TEXT("%s != %s ? 0 : %s >= %s ? %s : %s > %s ? (%s)%s : %s", x, x, x,
                literal(self, from, (scalar){.f = (double)highest.u}), literal(self, to, highest),
                x, literal(self, from, (scalar){.f = (double)lowest.i}), type_text(to), x,
                literal(self, to, lowest));
}

static const char *operation(printer *self, expr e, const char *const x[]) {
    frit_dtype from = e->args[0]->type;
    switch (e->op) {
    case OP_SELECT: return TEXT("%s ? %s : %s", x[0], x[1], x[2]);
    case OP_EQ:
    case OP_LT:
    case OP_LE: return TEXT("%s %s %s", x[0], primitives[e->op].text, x[1]);
    case OP_CAST: return conversion(self, e, x[0]);
    case OP_BITCAST:
        return dtype_is_float(e->type) ? TEXT("%s_of(%s)", type_text(e->type), x[0])
               : dtype_is_float(from)  ? TEXT("bits_of_%s(%s)", type_text(from), x[0])
                                       : x[0];
    case OP_ENCODE:
    case OP_DECODE:
        return TEXT("%s_%s(%s)", primitives[e->op].text, dtype_name((frit_dtype)e->value.i), x[0]);
    default: return (dtype_is_float(e->type) ? real_operation : integer_operation)(self, e, x);
    }
}

/* A thread that fails goes on with 0, since others wait for it, and reports as it ends. */
static const char *check(printer *self, expr e, const char *const x[]) {
    string_list *messages = &self->code->messages;
    int number = INDEX_OF(*messages, e->ref);
    if (number == messages->count) PUSH(self->r->memory, *messages, e->ref);
    const char *found[MAX_DETAILS];
    for (int i = 0; i < MAX_DETAILS; i++) found[i] = 2 + i < e->count ? x[2 + i] : "0";
    print_line(self,
               "if (!%s && (!failed || (i64)%s < found0)) failed = %d, found0 = %s, found1 = %s, "
               "found2 = %s;",
               x[0], found[0], number + 1, found[0], found[1], found[2]);
    return TEXT("%s ? %s : 0", x[0], x[1]);
}

/* CUDA's own functions are within 2 ULP, and shorter than the polynomials for processors. */
static expr expanded(const printer *self, expr e) {
    switch (e->op) {
    case OP_EXP:
    case OP_LOG:
    case OP_TANH:
    case OP_ERF:
    case OP_SIN:
    case OP_COS: return e;
    case OP_SIGMOID: return sigmoid_from(e->args[0], exponential(negate(absolute(e->args[0]))));
    case OP_ENCODE:
        if (e->value.i == FRIT_BF16 && self->architecture >= AMPERE) return e;
        break;
    default: break;
    }
    return math_expand(e, (native_math){.fma = true, .f16 = true});
}

static const char *leaf_name(printer *self, expr e) {
    const char *name = map_get(&self->leaves, e);
    if (name) return name;
    if (e->op != OP_SYMBOL)
        fail(self->r->memory, FRIT_INTERNAL, "a kernel uses a value that it never set");
    name = TEXT("(%s)s%d", type_of(e), self->code->sizes.count);
    PUSH(self->r->memory, self->code->sizes, e);
    map_put(self->r->memory, &self->leaves, e, name);
    return name;
}

const char *print_value(printer *self, expr e) {
    if (is_constant(e)) return literal(self, held_as(e), e->value);
    if (!e->count) return leaf_name(self, e);
    if (e->op == OP_LOAD && !map_get(&self->values, e)) print_loads(self, (expr_list){&e, 1});
    const char *name = map_get(&self->values, e);
    if (name) return name;
    expr simpler = expanded(self, e);
    if (simpler != e) {
        name = print_value(self, simpler);
    } else {
        const char *x[2 + MAX_DETAILS] = {0};
        for (int i = 0; i < e->count; i++) x[i] = print_value(self, e->args[i]);
        const char *value = (e->op == OP_CHECK ? check : operation)(self, e, x);
        name = fresh_name(self);
        print_line(self, "%s %s = %s;", type_of(e), name, value);
    }
    name_value(self, e, name);
    return name;
}
