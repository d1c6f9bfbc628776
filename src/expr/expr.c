/* The pool of expressions, and the ways to make one. */
#include "expr/simplify.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const primitive_facts primitives[] = {
#define X(name, text, operands, cost) {text, operands, cost},
    PRIMITIVES(X)
#undef X
};

const libm_entry libm_table[LIBM_COUNT] = {
#define X(name, operands) {#name, .of_##operands = (name)},
    LIBM_FUNCTIONS(X)
#undef X
};

struct expr_pool {
    arena *memory;
    expr *table;
    size_t capacity;
    int node_count, leaf_count;
    uint64_t latest_mark;
    map patterns;
    bool supposing;
};

expr_pool *expr_pool_new(arena *memory) {
    expr_pool *pool = NEW(memory, expr_pool);
    pool->memory = memory;
    return pool;
}

arena *pool_arena(const expr_pool *pool) { return pool->memory; }

uint64_t pool_next_mark(expr_pool *pool) { return ++pool->latest_mark; }

bool *pool_supposing(expr_pool *pool) { return &pool->supposing; }

static expr *find_slot(const expr_pool *pool, expr key) {
    const uint64_t odd = UINT64_C(0x9E3779B97F4A7C15);
    uint64_t hash = (key->op * 64u + key->type + (uintptr_t)key->ref) * odd;
    hash = (hash ^ key->value.u ^ key->value.u >> 32) * odd;
    for (int i = 0; i < key->count; i++) hash = (hash + (uint64_t)key->args[i]->id) * odd;
    for (hash >>= 32;; hash++) {
        expr *slot = &pool->table[hash & (pool->capacity - 1)], old = *slot;
        if (!old) return slot;
        bool same = old->op == key->op && old->type == key->type && old->lanes == key->lanes &&
                    old->count == key->count && old->value.u == key->value.u &&
                    old->ref == key->ref;
        for (int i = 0; same && i < key->count; i++) same = old->args[i] == key->args[i];
        if (same) return slot;
    }
}

static void grow(expr_pool *pool) {
    const expr *old = pool->table;
    size_t old_capacity = pool->capacity;
    pool->table = NEW_ARRAY(pool->memory, expr, old_capacity ? 4 * old_capacity : 1024);
    pool->capacity = old_capacity ? 4 * old_capacity : 1024;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i]) *find_slot(pool, old[i]) = old[i];
}

static struct expr_node *node_new(expr_pool *pool, const struct expr_node *shape) {
    struct expr_node *node = NEW(pool->memory, struct expr_node);
    *node = (struct expr_node){shape->op,
                               shape->type,
                               shape->lanes,
                               shape->count,
                               shape->value,
                               shape->ref,
                               .pool = pool,
                               .id = pool->node_count++,
                               .ops = UINT64_C(1) << shape->op};
    node->args = (expr *)arena_copy(pool->memory, (const void *)shape->args, (size_t)shape->count,
                                    sizeof(expr));
    for (int i = 0; i < node->count; i++) {
        expr operand = node->args[i];
        node->leaves |= operand->leaves;
        node->ops |= operand->ops;
        if (operand->depth >= node->depth) node->depth = operand->depth + 1;
    }
    if (!node->count && node->op != OP_CONST) node->leaves = UINT64_C(1) << pool->leaf_count++ % 64;
    bound_index(node);
    return node;
}

/* Loads and shuffles say how many lanes they give; all else has as many as its operands. */
static void settle_lanes(struct expr_node *shape) {
    if (!shape->lanes) shape->lanes = 1;
    for (int i = 0; i < shape->count && shape->op != OP_SHUFFLE; i++)
        if (shape->args[i]->lanes > shape->lanes) shape->lanes = shape->args[i]->lanes;
}

expr expr_intern(expr_pool *pool, struct expr_node shape) {
    settle_lanes(&shape);
    if (2 * (size_t)pool->node_count >= pool->capacity) grow(pool);
    expr *slot = find_slot(pool, &shape);
    if (!*slot) *slot = node_new(pool, &shape);
    return *slot;
}

static bool commutes(primitive op) {
    return op == OP_ADD || op == OP_MUL || op == OP_MIN || op == OP_MAX || op == OP_EQ ||
           op == OP_AND || op == OP_OR || op == OP_XOR;
}

expr expr_make(expr_pool *pool, struct expr_node shape) {
    expr swapped[2];
    if (commutes(shape.op) && is_constant(shape.args[0])) {
        swapped[0] = shape.args[1];
        swapped[1] = shape.args[0];
        shape.args = swapped;
    }
    expr simpler = simplify_value(pool, &shape);
    if (!simpler) simpler = simplify_index(&shape);
    return simpler ? simpler : expr_intern(pool, shape);
}

