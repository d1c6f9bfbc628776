/* Sessions and runs through the C API: ports, tensors in and out, sizes, threads and limits. */
#include "support.h"

#include <pthread.h>
#include <string.h>

/* sum = x + bias and product = x * bias */
static frit_graph *two_by_two_graph(void) {
    frit_graph *g = frit_graph_new("pair");
    frit_value x = frit_input(g, "x", FRIT_F32, "batch,3");
    frit_value bias = frit_input(g, "bias", FRIT_F32, "3");
    frit_output(g, "sum", frit_op(g, "Add", FRIT_IN(x, bias)));
    frit_output(g, "product", frit_op(g, "Mul", FRIT_IN(x, bias)));
    return g;
}

typedef struct pair {
    frit_model *model;
    frit_tensor in[3], out[2];
} pair;

static pair prepare(fixture *f) {
    return (pair){compile_graph(f, two_by_two_graph()),
                  {make_tensor(f, FRIT_F32, "2,3", NO_VALUES),
                   make_tensor(f, FRIT_F32, "3", VALUES(10, 20, 30))}};
}

static frit_error *run(pair p) { return frit_run(p.model, p.in, 2, p.out, 2); }

#define SUM VALUES(10, 21, 32, 13, 24, 35)
#define PRODUCT VALUES(0, 20, 60, 30, 80, 150)

static void models_are_found_by_id(void **state) {
    fixture *f = *state;
    char id[] = "first";
    f->options.id = id;
    frit_model *first = compile_graph(f, two_by_two_graph()), *unused;
    id[0] = 'F';
    frit_model *second = compile_graph(f, two_by_two_graph());
    assert_ptr_equal(frit_session_find(f->session, "first"), first);
    assert_ptr_equal(frit_session_find(f->session, "First"), second);
    assert_null(frit_session_find(f->session, "third"));

    frit_graph *g = two_by_two_graph();
    assert_error(frit_session_add(f->session, g, &f->options, &unused), FRIT_BAD_INPUT,
                 "\"First\"");
    frit_graph_free(g);
}

static void unknown_options_are_named(void **state) {
    fixture *f = *state;
    frit_graph *g = two_by_two_graph();
    frit_options options[] = {f->options, f->options};
    options[0].device = options[1].target = "abacus";
    for (int i = 0; i < COUNT_OF(options); i++) {
        frit_model *model;
        frit_error *error = frit_session_add(f->session, g, &options[i], &model);
        assert_non_null(strstr(frit_error_message(error), "abacus"));
        frit_error_free(error);
    }
    frit_graph_free(g);
}

static void ports_describe_the_model(void **state) {
    frit_model *model = prepare(*state).model;
    assert_int_equal(frit_model_input_count(model), 2);
    assert_int_equal(frit_model_output_count(model), 2);
    assert_null(frit_model_input(model, 2));
    assert_null(frit_model_output(model, -1));
    assert_string_equal(frit_model_output(model, 1)->name, "product");
    const frit_port *ports[] = {frit_model_input(model, 0), frit_model_output(model, 1)};
    for (int i = 0; i < COUNT_OF(ports); i++) {
        assert_int_equal(ports[i]->dtype, FRIT_F32);
        assert_int_equal(ports[i]->rank, 2);
        assert_int_equal(ports[i]->shape[0], -1);
        assert_string_equal(ports[i]->symbols[0], "batch");
        assert_int_equal(ports[i]->shape[1], 3);
    }
}

static void tensors_match_by_position_or_name(void **state) {
    pair p = prepare(*state);
    assert_ok(frit_run(p.model, p.in, 2, p.out, 2));
    assert_true(p.out[0].owned);
    assert_tensor(&p.out[0], "f32[2,3]", SUM);
    assert_tensor(&p.out[1], "f32[2,3]", PRODUCT);

    frit_tensor swapped[] = {p.in[1], p.in[0]}, product = {.name = "product"};
    swapped[0].name = "bias";
    swapped[1].name = "x";
    assert_ok(frit_run(p.model, swapped, 2, &product, 1));
    assert_tensor(&product, "f32[2,3]", PRODUCT);
}

