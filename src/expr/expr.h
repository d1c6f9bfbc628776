/* Expressions for sizes, indices and values.
 *
 * They are interned, so equal expressions are the same pointer, and simplified as they are made.
 * Each knows its pool, so `mul(a, b)` needs no context. Both operands have the same type unless
 * said otherwise. Narrow floats are f32 here, and tiny integers i8 or u8 (see dtype_computed).
 * All of an expression is always evaluated, both sides of a `choose` too; what must not happen
 * under some condition is a guard on a load or a check (see `guarded`). */
#pragma once

#include "base/containers.h"
#include "base/dtype.h"

/* name, text, operands (-1: any number), rough cost in vector instructions */
#define PRIMITIVES(X)                                                                              \
    X(CONST, "const", 0, 0)                                                                        \
    X(SYMBOL, "symbol", 0, 0)     /* a size known at run time; value: its slot; ref: its name */   \
    X(AXIS, "axis", 0, 0)         /* a loop index, at least 0; ref: the expr it stays below */     \
    X(VARIABLE, "variable", 0, 0) /* an accumulator or register */                                 \
    X(LANE, "lane", 0, 0)         /* 0, 1, 2... across a vector */                                 \
    X(LOAD, "load", -1, 0)   /* guard, indices; ref: the buffer; value: lanes in a row, or 0 */    \
    X(CHECK, "check", -1, 2) /* ok, value, details; ref: the message */                            \
    X(ADD, "+", 2, 1)                                                                              \
    X(SUB, "-", 2, 1)                                                                              \
    X(MUL, "*", 2, 1)                                                                              \
    X(DIV, "/", 2, 6)        /* integers truncate, and give 0 for a zero divisor */                \
    X(REM, "rem", 2, 30)     /* has the sign of the dividend, as C's % and fmod */                 \
    X(FLOOR_DIV, "//", 2, 0) /* of indices, by a divisor that is positive wherever it matters */   \
    X(MOD, "%", 2, 0)        /* what FLOOR_DIV leaves */                                           \
    X(FMA, "fma", 3, 1)                                                                            \
    X(DOT, "dot", 3, 1) /* two words and a total; see `dot_words` */                               \
    X(NEG, "neg", 1, 1)                                                                            \
    X(ABS, "abs", 1, 1)                                                                            \
    X(MIN, "min", 2, 2) /* NaN passes through */                                                   \
    X(MAX, "max", 2, 2)                                                                            \
    X(EQ, "==", 2, 1)                                                                              \
    X(LT, "<", 2, 1)                                                                               \
    X(LE, "<=", 2, 1)                                                                              \
    X(AND, "&", 2, 1) /* bitwise, on integers and bool */                                          \
    X(OR, "|", 2, 1)                                                                               \
    X(XOR, "^", 2, 1)                                                                              \
    X(NOT, "not", 1, 1)                                                                            \
    X(SHL, "<<", 2, 1) /* the count is taken modulo the width */                                   \
    X(SHR, ">>", 2, 1) /* arithmetic for signed types */                                           \
    X(SELECT, "select", 3, 1)                                                                      \
    X(CAST, "cast", 1, 1) /* as scalar_convert */                                                  \
    X(BITCAST, "bitcast", 1, 0)                                                                    \
    X(ENCODE, "encode", 1, 1) /* f32 to the bits of the narrow float in `value` */                 \
    X(DECODE, "decode", 1, 1)                                                                      \
    X(SHORTEN, "shorten", 1, 1) /* ENCODE to bf16 for a DOT: subnormals may become zero */         \
    X(JOIN, "join", 2, 1)       /* the bits of two u8 or two u16, the first lowest */              \
    X(FLOOR, "floor", 1, 1)                                                                        \
    X(CEIL, "ceil", 1, 1)                                                                          \
    X(ROUND, "round", 1, 1) /* ties to even */                                                     \
    X(SQRT, "sqrt", 1, 8)                                                                          \
    X(LDEXP, "ldexp", 2, 1) /* f32 a * 2^b, for 1/4 <= |a| <= 4 and whole |b| <= 200; or a NaN */  \
    X(LIMIT, "limit", 2, 1) /* f32 a held within -b and b; for a NaN, either of those */           \
    X(EXP, "exp", 1, 12)                                                                           \
    X(LOG, "log", 1, 20)                                                                           \
    X(TANH, "tanh", 1, 20)                                                                         \
    X(SIGMOID, "sigmoid", 1, 20)                                                                   \
    X(ERF, "erf", 1, 20)                                                                           \
    X(SIN, "sin", 1, 50)                                                                           \
    X(COS, "cos", 1, 50)                                                                           \
    X(CALL, "call", -1, 300)    /* of the C library, on f64; value: its libm_function */           \
    X(SHUFFLE, "shuffle", 2, 1) /* lanes picked from two vectors; ref: their int positions */

