/* A softmax written at loop level, unfused: four stages each store a buffer that later ones load.
 * Frit compiles it once, to one kernel, for any sizes. */
#include "expect.h"

/* ---- The loops ---- */

#define LOOPS .loops = "z0,z1"
/* An element for each z0 and z1. */
#define MATRIX .tensor = {FRIT_F16, "z0,z1", "s0*s1*s2,s3", "s3,1"}
/* One for each z0. Stride 0 marks z1 as reduced or broadcast, whichever extent it is given. */
#define COLUMN .tensor = {FRIT_F16, "z0,z1", "s0*s1*s2,1", "1,0"}
#define COLUMN_IN_FULL .tensor = {FRIT_F16, "z0,z1", "s0*s1*s2,s3", "1,0"}

/* The last stage stands first, to show that a node may be declared before its inputs. */
static const frit_loop_node stages[] = {
    {"quotient_store", "store", {"quotient"}, LOOPS, MATRIX},
    {"quotient", "divide", {"exp_load_2", "sum_wide"}, LOOPS, MATRIX},
    {"exp_load_2", "load", {"exp_store"}, LOOPS, MATRIX},
    {"sum_wide", "broadcast", {"sum_load"}, LOOPS, MATRIX},
    {"sum_load", "load", {"sum_store"}, LOOPS, COLUMN},

    {"x", "data", .tensor = {FRIT_F16}},
    {"x_load", "load", {"x"}, LOOPS, MATRIX},
    {"max", "max", {"x_load"}, LOOPS, COLUMN},
    {"max_store", "store", {"max"}, LOOPS, COLUMN},

    {"x_load_2", "load", {"x"}, LOOPS, MATRIX},
    {"max_load", "load", {"max_store"}, LOOPS, COLUMN_IN_FULL},
    {"max_wide", "broadcast", {"max_load"}, LOOPS, MATRIX},
    {"shifted", "subtract", {"x_load_2", "max_wide"}, LOOPS, MATRIX},
    {"exp", "exp", {"shifted"}, LOOPS, MATRIX},
    {"exp_store", "store", {"exp"}, LOOPS, MATRIX},

    {"exp_load", "load", {"exp_store"}, LOOPS, MATRIX},
    {"sum", "sum", {"exp_load"}, LOOPS, COLUMN_IN_FULL},
    {"sum_store", "store", {"sum"}, LOOPS, COLUMN_IN_FULL},
};

enum { SOFTMAX, ROW_MAX, EXPONENTIALS, ROW_SUM, ALL_OUTPUTS };

static const frit_loop_node outputs[ALL_OUTPUTS] = {
    [SOFTMAX] = {"softmax", "output", {"quotient_store"}},
    [ROW_MAX] = {"row_max", "output", {"max_store"}},
    [EXPONENTIALS] = {"exponentials", "output", {"exp_store"}},
    [ROW_SUM] = {"row_sum", "output", {"sum_store"}},
};

static frit_model *compile(frit_session *session, int output_count) {
    frit_loops *loops = frit_loops_new("softmax");
    frit_loops_size(loops, "s0");
    frit_loops_size(loops, "s1");
    frit_loops_size(loops, "s2");
    frit_loops_size(loops, "s3");
    frit_loops_axis(loops, "z0", "s0*s1*s2");
    frit_loops_axis(loops, "z1", "s3");
    for (size_t i = 0; i < sizeof stages / sizeof stages[0]; i++) frit_loops_add(loops, &stages[i]);
    for (int i = 0; i < output_count; i++) frit_loops_add(loops, &outputs[i]);

    frit_model *model;
    expect_success(frit_session_add_loops(session, loops, NULL, &model));
    frit_loops_free(loops);
    return model;
}

/* ---- Running and checking ---- */

/* Rounding to f16, and a little for the arithmetic in f32. */
static const double TOLERANCE = 0x1p-11 + 1e-5;

