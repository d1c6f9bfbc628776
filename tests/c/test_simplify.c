/* Builds random expressions while computing their values plainly, and holds each simplified form
 * and its bounds against those values. `test_simplify ROUNDS` tries more. */
#include "expr/print.h"
#include "expr/tape.h"
#include "support.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { POINTS = 24, SYMBOLS = 3, MAX_LEAVES = 32, STEPS = 40, MAX_DEPTH = 6 };

static int rounds = 1500;

/* An expression, and what it should give at each point. */
typedef struct sample {
    expr e;
    int depth;
    scalar at[POINTS];
} sample;

typedef struct world {
    arena *memory;
    expr_pool *pool;
    uint64_t seed;
    LIST(sample *) samples;
    expr_list leaves;
    int64_t symbol_values[POINTS][SYMBOLS];
    scalar leaf_values[POINTS][MAX_LEAVES];
} world;

#define ONE_OF(w, array) ((array)[random_below(&(w)->seed, COUNT_OF(array))])

static bool same(frit_dtype type, scalar a, scalar b) {
    return a.u == b.u || (dtype_is_float(type) && isnan(a.f) && isnan(b.f));
}

static const char *shown(world *w, frit_dtype type, scalar value) {
    return dtype_is_float(type) ? arena_format(w->memory, "%a", value.f)
                                : arena_format(w->memory, "%" PRId64, value.i);
}

static void report(world *w, const sample *made, int point, scalar found, primitive op,
                   const sample *const in[]) {
    for (int i = 0; i < primitives[op].operands; i++)
        print_error("operand %s %s = %s\n", dtype_name(in[i]->e->type), expr_text(in[i]->e),
                    shown(w, in[i]->e->type, in[i]->at[point]));
    expr e = made->e;
    fail_msg("%s became %s %s, within [%" PRId64 ", %" PRId64 "], and gives %s, not %s",
             primitives[op].text, dtype_name(e->type), expr_text(e), e->low, e->high,
             shown(w, e->type, found), shown(w, e->type, made->at[point]));
}

static void verify(world *w, const sample *made, primitive op, const sample *const in[]) {
    expr e = made->e;
    const tape *steps = tape_new(w->memory, (tape_source){1, &e, w->leaves.count, w->leaves.at});
    scalar *registers = NEW_ARRAY(w->memory, scalar, tape_registers(steps)), found;
    for (int p = 0; p < POINTS; p++) {
        tape_frame frame = {w->symbol_values[p], w->leaf_values[p], .registers = registers};
        assert_null(tape_run(steps, &frame, &found));
        bool bounded = e->type != DTYPE_INDEX || (e->low <= found.i && found.i <= e->high);
        if (!bounded || !same(e->type, found, made->at[p])) report(w, made, p, found, op, in);
    }
}

/* ---- Leaves ---- */

static sample *new_sample(world *w, expr e) {
    sample *made = NEW(w->memory, sample);
    made->e = e;
    return made;
}

static scalar random_value(world *w, frit_dtype type) {
    static const double reals[] = {0,   -0.0, 1,    -1,    2,     0.5,      3,         -2.5, 0.1,
                                   255, 1e10, 3e38, 1e-40, 65536, INFINITY, -INFINITY, NAN};
    static const int64_t wholes[] = {0, 0, 1, 1, -1, 2, 2, 3, 4, -4, 6, 7, 8, 12, 16, 31, 32, 64};
    if (dtype_is_float(type))
        return scalar_convert((scalar){.f = ONE_OF(w, reals)}, FRIT_F64, type);
    if (type == DTYPE_INDEX) return (scalar){.i = ONE_OF(w, wholes)};
    switch (random_below(&w->seed, 8)) {
    case 0: return scalar_lowest(type);
    case 1: return scalar_highest(type);
    case 2: return scalar_wrap(type, random_bits(&w->seed));
    default: return scalar_wrap(type, (uint64_t)ONE_OF(w, wholes));
    }
}

static sample *constant_sample(world *w, frit_dtype type, scalar value) {
    sample *made = new_sample(w, constant(w->pool, type, value));
    for (int p = 0; p < POINTS; p++) made->at[p] = value;
    return made;
}

