/* Sweeps the inline functions and conversions against the C library, as every kind of target would
 * compute them. `test_math STEP` visits every STEP-th float, so 1 tries them all. */
#include "expr/math.h"
#include "expr/rewrite.h"
#include "expr/tape.h"
#include "support.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static uint64_t sweep_step = 40009;

static const native_math targets[] = {{0}, {.fma = true}, {.fma = true, .ldexp = true}};

static float from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t to_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* ---- Running an expansion ---- */

typedef struct evaluator {
    const tape *steps;
    scalar *registers;
} evaluator;

static expr expand_rule(rewriter *self, expr e) {
    return math_expand(e, *(const native_math *)self->context);
}

static expr unfuse_rule(rewriter *self, expr e) {
    (void)self;
    return e->op == OP_FMA ? add(mul(e->args[0], e->args[1]), e->args[2]) : e;
}

static evaluator expand(expr e, int leaf_count, const expr leaves[], native_math native) {
    e = rewrite(&(rewriter){expand_rule, &native, ALL_OPS}, e);
    if (!native.fma) e = rewrite(&(rewriter){unfuse_rule, .ops = ALL_OPS}, e);
    const primitive gone[] = {OP_EXP, OP_LOG, OP_TANH,   OP_SIGMOID, OP_ERF,
                              OP_SIN, OP_COS, OP_ENCODE, OP_DECODE,  OP_REM};
    for (int i = 0; i < COUNT_OF(gone); i++) assert_false(has_op(e, gone[i]));
    assert_true(native.ldexp || !has_op(e, OP_LDEXP));
    arena *memory = expr_arena(e);
    const tape *steps = tape_new(memory, (tape_source){1, &e, leaf_count, leaves});
    return (evaluator){steps, NEW_ARRAY(memory, scalar, tape_registers(steps))};
}

static scalar run(evaluator function, scalar a, scalar b) {
    scalar leaves[] = {a, b}, out;
    tape_frame frame = {.leaves = leaves, .registers = function.registers};
    assert_null(tape_run(function.steps, &frame, &out));
    return out;
}

static double run_on(evaluator function, double x) {
    return run(function, (scalar){.f = x}, (scalar){0}).f;
}

static expr new_variable(void **state, frit_dtype type) {
    return variable_new(expr_pool_new(((fixture *)*state)->memory), type, 1);
}

/* ---- The elementary functions ---- */

static double logistic(double x) { return (double)(1 / (1 + expl(-(long double)x))); }

typedef struct function_facts {
    primitive op;
    double (*exact)(double);
    double lowest, highest;
} function_facts;

static const function_facts functions[] = {
    {OP_EXP, exp, 0, INFINITY}, {OP_LOG, log, -INFINITY, INFINITY},
    {OP_TANH, tanh, -1, 1},     {OP_SIGMOID, logistic, 0, 1},
    {OP_ERF, erf, -1, 1},       {OP_SIN, sin, -1, 1},
    {OP_COS, cos, -1, 1},
};

// clang-format off
static const float landmarks[] = {
    /* Where results change in kind. */
    0, FLT_TRUE_MIN, FLT_MIN, 0.70710678F, 1, 3.92F, 4, 9.01F, 10, 17.33F, 18, 87.33655F, 88.72284F,
    103.97208F, 129.62F, FLT_MAX, INFINITY,
    /* Very near a multiple of pi/2. */
    1.5707964F, 3.1415927F, 252.89821F, 0x1.7b9b4p126F, 0x1.7b9b4p127F,
    /* Where a sweep of all floats finds the largest errors. */
    0x1.c35a6p-5F, 0x1.c5bc34p-10F, 0x1.f6031p0F, 0x1.901b36p1F, 0x1.4f7dbcp2F,
};
// clang-format on

/* Infinity counts as the float after the largest. */
static double ulp_error(double found, double exact) {
    if (isnan(found) || isnan(exact)) return isnan(found) && isnan(exact) ? 0 : INFINITY;
    if (!signbit(found) != !signbit(exact)) return INFINITY;
    found = fmin(fabs(found), 0x1p128);
    exact = fmin(fabs(exact), 0x1p128);
    return fabs(found - exact) / ldexp(1, ilogb(fmin(fmax(exact, FLT_MIN), FLT_MAX)) - 23);
}

static double error_at(const function_facts *facts, evaluator function, uint32_t bits) {
    double x = from_bits(bits), found = run_on(function, x), exact = facts->exact(x);
    double error = ulp_error(found, exact);
    if (error > 4 || found < facts->lowest || found > facts->highest)
        fail_msg("%s(%a) is %a, not %a: %g ULP", primitives[facts->op].text, x, found, exact,
                 error);
    return error;
}

static double worst_error(const function_facts *facts, evaluator function) {
    double worst = 0;
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += sweep_step)
        worst = fmax(worst, error_at(facts, function, (uint32_t)bits));
    for (int i = 0; i < COUNT_OF(landmarks); i++)
        for (int away = -64; away <= 64; away++) {
            uint32_t bits = to_bits(landmarks[i]) + (uint32_t)away;
            worst = fmax(worst, error_at(facts, function, bits));
            worst = fmax(worst, error_at(facts, function, bits ^ 0x80000000));
        }
    return worst;
}

static void f32_functions_are_within_4_ulp(void **state) {
    expr x = new_variable(state, FRIT_F32);
    for (int i = 0; i < COUNT_OF(functions); i++) {
        print_message("%-8s", primitives[functions[i].op].text);
        for (int t = 0; t < COUNT_OF(targets); t++) {
            evaluator function =
                expand(expr_apply(functions[i].op, x, NULL, NULL), 1, &x, targets[t]);
            print_message(" %.2f", worst_error(&functions[i], function));
        }
        print_message(" ULP\n");
    }
}