typedef enum primitive {
#define X(name, ...) OP_##name,
    PRIMITIVES(X)
#undef X
} primitive;

typedef struct primitive_facts {
    const char *text;
    int operands, cost;
} primitive_facts;

extern const primitive_facts primitives[];

typedef struct expr_pool expr_pool;
typedef const struct expr_node *expr;
typedef LIST(expr) expr_list;

struct expr_node {
    primitive op;
    frit_dtype type;
    int lanes; /* above 1 only in kernels, where a scalar operand stands for all lanes */
    int count;
    scalar value;
    const void *ref;
    const expr *args;

    /* Derived from the above. */
    expr_pool *pool;
    int id;            /* operands have lower ids */
    int depth;         /* of the tree below */
    int typical;       /* of a symbol: what cost models take it for, if not their default */
    int64_t low, high; /* bounds of an index, both included */
    uint64_t leaves;   /* a bit for each symbol, axis, variable and lane below, modulo 64 */
    uint64_t ops;      /* a bit for each primitive here and below */
    uint64_t mark;     /* of the latest search that met it */
};

enum { MAX_OPERANDS = FRIT_MAX_RANK + 1, MOST_LANES = 64 };

expr_pool *expr_pool_new(arena *memory);
arena *pool_arena(const expr_pool *pool);
uint64_t pool_next_mark(expr_pool *pool);
static inline arena *expr_arena(expr e) { return pool_arena(e->pool); }

/* Makes `shape`'s operation on its first seven fields, simplified. */
expr expr_make(expr_pool *pool, struct expr_node shape);
/* The same operation as `e` on other operands. */
expr expr_remake(expr e, const expr args[]);
/* An operation whose type follows from its operands. Unused operands are NULL. */
expr expr_apply(primitive op, expr a, expr b, expr c);

/* ---- Leaves ---- */

/* A narrow float type gives an f32 constant. */
expr constant(expr_pool *pool, frit_dtype type, scalar value);
/* `value`, in the type of `like`. */
expr number(expr like, double value);
expr integer(expr like, int64_t value);
static inline expr index_constant(expr_pool *pool, int64_t value) {
    return constant(pool, DTYPE_INDEX, (scalar){.i = value});
}
static inline expr bool_constant(expr_pool *pool, bool value) {
    return constant(pool, FRIT_BOOL, (scalar){.i = value});
}
/* Each call of these four gives a leaf that equals no other. */
expr symbol_new(expr_pool *pool, const char *name, int slot, int64_t low, int64_t high);
expr axis_new(expr end);
expr axis_within(expr_pool *pool, expr end, int64_t high); /* `end` is a size, or NULL */
expr variable_new(expr_pool *pool, frit_dtype type, int lanes);
expr lane_index(expr_pool *pool, int lanes);

/* Sets a symbol's `typical`, and gives the symbol. */
expr symbol_expect(expr leaf, int typical);

/* ---- Questions ---- */

static inline bool is_constant(expr e) { return e->op == OP_CONST; }
/* Whether `e` is this constant, in whatever type. */
bool is_number(expr e, double value);
static inline bool is_true(expr e) { return is_constant(e) && e->value.i; }
static inline bool is_false(expr e) { return is_constant(e) && !e->value.i; }
static inline bool has_op(expr e, primitive op) { return e->ops >> op & 1; }
/* Whether an index is the same all through a kernel: made of symbols and constants alone. */
bool is_size(expr e);
bool depends_on(expr e, expr leaf);

/* ---- Operations ---- */

#define UNARY(name, op)                                                                            \
    static inline expr name(expr a) { return expr_apply(op, a, NULL, NULL); }
#define BINARY(name, op)                                                                           \
    static inline expr name(expr a, expr b) { return expr_apply(op, a, b, NULL); }