static void add_leaf(world *w, sample *leaf) {
    for (int p = 0; p < POINTS; p++) w->leaf_values[p][w->leaves.count] = leaf->at[p];
    PUSH(w->memory, w->leaves, leaf->e);
    PUSH(w->memory, w->samples, leaf);
}

static void add_variable(world *w, frit_dtype type) {
    sample *leaf = new_sample(w, variable_new(w->pool, type, 1));
    for (int p = 0; p < POINTS; p++) leaf->at[p] = random_value(w, type);
    add_leaf(w, leaf);
}

static void add_symbol(world *w, int slot, int low, int64_t high) {
    const char *name = arena_format(w->memory, "s%d", slot);
    sample *size = new_sample(w, symbol_new(w->pool, name, slot, low, high));
    for (int p = 0; p < POINTS; p++)
        w->symbol_values[p][slot] = size->at[p].i = low + random_below(&w->seed, 12);
    PUSH(w->memory, w->samples, size);
}

static bool within(const sample *s, int64_t low, int64_t high) {
    for (int p = 0; p < POINTS; p++)
        if (s->at[p].i < low || s->at[p].i > high) return false;
    return true;
}

/* A loop only runs where its end is positive. */
static void add_axis(world *w, const sample *end) {
    if (!within(end, 1, 1000) || w->leaves.count == MAX_LEAVES) return;
    sample *axis = new_sample(w, axis_new(end->e));
    for (int p = 0; p < POINTS; p++) axis->at[p].i = random_below(&w->seed, (int)end->at[p].i);
    add_leaf(w, axis);
}

/* ---- Operations ---- */

/* Recent samples are the likelier, so that expressions nest and share their parts. */
static const sample *pick(world *w, frit_dtype type) {
    for (int tries = random_below(&w->seed, 5) ? 20 : 0; tries > 0; tries--) {
        int reach = 1 + random_below(&w->seed, w->samples.count);
        const sample *s = w->samples.at[w->samples.count - 1 - random_below(&w->seed, reach)];
        if (s->e->type == type && s->depth < MAX_DEPTH) return s;
    }
    return constant_sample(w, type, random_value(w, type));
}

/* Which of two zeros is the lesser is left open. */
static bool is_defined(primitive op, const sample *const in[]) {
    if (op == OP_FLOOR_DIV || op == OP_MOD) return within(in[1], 1, INT64_MAX);
    if ((op != OP_MIN && op != OP_MAX) || !dtype_is_float(in[0]->e->type)) return true;
    for (int p = 0; p < POINTS; p++)
        if (in[0]->at[p].f == in[1]->at[p].f && in[0]->at[p].u != in[1]->at[p].u) return false;
    return true;
}

/* NULL where the result would be undefined or huge. */
static const sample *apply(world *w, primitive op, frit_dtype type, const sample *const in[3]) {
    if (!is_defined(op, in)) return NULL;
    int count = primitives[op].operands;
    if (count < 1 || count > 3) abort();
    expr args[3] = {0};
    for (int i = 0; i < count; i++) args[i] = in[i]->e;
    sample *made = new_sample(w, op == OP_CAST ? cast(args[0], type)
                                               : expr_apply(op, args[0], args[1], args[2]));
    assert_int_equal(made->e->type, type);
    for (int i = 0; i < count; i++)
        if (in[i]->depth >= made->depth) made->depth = in[i]->depth + 1;
    for (int p = 0; p < POINTS; p++) {
        scalar operands[3] = {0};
        for (int i = 0; i < count; i++) operands[i] = in[i]->at[p];
        made->at[p] =
            evaluate_primitive(op, type, args[count - 1]->type, (scalar){0}, operands, false);
    }
    if (type == DTYPE_INDEX && !within(made, -1000000, 1000000)) return NULL;
    verify(w, made, op, in);
    PUSH(w->memory, w->samples, made);
    return made;
}