static void wrong_inputs_are_told_what_is_expected(void **state) {
    const pair good = prepare(*state);
    pair p = good;
    assert_error(frit_run(p.model, p.in, 1, p.out, 2), FRIT_BAD_INPUT, "bias");
    p.in[2] = p.in[1];
    assert_error(frit_run(p.model, p.in, 3, p.out, 2), FRIT_BAD_INPUT, "bias");
    p.in[1].name = "baias";
    assert_error(run(p), FRIT_BAD_INPUT, "\"baias\"");
    assert_error(run(p), FRIT_BAD_INPUT, "bias");
    p.in[1].name = "x";
    assert_error(run(p), FRIT_BAD_INPUT, "\"x\"");

    p = good;
    p.in[0] = make_tensor(*state, FRIT_F64, "2,3", NO_VALUES);
    assert_error(run(p), FRIT_BAD_INPUT, "f64[2,3]");
    assert_error(run(p), FRIT_BAD_INPUT, "f32[batch,3]");
    const char *shapes[] = {"2,4", "6", "1,2,3", ""};
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        p.in[0] = make_tensor(*state, FRIT_F32, shapes[i], NO_VALUES);
        assert_error(run(p), FRIT_BAD_INPUT, "f32[batch,3]");
    }

    p = good;
    p.in[0].bytes--;
    assert_error(run(p), FRIT_BAD_INPUT, "too small");
    p.in[0].data = NULL;
    assert_error(run(p), FRIT_BAD_INPUT, "no data");
    p = good;
    p.out[1].name = "quotient";
    assert_error(run(p), FRIT_BAD_INPUT, "\"quotient\"");
}

static void outputs_may_belong_to_the_caller(void **state) {
    pair p = prepare(*state);
    float room[8] = {[6] = -1, [7] = -1};
    p.out[1] = (frit_tensor){.data = room, .bytes = 5 * sizeof(float)};
    assert_error(frit_run(p.model, p.in, 2, p.out, 2), FRIT_BAD_INPUT, "product");
    assert_null(p.out[0].data);

    p.out[1].bytes = sizeof room;
    assert_ok(frit_run(p.model, p.in, 2, p.out, 2));
    assert_ptr_equal(p.out[1].data, room);
    assert_false(p.out[1].owned);
    assert_true(room[6] == -1 && room[7] == -1);
    assert_tensor(&p.out[0], "f32[2,3]", SUM);
    assert_tensor(&p.out[1], "f32[2,3]", PRODUCT);
}

static void outputs_outlive_later_runs_and_the_session(void **state) {
    fixture *f = *state;
    pair p = prepare(f);
    frit_tensor first = {0}, second = {0};
    assert_ok(frit_run(p.model, p.in, 2, &first, 1));
    p.in[0] = make_tensor(f, FRIT_F32, "2,3", VALUES(1, 1, 1, 1, 1, 1));
    assert_ok(frit_run(p.model, p.in, 2, &second, 1));
    frit_session_free(f->session);
    f->session = NULL;
    assert_tensor(&first, "f32[2,3]", SUM);
    assert_tensor(&second, "f32[2,3]", VALUES(11, 21, 31, 11, 21, 31));
}