// clang-format off
BINARY(add, OP_ADD) BINARY(sub, OP_SUB) BINARY(mul, OP_MUL) BINARY(divide, OP_DIV)
BINARY(rem, OP_REM) BINARY(floor_div, OP_FLOOR_DIV) BINARY(mod, OP_MOD)
BINARY(minimum, OP_MIN) BINARY(maximum, OP_MAX)
BINARY(equal, OP_EQ) BINARY(less, OP_LT) BINARY(less_equal, OP_LE)
BINARY(both, OP_AND) BINARY(either, OP_OR) BINARY(differ, OP_XOR) UNARY(invert, OP_NOT)
BINARY(shift_left, OP_SHL) BINARY(shift_right, OP_SHR) BINARY(scale_by_power_of_two, OP_LDEXP)
UNARY(negate, OP_NEG) UNARY(absolute, OP_ABS) UNARY(square_root, OP_SQRT)
UNARY(round_down, OP_FLOOR) UNARY(round_up, OP_CEIL) UNARY(round_even, OP_ROUND)
UNARY(exponential, OP_EXP) UNARY(logarithm, OP_LOG) UNARY(hyperbolic_tangent, OP_TANH)
UNARY(sigmoid, OP_SIGMOID) UNARY(error_function, OP_ERF) UNARY(sine, OP_SIN) UNARY(cosine, OP_COS)
#undef UNARY
#undef BINARY

static inline expr multiply_add(expr a, expr b, expr c) { return expr_apply(OP_FMA, a, b, c); }
// clang-format on
static inline expr choose(expr condition, expr yes, expr no) {
    return expr_apply(OP_SELECT, condition, yes, no);
}
static inline expr not_equal(expr a, expr b) { return invert(equal(a, b)); }
static inline expr is_nan(expr a) { return not_equal(a, a); }
static inline expr plus(expr a, int64_t b) { return add(a, integer(a, b)); }
static inline expr times(expr a, int64_t b) { return mul(a, integer(a, b)); }
static inline expr ceil_div(expr a, expr b) { return floor_div(add(a, plus(b, -1)), b); }

/* It gives dtype_computed(type), after rounding or wrapping to `type`. */
expr cast(expr value, frit_dtype type);
/* As an f32 that rounds to any narrower type as `value` itself does. */
expr cast_for_narrowing(expr value);
/* Between a value of `dtype` and what memory holds of it, which has dtype_stored(dtype). */
expr to_stored(expr value, frit_dtype dtype);
expr from_stored(expr bits, frit_dtype dtype);
expr bitcast(expr value, frit_dtype type);
expr encode(expr value, frit_dtype narrow);
expr decode(expr bits, frit_dtype narrow);
expr shuffle(expr a, expr b, int lanes, const int positions[]);

/* `total` plus the products of the parts of two u32 words. The parts of `a` are of type `part`:
 * bf16, with an f32 total and subnormals as zero; or i16, i8 or u8, with an i32 total that wraps.
 * Those of `b` are the same, but always signed. */
expr dot_words(frit_dtype part, expr a, expr b, expr total);
/* The bits that stand for `value` as a part of a word, as u8 or u16. */
expr word_part(frit_dtype part, expr value);
expr join(expr low, expr high);

/* name, operands */
// clang-format off
#define LIBM_FUNCTIONS(X)                                                                          \
    X(log, 1) X(erf, 1) X(sin, 1) X(cos, 1) X(pow, 2)                                              \
    X(fmod, 2) X(log1p, 1) X(expm1, 1) X(tan, 1) X(asin, 1) X(acos, 1) X(atan, 1)                  \
    X(sinh, 1) X(cosh, 1) X(asinh, 1) X(acosh, 1) X(atanh, 1)
// clang-format on

typedef enum libm_function {
#define X(name, operands) LIBM_##name,
    LIBM_FUNCTIONS(X)
#undef X
        LIBM_COUNT
} libm_function;

typedef struct libm_entry {
    const char *name;
    union {
        double (*of_1)(double);
        double (*of_2)(double, double);
    };
} libm_entry;

extern const libm_entry libm_table[LIBM_COUNT];

/* One lane at a time, in f64, so for rare functions only. `b` is NULL for a unary one. */
expr call_libm(libm_function function, expr a, expr b);

/* In the message of a check, each DETAIL stands for the next of its details. */
#define DETAIL "\x01"
enum { MAX_DETAILS = 3 };
typedef struct details {
    expr at[MAX_DETAILS]; /* integers; of several failures, the lowest first detail is reported */
} details;

/* `value`, but the run fails unless `ok`. The arena's context stands before the message. */
expr checked(expr ok, expr value, const char *message, details found);
/* The message with its details filled in. */
frit_error *check_error(frit_status status, const char *message, const int64_t found[MAX_DETAILS]);

/* `b`, but the run fails if it is an integer zero. */
static inline expr checked_divisor(expr b) {
    if (dtype_is_float(b->type)) return b;
    return checked(not_equal(b, integer(b, 0)), b, "integer division by zero", (details){0});
}