expr expr_remake(expr e, const expr args[]) {
    int lanes = e->op == OP_SHUFFLE ? e->lanes : e->op == OP_LOAD ? (int)e->value.i : 1;
    return expr_make(e->pool,
                     (struct expr_node){e->op, e->type, lanes, e->count, e->value, e->ref, args});
}

expr expr_apply(primitive op, expr a, expr b, expr c) {
    expr args[] = {a, b, c};
    int count = c ? 3 : b ? 2 : 1;
    frit_dtype type = args[count - 1]->type;
    for (int i = 0; i < count; i++) {
        frit_dtype expected = op == OP_SELECT && i == 0 ? FRIT_BOOL : type;
        if (args[i]->type != expected)
            fail(expr_arena(a), FRIT_INTERNAL, "\"%s\" got %s where it needs %s",
                 primitives[op].text, dtype_name(args[i]->type), dtype_name(expected));
    }
    if (op == OP_EQ || op == OP_LT || op == OP_LE) type = FRIT_BOOL;
    return expr_make(a->pool, (struct expr_node){op, type, .count = count, .args = args});
}

expr constant(expr_pool *pool, frit_dtype type, scalar value) {
    type = dtype_computed(type);
    if (type == FRIT_F32) value.f = rounded_to_f32(value.f);
    return expr_intern(pool, (struct expr_node){OP_CONST, type, .value = value});
}

expr number(expr like, double value) {
    return constant(like->pool, like->type,
                    scalar_convert((scalar){.f = value}, FRIT_F64, like->type));
}

expr integer(expr like, int64_t value) {
    return constant(like->pool, like->type,
                    scalar_convert((scalar){.i = value}, FRIT_I64, like->type));
}

expr symbol_new(expr_pool *pool, const char *name, int slot, int64_t low, int64_t high) {
    struct expr_node *node = node_new(
        pool, &(struct expr_node){OP_SYMBOL, DTYPE_INDEX, 1, .value.i = slot, .ref = name});
    node->low = low;
    node->high = high;
    return node;
}

expr axis_within(expr_pool *pool, expr end, int64_t high) {
    struct expr_node *node =
        node_new(pool, &(struct expr_node){OP_AXIS, DTYPE_INDEX, 1, .ref = end});
    node->low = 0;
    node->high = high;
    return node;
}

expr symbol_expect(expr leaf, int typical) {
    ((struct expr_node *)leaf)->typical = typical;
    return leaf;
}

expr axis_new(expr end) {
    /* Any other end could go stale, as rewriting does not reach it here. */
    return axis_within(end->pool, is_size(end) ? end : NULL,
                       end->high == INT64_MAX ? INT64_MAX
                       : end->high > 0        ? end->high - 1
                                              : 0);
}

expr variable_new(expr_pool *pool, frit_dtype type, int lanes) {
    return node_new(pool, &(struct expr_node){OP_VARIABLE, type, lanes});
}

expr lane_index(expr_pool *pool, int lanes) {
    if (lanes == 1) return index_constant(pool, 0);
    return expr_intern(pool, (struct expr_node){OP_LANE, DTYPE_INDEX, .lanes = lanes});
}

bool is_number(expr e, double value) {
    return is_constant(e) && scalar_convert(e->value, e->type, FRIT_F64).f == value;
}

bool is_size(expr e) {
    return !has_op(e, OP_AXIS) && !has_op(e, OP_VARIABLE) && !has_op(e, OP_LANE) &&
           !has_op(e, OP_LOAD);
}

static expr convert(primitive op, expr value, frit_dtype type, frit_dtype narrow) {
    return expr_make(value->pool,
                     (struct expr_node){op, type, .count = 1, .value.i = narrow, .args = &value});
}

expr bitcast(expr value, frit_dtype type) { return convert(OP_BITCAST, value, type, 0); }
expr encode(expr value, frit_dtype narrow) {
    return convert(OP_ENCODE, value, dtype_stored(narrow), narrow);
}
expr decode(expr bits, frit_dtype narrow) { return convert(OP_DECODE, bits, FRIT_F32, narrow); }

expr dot_words(frit_dtype part, expr a, expr b, expr total) {
    return expr_make(a->pool, (struct expr_node){OP_DOT, total->type, .count = 3, .value.i = part,
                                                 .args = (expr[]){a, b, total}});
}

expr word_part(frit_dtype part, expr value) {
    if (part == FRIT_BF16) return convert(OP_SHORTEN, value, FRIT_U16, FRIT_BF16);
    return cast(value, dtype_size(part) == 1 ? FRIT_U8 : FRIT_U16);
}

expr join(expr low, expr high) {
    return expr_make(low->pool,
                     (struct expr_node){OP_JOIN, low->type == FRIT_U8 ? FRIT_U16 : FRIT_U32,
                                        .count = 2, .args = (expr[]){low, high}});
}