/* Masked scores must weigh nothing, and saturated gates must be fully open or shut. */
static void limits_are_exact(void **state) {
    expr x = new_variable(state, FRIT_F32);
    const double points[] = {0, 1e4, -1e4, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY};
    for (int i = 0; i < COUNT_OF(functions); i++)
        for (int t = 0; t < COUNT_OF(targets); t++) {
            primitive op = functions[i].op;
            evaluator function = expand(expr_apply(op, x, NULL, NULL), 1, &x, targets[t]);
            bool saturates = op != OP_LOG && op != OP_SIN && op != OP_COS;
            for (int k = 0; k < (saturates ? COUNT_OF(points) : 1); k++)
                assert_true(run_on(function, points[k]) == functions[i].exact(points[k]));
            if (op == OP_LOG) assert_true(run_on(function, 1) == 0);
        }
}

static void f64_functions_keep_their_precision(void **state) {
    expr x = new_variable(state, FRIT_F64);
    const double points[] = {1e-300, 0.3, 2.5, 40, 700, 1e300, INFINITY};
    for (int i = 0; i < COUNT_OF(functions); i++) {
        evaluator function = expand(expr_apply(functions[i].op, x, NULL, NULL), 1, &x, targets[1]);
        for (int k = 0; k < 2 * COUNT_OF(points); k++) {
            double at = k % 2 ? -points[k / 2] : points[k / 2];
            double found = run_on(function, at), exact = functions[i].exact(at);
            assert_true(found == exact || (isnan(found) && isnan(exact)) ||
                        fabs(found / exact - 1) <= 2 * DBL_EPSILON);
        }
    }
}

/* ---- Exact operations ---- */

static void ldexp_rounds_once(void **state) {
    expr a = new_variable(state, FRIT_F32), b = variable_new(a->pool, FRIT_F32, 1);
    const float fractions[] = {0.25F, -0.7071068F, 1, 1.0000001F, 1.9999999F, -3.3F, 4};
    evaluator function = expand(scale_by_power_of_two(a, b), 2, (expr[]){a, b}, targets[0]);
    for (int n = -200; n <= 200; n++) {
        for (int i = 0; i < COUNT_OF(fractions); i++) {
            double found = run(function, (scalar){.f = fractions[i]}, (scalar){.f = n}).f;
            assert_int_equal(to_bits((float)found), to_bits(ldexpf(fractions[i], n)));
        }
        assert_true(isnan(run(function, (scalar){.f = NAN}, (scalar){.f = n}).f));
    }
}

static void remainder_is_that_of_c(void **state) {
    expr a = new_variable(state, FRIT_F32), b = variable_new(a->pool, FRIT_F32, 1);
    evaluator function = expand(rem(a, b), 2, (expr[]){a, b}, targets[1]);
    uint64_t seed = 1;
    for (int i = 0; i < 1000; i++) {
        float x = from_bits((uint32_t)random_bits(&seed)),
              y = from_bits((uint32_t)random_bits(&seed));
        double found = run(function, (scalar){.f = x}, (scalar){.f = y}).f;
        assert_true(ulp_error(found, fmodf(x, y)) == 0);
    }
}

static void check_encoding(evaluator function, frit_dtype narrow, uint32_t bits) {
    float x = from_bits(bits);
    uint16_t found = (uint16_t)run(function, (scalar){.f = x}, (scalar){0}).u;
    if (isnan(x))
        assert_true(isnan(narrow_float_decode(narrow, found)));
    else
        assert_int_equal(found, narrow_float_encode(narrow, x));
}

static void narrow_floats_convert_exactly(void **state) {
    expr x = new_variable(state, FRIT_F32), stored = variable_new(x->pool, FRIT_U16, 1);
    const frit_dtype types[] = {FRIT_F16, FRIT_BF16};
    for (int t = 0; t < COUNT_OF(types); t++) {
        frit_dtype narrow = types[t];
        evaluator encoder = expand(encode(x, narrow), 1, &x, targets[0]);
        evaluator decoder = expand(decode(stored, narrow), 1, &stored, targets[0]);
        for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
            double value = narrow_float_decode(narrow, (uint16_t)bits);
            assert_true(ulp_error(run(decoder, (scalar){.u = bits}, (scalar){0}).f, value) == 0);
            double next = narrow_float_decode(narrow, (uint16_t)(bits + 1));
            if (isinf(next)) next = 2 * value - narrow_float_decode(narrow, (uint16_t)(bits - 1));
            check_encoding(encoder, narrow, to_bits((float)value));
            for (int away = -1; away <= 1; away++)
                check_encoding(encoder, narrow,
                               to_bits((float)((value + next) / 2)) + (uint32_t)away);
        }
        for (uint64_t bits = 0; bits <= UINT32_MAX; bits += sweep_step)
            check_encoding(encoder, narrow, (uint32_t)bits);
    }
}

int main(int argument_count, char **arguments) {
    if (argument_count > 1) sweep_step = strtoull(arguments[1], NULL, 10);
    if (!sweep_step) return 2;
    const struct CMUnitTest tests[] = {
        TEST(f32_functions_are_within_4_ulp),
        TEST(limits_are_exact),
        TEST(f64_functions_keep_their_precision),
        TEST(ldexp_rounds_once),
        TEST(remainder_is_that_of_c),
        TEST(narrow_floats_convert_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
