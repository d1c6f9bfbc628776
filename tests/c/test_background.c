/* The steps that a kernel in the background is called for, and what runs between them. */
#include "model/model.h"
#include "runtime/working_memory.h"
#include "support.h"

#include <pthread.h>
#include <string.h>

/* A capital for a start, a small letter for its finish, a digit for other work, and for the end of
 * the run "." or, after a failure, "!". */
static char journal[64];
static char failing;
static pthread_t runner;
static working_memory *crowded; /* at a start, another run seems to take all of it */

static const char *write_down(char letter) {
    journal[strlen(journal)] = letter;
    return letter == failing ? "it was told to fail" : NULL;
}

static void marked_shape(frit_call *call) {
    char mark = (char)frit_call_int(call, "mark");
    frit_call_keep(call, &mark, 1);
    frit_call_give(call, FRIT_F32, 1, (frit_expr[]){frit_call_size(call, 0, 0)});
}

static void slow_shape(frit_call *call) {
    marked_shape(call);
    frit_call_use_background(call);
}

static const char *work(const frit_kernel_run *run) {
    memcpy(run->outputs->data, run->inputs->data, run->inputs->bytes);
    return write_down(*(const char *)run->parameters);
}

/* It copies as late as it may, to show that the input has been left alone. */
static const char *slow_work(const frit_kernel_run *run) {
    if (!pthread_equal(runner, pthread_self())) return "it is on another thread";
    if (run->step == FRIT_END_RUN) return write_down(run->failure ? '!' : '.');
    if (run->step == FRIT_FINISH) return work(run);
    if (crowded) crowded->held += crowded->limit;
    return write_down((char)(*(const char *)run->parameters - 'a' + 'A'));
}

static const frit_operator operators[] = {
    {"Work", "test", {{"X"}}, {"Y"}, 0, {{"mark"}}, .shape = marked_shape, work},
    {"Effect", "test", {{"X"}}, {"Y"}, 0, {{"mark"}}, .shape = marked_shape, work, true},
    {"Slow", "test", {{"X"}}, {"Y"}, 0, {{"mark"}}, .shape = slow_shape, slow_work, true},
    {"Careless", "test", {{"X"}}, {"Y"}, 0, {{"mark"}}, .shape = slow_shape, slow_work},
    {0},
};

static frit_graph *g;

static frit_value begin_graph(void) {
    static const frit_package package = {FRIT_PACKAGE_ABI, "test", operators};
    assert_ok(frit_package_register(&package));
    runner = pthread_self();
    failing = 0;
    g = frit_graph_new("background");
    return frit_input(g, "x", FRIT_F32, "n");
}

static frit_value marked(const char *type, int mark, frit_value x) {
    frit_value y = frit_op(g, type, FRIT_IN(x));
    frit_node_set_int(frit_value_node(y), "mark", mark);
    return y;
}

static frit_error *run_with(fixture *f, frit_model *model, frit_tensor *out) {
    frit_tensor x = make_tensor(f, FRIT_F32, "2", VALUES(1, 2));
    memset(journal, 0, sizeof journal);
    return frit_run(model, &x, 1, out, out != NULL);
}

static void other_work_lies_between_start_and_finish(void **state) {
    frit_value x = begin_graph();
    frit_value aside = marked("Work", '1', x);
    frit_value first = marked("Work", '3', marked("Slow", 'a', marked("Work", '2', x)));
    frit_value second = marked("Slow", 'b', frit_op(g, "Neg", FRIT_IN(x)));
    frit_value last = marked("Effect", '4', x);
    frit_output(g, "y", frit_op(g, "Sum", FRIT_IN(aside, first, second, last)));
    frit_model *model = compile_graph(*state, g);
    frit_tensor y = {0};
    assert_ok(run_with(*state, model, &y));
    assert_tensor(&y, "f32[2]", VALUES(2, 4));
    assert_string_equal(journal, "2AB1a3b4.");
    assert_ok(frit_model_verify(model));
}

static void starts_stay_only_a_little_ahead_of_their_use(void **state) {
    frit_value x = begin_graph(), sum = x;
    for (int mark = 'a'; mark <= 'j'; mark++)
        sum = marked("Work", '1', frit_op(g, "Add", FRIT_IN(sum, marked("Slow", mark, x))));
    frit_output(g, "y", sum);
    assert_ok(run_with(*state, compile_graph(*state, g), NULL));
    assert_string_equal(journal, "ABCDEFGHaI1bJ1c1d1e1f1g1h1i1j1.");
}

static void a_variable_keeps_its_value_until_the_finish(void **state) {
    frit_value x = begin_graph();
    frit_tensor initial = make_tensor(*state, FRIT_F32, "2", VALUES(5, 6)), y = {0};
    frit_value held = frit_variable(g, "held", &initial);
    frit_output(g, "y", marked("Slow", 'a', held));
    frit_assign(g, held, frit_op(g, "Add", FRIT_IN(held, x)));
    frit_model *model = compile_graph(*state, g);
    failing = 'a';
    assert_error(run_with(*state, model, NULL), FRIT_BAD_INPUT, "(Slow): it was told to fail");
    failing = 0;
    assert_ok(run_with(*state, model, &y));
    assert_tensor(&y, "f32[2]", VALUES(5, 6));
}

static void every_run_ends_once(void **state) {
    frit_value x = begin_graph();
    frit_value slow = marked("Slow", 'a', marked("Work", '1', x));
    frit_output(g, "y", frit_op(g, "Add", FRIT_IN(slow, marked("Work", '2', x))));
    frit_model *model = compile_graph(*state, g);
    static const char *const cases[][2] = {
        {"1", "1!"}, {"A", "1A!"}, {"2", "1A2!"}, {"a", "1A2a!"}, {".", "1A2a."}};
    frit_tensor y = {0};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        failing = *cases[i][0];
        assert_error(run_with(*state, model, &y), FRIT_BAD_INPUT, "it was told to fail");
        assert_string_equal(journal, cases[i][1]);
        assert_null(y.data);
    }
}

static bool make_room(void *unused) {
    if (crowded) crowded->held -= crowded->limit;
    crowded = NULL;
    return unused;
}

/* The watch is asked only if the run waits for memory, to begin again. */
static void a_run_that_has_started_work_does_not_begin_again(void **state) {
    frit_value slow = marked("Slow", 'a', begin_graph());
    frit_output(g, "y", frit_op(g, "Neg", FRIT_IN(slow)));
    frit_model *model = compile_graph(*state, g);
    crowded = model->setting.working;
    frit_watch watch = {make_room}, *outer = frit_watch_calls(&watch);
    frit_error *error = run_with(*state, model, &(frit_tensor){0});
    frit_watch_calls(outer);
    make_room(NULL);
    assert_string_equal(journal, "Aa!");
    assert_error(error, FRIT_NO_MEMORY, "cannot begin again");
}

static void work_in_the_background_has_effects(void **state) {
    const fixture *f = *state;
    frit_value y = marked("Careless", 'a', begin_graph());
    frit_output(g, "y", y);
    assert_error(frit_session_add(f->session, g, NULL, NULL), FRIT_BAD_MODEL, "must have effects");
    frit_graph_free(g);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST_BOTH_WAYS(other_work_lies_between_start_and_finish),
                                       TEST(starts_stay_only_a_little_ahead_of_their_use),
                                       TEST_BOTH_WAYS(a_variable_keeps_its_value_until_the_finish),
                                       TEST(every_run_ends_once),
                                       TEST(a_run_that_has_started_work_does_not_begin_again),
                                       TEST(work_in_the_background_has_effects)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