/* An inexact result is made odd, so that rounding it again is as good as rounding once. */
static expr to_f32_rounding_to_odd(expr wide) {
    expr nearest = cast(wide, FRIT_F32), back = cast(nearest, FRIT_F64);
    expr bits = bitcast(nearest, FRIT_U32);
    expr truncated = sub(bits, cast(less(absolute(wide), absolute(back)), FRIT_U32));
    return bitcast(either(truncated, cast(not_equal(wide, back), FRIT_U32)), FRIT_F32);
}

expr cast_for_narrowing(expr value) {
    bool exact = value->type == FRIT_F32 || dtype_size(value->type) < 4;
    return exact ? cast(value, FRIT_F32) : to_f32_rounding_to_odd(cast(value, FRIT_F64));
}

static expr low_bits(expr value, frit_dtype tiny) {
    expr byte = cast(value, FRIT_U8);
    return both(byte, integer(byte, (1 << dtype_bits(tiny)) - 1));
}

static expr to_tiny_integer(expr value, frit_dtype type) {
    frit_dtype byte = dtype_computed(type);
    expr lowest = constant(value->pool, byte, scalar_lowest(type));
    if (!dtype_is_float(value->type))
        return add(differ(cast(low_bits(value, type), byte), negate(lowest)), lowest);
    expr fits = both(less_equal(cast(lowest, value->type), value),
                     less_equal(value, integer(value, scalar_highest(type).i)));
    return choose(fits, cast(value, byte), integer(lowest, 0));
}

expr cast(expr value, frit_dtype type) {
    if (type == FRIT_BOOL && value->type != FRIT_BOOL) return not_equal(value, number(value, 0));
    if (dtype_is_tiny_integer(type)) return to_tiny_integer(value, type);
    if (!dtype_is_narrow_float(type)) return convert(OP_CAST, value, type, 0);
    return decode(encode(cast_for_narrowing(value), type), type);
}

expr to_stored(expr value, frit_dtype dtype) {
    if (dtype_is_tiny_integer(dtype)) return low_bits(value, dtype);
    return dtype_is_narrow_float(dtype) ? encode(value, dtype) : cast(value, dtype_stored(dtype));
}

expr from_stored(expr bits, frit_dtype dtype) {
    return dtype_is_narrow_float(dtype) ? decode(bits, dtype) : cast(bits, dtype);
}

expr shuffle(expr a, expr b, int lanes, const int positions[]) {
    expr_pool *pool = a->pool;
    text key = {pool->memory};
    for (int i = 0; i < lanes; i++) text_add(&key, "%d,", positions[i]);
    const int *pattern = map_get_name(&pool->patterns, key.chars);
    if (!pattern) {
        pattern = arena_copy(pool->memory, positions, (size_t)lanes, sizeof *positions);
        map_put_name(pool->memory, &pool->patterns, key.chars, pattern);
    }
    return expr_make(pool, (struct expr_node){OP_SHUFFLE, a->type, lanes, 2, .ref = pattern,
                                              .args = (expr[]){a, b}});
}

expr call_libm(libm_function function, expr a, expr b) {
    expr args[] = {cast(a, FRIT_F64), b ? cast(b, FRIT_F64) : NULL};
    expr wide = expr_make(a->pool, (struct expr_node){OP_CALL, FRIT_F64, .count = b ? 2 : 1,
                                                      .value.i = function, .args = args});
    return cast(wide, a->type);
}

expr checked(expr ok, expr value, const char *message, details found) {
    if (is_true(ok)) return value;
    expr_pool *pool = value->pool;
    const char *context = arena_context(pool->memory);
    char *whole =
        arena_format(pool->memory, "%s%s%s", context ? context : "", context ? ": " : "", message);
    expr args[2 + MAX_DETAILS] = {ok, value};
    int count = 2;
    for (int i = 0; i < MAX_DETAILS && found.at[i]; i++)
        args[count++] = cast(found.at[i], DTYPE_INDEX);
    return expr_make(pool, (struct expr_node){OP_CHECK, value->type, .count = count, .ref = whole,
                                              .args = args});
}

frit_error *check_error(frit_status status, const char *message, const int64_t found[MAX_DETAILS]) {
    char *filled = malloc(strlen(message) + MAX_DETAILS * sizeof "-9223372036854775808");
    if (!filled) return error_no_memory();
    char *end = filled;
    for (int used = 0; *message; message++) {
        if (*message == DETAIL[0] && used < MAX_DETAILS)
            end += sprintf(end, "%" PRId64, found[used++]);
        else
            *end++ = *message;
    }
    *end = 0;
    frit_error *error = error_new(status, "%s", filled);
    free(filled);
    return error;
}