static void check_row(const frit_tensor *x, const frit_tensor results[], int result_count,
                      int64_t row) {
    int64_t columns = results[SOFTMAX].shape[1], first = row * columns, end = first + columns;
    double max = -INFINITY, sum = 0;
    for (int64_t i = first; i < end; i++) max = fmax(max, frit_tensor_get(x, i));
    for (int64_t i = first; i < end; i++) sum += exp(frit_tensor_get(x, i) - max);
    for (int64_t i = first; i < end; i++) {
        double exponential = exp(frit_tensor_get(x, i) - max);
        expect_element(&results[SOFTMAX], i, exponential / sum, TOLERANCE);
        if (result_count > 1) expect_element(&results[EXPONENTIALS], i, exponential, TOLERANCE);
    }
    if (result_count == 1) return;
    expect_element(&results[ROW_MAX], row, max, 0);
    expect_element(&results[ROW_SUM], row, sum, TOLERANCE);
}

static void check_run(frit_model *model, frit_tensor x, const frit_size sizes[], int size_count,
                      int64_t rows, int64_t columns) {
    expect_success(frit_tensor_allocate(&x));
    for (int64_t i = 0; i < frit_tensor_count(&x); i++)
        frit_tensor_set(&x, i, 20 + sin((double)i)); /* e^20 would overflow f16 */

    int count = frit_model_output_count(model);
    frit_tensor results[ALL_OUTPUTS] = {0};
    expect_success(frit_run_sized(model, sizes, size_count, &x, 1, results, count));
    for (int i = 0; i < count; i++)
        expect_matrix(&results[i], FRIT_F16, rows, i == ROW_MAX || i == ROW_SUM ? 1 : columns);
    for (int64_t row = 0; row < rows; row++) check_row(&x, results, count, row);
    for (int i = 0; i < count; i++) frit_tensor_free(&results[i]);
    frit_tensor_free(&x);
}

static void check_sizes(frit_model *model) {
    /* Deduced from an input with an axis for each size, or for each loop. */
    check_run(model, (frit_tensor){FRIT_F16, 4, {2, 3, 4, 5}}, NULL, 0, 24, 5);
    check_run(model, (frit_tensor){FRIT_F16, 4, {2, 12, 32, 128}}, NULL, 0, 768, 128);
    check_run(model, (frit_tensor){FRIT_F16, 2, {7, 1001}}, NULL, 0, 7, 1001);
    check_run(model, (frit_tensor){FRIT_F16, 2, {0, 16}}, NULL, 0, 0, 16);

    /* Bound by name, and then the input is only a buffer, which has to be long enough. */
    const frit_size sizes[] = {{"s0", 2}, {"s1", 1}, {"s2", 3}, {"s3", 33}};
    check_run(model, (frit_tensor){FRIT_F16, 1, {198}}, sizes, 4, 6, 33);
    uint16_t too_few[197] = {0};
    frit_tensor x = {FRIT_F16, 1, {197}, too_few}, softmax = {.name = "softmax"};
    expect_error(frit_run_sized(model, sizes, 4, &x, 1, &softmax, 1), "too small");
}

/* ---- The plan, which is JSON ---- */

static long number_at(const char *json, const char *key) {
    const char *found = strstr(json, key);
    expect(found, key);
    found += strlen(key);
    return strtol(found + strspn(found, ": "), NULL, 10);
}

static int occurrences(const char *json, const char *key) {
    int count = 0;
    for (const char *at = strstr(json, key); at; at = strstr(at + 1, key)) count++;
    return count;
}

static void check_plan(frit_model *model) {
    char *plan;
    expect_success(frit_model_plan(model, false, &plan));
    int tasks = occurrences(plan, "\"engine\""); /* each entry of "tasks" has one */
    long compiled = number_at(plan, "\"kernels_compiled\""),
         arena = number_at(plan, "\"arena_bytes\"");
    free(plan);
    printf("%d of the buffers as outputs: %d task, %ld kernel compiled, %ld bytes between stages\n",
           frit_model_output_count(model), tasks, compiled, arena);
    expect(tasks == 1, "one task");
    expect(compiled <= 1, "at most one kernel to be compiled, for all sizes");
    expect(arena == 0, "no memory for buffers that are not outputs");
}

int main(void) {
    const int output_counts[] = {ALL_OUTPUTS, 1};
    for (int i = 0; i < 2; i++) {
        frit_session *session = frit_session_new();
        frit_model *model = compile(session, output_counts[i]);
        check_sizes(model);
        check_plan(model);
        frit_session_free(session);
    }
    return 0;
}