static void apply_random(world *w, primitive op, frit_dtype type) {
    const sample *in[3];
    for (int i = 0; i < 3; i++) in[i] = pick(w, op == OP_SELECT && i == 0 ? FRIT_BOOL : type);
    apply(w, op, op == OP_EQ || op == OP_LT || op == OP_LE ? FRIT_BOOL : type, in);
}

static const primitive logic[] = {OP_AND, OP_OR, OP_XOR, OP_NOT, OP_EQ, OP_SELECT};

static const sample *combine(world *w, primitive op, const sample *a, const sample *b) {
    return a && b ? apply(w, op, DTYPE_INDEX, (const sample *[3]){a, b}) : NULL;
}

/* What reshapes leave behind: an index taken apart into digits, some of which are joined again. */
static void split_and_rejoin(world *w) {
    const sample *x = pick(w, DTYPE_INDEX), *base = pick(w, DTYPE_INDEX);
    const sample *high = combine(w, OP_FLOOR_DIV, x, base), *low = combine(w, OP_MOD, x, base);
    if (random_below(&w->seed, 2)) high = combine(w, OP_MOD, high, pick(w, DTYPE_INDEX));
    if (random_below(&w->seed, 2)) base = combine(w, OP_MUL, base, pick(w, DTYPE_INDEX));
    combine(w, OP_ADD, combine(w, OP_MUL, high, base), low);
}

static const sample *small_constant(world *w, int low) {
    return constant_sample(w, DTYPE_INDEX, (scalar){.i = low + random_below(&w->seed, 5)});
}

/* What strided windows leave behind. */
static void divide_twice(world *w) {
    const sample *x = pick(w, DTYPE_INDEX);
    for (int i = 0; i < 2; i++)
        x = combine(w, random_below(&w->seed, 3) ? OP_FLOOR_DIV : OP_DIV,
                    combine(w, OP_ADD, x, small_constant(w, -2)), small_constant(w, 1));
}

/* What broadcasts leave behind: a choice between sizes that may agree where it is made. */
static void choose_on_equality(world *w) {
    const sample *x = pick(w, DTYPE_INDEX), *value = small_constant(w, -1);
    const sample *same = apply(w, OP_EQ, FRIT_BOOL, (const sample *[3]){x, value, value});
    const sample *yes = combine(w, OP_MIN, x, small_constant(w, -1));
    const sample *no = combine(w, OP_MAX, x, small_constant(w, -1));
    if (same && yes && no) apply(w, OP_SELECT, DTYPE_INDEX, (const sample *[3]){same, yes, no});
}

static void index_step(world *w) {
    static const primitive ops[] = {OP_ADD,       OP_ADD,       OP_ADD, OP_SUB, OP_MUL,    OP_MUL,
                                    OP_FLOOR_DIV, OP_FLOOR_DIV, OP_MOD, OP_MOD, OP_MIN,    OP_MAX,
                                    OP_NEG,       OP_EQ,        OP_LT,  OP_LE,  OP_SELECT, OP_DIV};
    switch (random_below(&w->seed, 10)) {
    case 0: add_axis(w, pick(w, DTYPE_INDEX)); break;
    case 1: apply_random(w, ONE_OF(w, logic), FRIT_BOOL); break;
    case 2: split_and_rejoin(w); break;
    case 3: divide_twice(w); break;
    case 4: choose_on_equality(w); break;
    default: apply_random(w, ONE_OF(w, ops), DTYPE_INDEX);
    }
}

static void value_step(world *w, frit_dtype type, frit_dtype other) {
    static const primitive common[] = {OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_REM, OP_NEG,   OP_ABS,
                                       OP_MIN, OP_MAX, OP_EQ,  OP_LT,  OP_LE,  OP_SELECT};
    static const primitive of_floats[] = {OP_FMA, OP_FLOOR, OP_CEIL, OP_ROUND, OP_SQRT, OP_EXP};
    static const primitive of_bits[] = {OP_AND, OP_OR, OP_XOR, OP_NOT, OP_SHL, OP_SHR};
    switch (random_below(&w->seed, 8)) {
    case 0: apply(w, OP_CAST, type, (const sample *[3]){pick(w, other)}); break;
    case 1: apply(w, OP_CAST, type, (const sample *[3]){pick(w, FRIT_BOOL)}); break;
    case 2: apply(w, OP_CAST, FRIT_BOOL, (const sample *[3]){pick(w, type)}); break;
    case 3: apply_random(w, ONE_OF(w, logic), FRIT_BOOL); break;
    case 4:
        apply_random(w, dtype_is_float(type) ? ONE_OF(w, of_floats) : ONE_OF(w, of_bits), type);
        break;
    default: apply_random(w, ONE_OF(w, common), type);
    }
}