static void inputs_may_have_any_strides(void **state) {
    pair p = prepare(*state);
    float memory[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
    const struct {
        int first, strides[2];
        values sum;
    } cases[] = {
        {0, {1, 2}, VALUES(10, 22, 34, 11, 23, 35)},
        {1, {5, 1}, VALUES(11, 22, 33, 16, 27, 38)},
        {11, {-6, -2}, VALUES(21, 29, 37, 15, 23, 31)},
        {6, {-6, 1}, VALUES(16, 27, 38, 10, 21, 32)},
        {2, {0, 1}, VALUES(12, 23, 34, 12, 23, 34)},
        {2, {1, 0}, VALUES(12, 22, 32, 13, 23, 33)},
    };
    for (int c = 0; c < COUNT_OF(cases); c++) {
        p.in[0] =
            (frit_tensor){FRIT_F32,        2,
                          {2, 3},          memory + cases[c].first,
                          .strided = true, .strides = {cases[c].strides[0], cases[c].strides[1]}};
        frit_tensor sum = {0};
        assert_ok(frit_run(p.model, p.in, 2, &sum, 1));
        assert_tensor(&sum, "f32[2,3]", cases[c].sum);
    }
}

static void a_model_that_failed_to_load_has_no_ports(__attribute__((unused)) void **state) {
    assert_int_equal(frit_model_input_count(NULL) + frit_model_output_count(NULL), 0);
    assert_false(frit_model_input(NULL, 0) || frit_model_output(NULL, 0));
    assert_false(frit_model_initializer(NULL, 0) || frit_model_state(NULL, 0));
}

static void sizes_by_name_must_agree_with_the_inputs(void **state) {
    pair p = prepare(*state);
    assert_error(frit_run_sized(p.model, &(frit_size){"batch", 5}, 1, p.in, 2, p.out, 1),
                 FRIT_BAD_INPUT, "batch");
    assert_error(frit_run_sized(p.model, &(frit_size){"length", 2}, 1, p.in, 2, p.out, 1),
                 FRIT_BAD_INPUT, "length");
    assert_error(frit_run_sized(p.model, &(frit_size){NULL, 2}, 1, p.in, 2, p.out, 1),
                 FRIT_BAD_INPUT, "no name");
    frit_size twice[] = {{"batch", 5}, {"batch", 2}};
    assert_error(frit_run_sized(p.model, twice, 2, p.in, 2, p.out, 1), FRIT_BAD_INPUT, "twice");
    assert_ok(frit_run_sized(p.model, &(frit_size){"batch", 2}, 1, p.in, 2, p.out, 1));
    assert_tensor(&p.out[0], "f32[2,3]", SUM);
}

static void a_size_is_one_number_in_all_inputs(void **state) {
    frit_graph *g = frit_graph_new("sum");
    frit_value a = frit_input(g, "a", FRIT_I32, "length"),
               b = frit_input(g, "b", FRIT_I32, "length");
    frit_output(g, "c", frit_op(g, "Add", FRIT_IN(a, b)));
    frit_tensor in[] = {make_tensor(*state, FRIT_I32, "3", NO_VALUES),
                        make_tensor(*state, FRIT_I32, "2", NO_VALUES)},
                c = {0};
    assert_error(frit_run(compile_graph(*state, g), in, 2, &c, 1), FRIT_BAD_INPUT, "length");
}

static void options_of_an_older_header_are_read_only_as_far_as_they_go(void **state) {
    fixture *f = *state;
    frit_graph *g = frit_graph_new("copy");
    frit_output(g, "y", frit_input(g, "x", FRIT_F32, "2"));
    f->options.precision = "fp8";
    assert_error(frit_session_add(f->session, g, &f->options, NULL), FRIT_BAD_INPUT, "fp8");
    f->options.struct_size = offsetof(frit_options, states);
    assert_non_null(compile_graph(f, g));
}

static void a_run_stays_within_the_memory_limit(void **state) {
    fixture *f = *state;
    f->options.memory_limit = 1 << 20;
    frit_graph *g = frit_graph_new("outer");
    frit_value a = frit_input(g, "a", FRIT_F32, "n,1"), b = frit_input(g, "b", FRIT_F32, "m");
    frit_output(g, "c", frit_op(g, "Mul", FRIT_IN(a, b)));
    frit_model *model = compile_graph(f, g);
    frit_tensor c = {0}, large[] = {make_tensor(f, FRIT_F32, "1000,1", NO_VALUES),
                                    make_tensor(f, FRIT_F32, "1000", NO_VALUES)};
    assert_error(frit_run(model, large, 2, &c, 1), FRIT_NO_MEMORY, "memory_limit");
    large[0].shape[0] = large[1].shape[0] = 2;
    assert_ok(frit_run(model, large, 2, &c, 1));
    assert_tensor(&c, "f32[2,2]", VALUES(0, 0, 0, 1));
}

/* ---- Many threads ---- */

enum { CALLERS = 4, RUNS_EACH = 25, WIDTH = 512 };

typedef struct caller {
    frit_model *model;
    frit_tensor x;
    int wrong;
} caller;

/* x holds 0 to 6 over and over, so that sums are exact. */
static bool has_centred_columns(const frit_tensor *x, const frit_tensor *y) {
    int64_t count = frit_tensor_count(x);
    const float *in = x->data, *out = y->data;
    float sums[WIDTH] = {0};
    for (int64_t i = 0; i < count; i++) sums[i % WIDTH] += in[i];
    for (int64_t i = 0; i < count; i++)
        if (out[i] != in[i] - sums[i % WIDTH]) return false;
    return true;
}

static void *call_repeatedly(void *context) {
    caller *self = context;
    for (int i = 0; i < RUNS_EACH; i++) {
        frit_tensor y = {0};
        frit_error *error = frit_run(self->model, &self->x, 1, &y, 1);
        self->wrong += error || !has_centred_columns(&self->x, &y);
        frit_error_free(error);
        frit_tensor_free(&y);
    }
    return NULL;
}

static void runs_may_overlap(void **state) {
    fixture *f = *state;
    frit_graph *g = frit_graph_new("centre");
    frit_tensor first_axis = make_tensor(f, FRIT_I64, "1", VALUES(0));
    frit_value x = frit_input(g, "x", FRIT_F32, "rows,512");
    frit_value sums = frit_op(g, "ReduceSum", FRIT_IN(x, frit_constant(g, &first_axis)));
    frit_output(g, "y", frit_op(g, "Sub", FRIT_IN(x, sums)));
    f->options.threads = 2;
    frit_model *model = compile_graph(f, g);

    caller callers[CALLERS];
    pthread_t threads[CALLERS];
    for (int t = 0; t < CALLERS; t++) {
        const char *shape = arena_format(f->memory, "%d,%d", 1 + 150 * t, WIDTH);
        callers[t] = (caller){model, make_tensor(f, FRIT_F32, shape, NO_VALUES)};
        for (int64_t i = 0; i < frit_tensor_count(&callers[t].x); i++)
            frit_tensor_set(&callers[t].x, i, (double)((i + t) % 7));
    }
    for (int t = 0; t < CALLERS; t++)
        assert_int_equal(pthread_create(&threads[t], NULL, call_repeatedly, &callers[t]), 0);
    for (int t = 0; t < CALLERS; t++) assert_int_equal(pthread_join(threads[t], NULL), 0);
    for (int t = 0; t < CALLERS; t++) assert_int_equal(callers[t].wrong, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(models_are_found_by_id),
        TEST(unknown_options_are_named),
        TEST(options_of_an_older_header_are_read_only_as_far_as_they_go),
        TEST(ports_describe_the_model),
        TEST(a_model_that_failed_to_load_has_no_ports),
        TEST_BOTH_WAYS(tensors_match_by_position_or_name),
        TEST_BOTH_WAYS(wrong_inputs_are_told_what_is_expected),
        TEST_BOTH_WAYS(outputs_may_belong_to_the_caller),
        TEST_BOTH_WAYS(outputs_outlive_later_runs_and_the_session),
        TEST_BOTH_WAYS(inputs_may_have_any_strides),
        TEST_BOTH_WAYS(sizes_by_name_must_agree_with_the_inputs),
        TEST_BOTH_WAYS(a_size_is_one_number_in_all_inputs),
        TEST_BOTH_WAYS(a_run_stays_within_the_memory_limit),
        TEST(runs_may_overlap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