static void index_round(world *w) {
    add_symbol(w, 0, 0, INT64_C(1) << 47);
    add_symbol(w, 1, 1, INT64_C(1) << 47);
    add_symbol(w, 2, -4, 7);
    add_axis(w, w->samples.at[1]);
    for (int i = 0; i < 2; i++)
        add_axis(w, constant_sample(w, DTYPE_INDEX, random_value(w, DTYPE_INDEX)));
    for (int i = 0; i < 2 * STEPS; i++) index_step(w);
}

static void value_round(world *w) {
    static const frit_dtype types[] = {FRIT_F32, FRIT_F32, FRIT_F64, FRIT_I8,  FRIT_U8, FRIT_I16,
                                       FRIT_U16, FRIT_I32, FRIT_U32, FRIT_I64, FRIT_U64};
    frit_dtype pair[2];
    for (int i = 0; i < 2; i++) pair[i] = ONE_OF(w, types);
    for (int i = 0; i < 4; i++) add_variable(w, pair[i % 2]);
    add_variable(w, FRIT_BOOL);
    for (int i = 0; i < STEPS; i++) {
        int side = random_below(&w->seed, 2);
        value_step(w, pair[side], pair[!side]);
    }
}

static void play(void (*round_of)(world *)) {
    for (int i = 0; i < rounds; i++) {
        arena *memory = arena_new();
        world w = {memory, expr_pool_new(memory), (uint64_t)i << 32};
        round_of(&w);
        arena_free(memory);
    }
}

static void indices_keep_their_values_and_bounds(void **state) {
    (void)state;
    play(index_round);
}

static void values_keep_their_bits(void **state) {
    (void)state;
    play(value_round);
}

/* Fusion through a reshape depends on these. */
static void flattening_and_unflattening_cancel(void **state) {
    expr_pool *pool = expr_pool_new(((fixture *)*state)->memory);
    expr rows = symbol_new(pool, "rows", 0, 0, INT64_C(1) << 47);
    expr widths[] = {index_constant(pool, 12), symbol_new(pool, "width", 1, 0, INT64_C(1) << 47)};
    for (int k = 0; k < COUNT_OF(widths); k++) {
        expr width = widths[k], i = axis_new(rows), j = axis_new(width);
        expr flat = add(mul(i, width), j), whole = axis_new(mul(rows, width));
        assert_ptr_equal(floor_div(flat, width), i);
        assert_ptr_equal(mod(flat, width), j);
        assert_ptr_equal(add(mul(floor_div(whole, width), width), mod(whole, width)), whole);
    }
}

/* Sizes that grew with each layer would make its kernels differ from those of the layer before. */
static void sizes_stay_short(void **state) {
    expr_pool *pool = expr_pool_new(((fixture *)*state)->memory);
    expr size = symbol_new(pool, "size", 0, 0, INT64_C(1) << 47), halved = size;
    expr one = integer(size, 1), stride = integer(size, 32);
    for (int i = 0; i < 5; i++) halved = ceil_div(halved, integer(size, 2));
    assert_ptr_equal(halved, ceil_div(size, stride));
    assert_int_equal(plus(divide(plus(size, -1), stride), 1)->low, 1);
    assert_ptr_equal(choose(equal(size, halved), size, halved), halved);
    assert_ptr_equal(choose(equal(halved, one), mul(halved, halved), halved), halved);
}

int main(int argument_count, char **arguments) {
    if (argument_count > 1) rounds = (int)strtol(arguments[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        TEST(indices_keep_their_values_and_bounds),
        TEST(values_keep_their_bits),
        TEST(flattening_and_unflattening_cancel),
        TEST(sizes_stay_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
