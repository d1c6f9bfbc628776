/* Packages that are part of the program, and the proof of a memory plan. */
#include "model/model.h"
#include "support.h"

#include <string.h>

static char journal[8];

static void note_shape(frit_call *call) {
    char letter = (char)frit_call_int(call, "letter");
    frit_call_keep(call, &letter, 1);
}

static const char *note(const frit_kernel_run *run) {
    journal[strlen(journal)] = *(const char *)run->parameters;
    return NULL;
}

static void halves_shape(frit_call *call) {
    frit_expr length = frit_call_size(call, 0, -1), two = frit_call_fixed_size(call, 2);
    frit_expr half = FRIT_APPLY(call, "Div", length, two);
    frit_call_require(call, FRIT_APPLY(call, "Equal", FRIT_APPLY(call, "Mul", half, two), length),
                      "its length is odd");
    frit_call_give(call, FRIT_F32, 1, &half);
    frit_call_give(call, FRIT_F32, 1, &half);
}

static const char *halves(const frit_kernel_run *run) {
    for (int i = 0; i < 2; i++)
        memcpy(run->outputs[i].data,
               (const char *)run->inputs[0].data + (size_t)i * run->outputs[0].bytes,
               run->outputs[0].bytes);
    return run->inputs[1].dtype ? "the open port has a dtype" : NULL;
}

/* Twice what it replaces. */
static void loud_abs(frit_call *call, frit_graph *g, const frit_value in[]) {
    (void)call;
    frit_value plain = frit_op(g, "Abs", FRIT_IN(in[0]));
    frit_output(g, "y", frit_op(g, "Add", FRIT_IN(plain, plain)));
}

static void circular(frit_call *call, frit_graph *g, const frit_value in[]) {
    (void)call;
    frit_output(g, "y", frit_op(g, "Circular", FRIT_IN(in[0])));
}

static frit_expr careless(frit_call *call, const frit_expr in[]) {
    return FRIT_APPLY(call, "Neg", FRIT_APPLY(call, "Add", in[0], frit_call_size(call, 0, 0)));
}

static const frit_operator operators[] = {
    {"Note", "test", {{"X"}}, .attributes = {{"letter"}}, .shape = note_shape, note, true},
    {"Halves",
     "test",
     {{"X"}, {"unused", .use = FRIT_OPTIONAL}},
     {"low", "high"},
     .shape = halves_shape,
     halves},
    {"Abs", .compose = loud_abs},
    {"Circular", "test", {{"X"}}, {"Y"}, .compose = circular},
    {"Careless", "test", {{"X"}}, {"Y"}, .expression = careless},
    {0},
};

static frit_graph *applying(const char *type, frit_value *out_y) {
    static const frit_package package = {FRIT_PACKAGE_ABI, "test", operators};
    assert_ok(frit_package_register(&package));
    frit_graph *g = frit_graph_new(type);
    frit_output(g, "y", *out_y = frit_op(g, type, FRIT_IN(frit_input(g, "x", FRIT_F32, "n"))));
    return g;
}

static void a_kernel_has_symbolic_shapes_and_requirements(void **state) {
    frit_value low;
    frit_graph *g = applying("Halves", &low);
    frit_output(g, "z", frit_op(g, "Abs", FRIT_IN(frit_node_output(frit_value_node(low), "high"))));
    frit_model *model = compile_graph(*state, g);
    frit_tensor x = make_tensor(*state, FRIT_F32, "4", VALUES(1, 2, -3, 4)), out[2] = {{0}};
    assert_ok(frit_run(model, &x, 1, out, 2));
    assert_tensor(&out[0], "f32[2]", VALUES(1, 2));
    assert_tensor(&out[1], "f32[2]", VALUES(6, 8));
    x.shape[0] = 3;
    assert_error(frit_run(model, &x, 1, out, 2), FRIT_BAD_INPUT, "(Halves): its length is odd");
}

static void kernels_with_effects_run_in_the_order_of_their_edges(void **state) {
    frit_value y;
    frit_graph *g = applying("Neg", &y);
    frit_node *writers[3];
    for (int i = 0; i < 3; i++) {
        frit_node_connect(writers[i] = frit_node_new(g, "Note", NULL), "X",
                          i ? frit_graph_input(g, 0) : y);
        frit_node_set_int(writers[i], "letter", 'a' + i);
    }
    frit_node_wait_for(writers[0], writers[2]);
    frit_tensor x = make_tensor(*state, FRIT_F32, "200000", NO_VALUES);
    memset(journal, 0, sizeof journal);
    assert_ok(frit_run(compile_graph(*state, g), &x, 1, NULL, 0));
    assert_string_equal(journal, "cab");
}

static void the_mistakes_of_a_package_are_errors(void **state) {
    fixture *f = *state;
    static const char *const cases[][2] = {{"Circular", "composed of itself"},
                                           {"Careless", "operand 1 of Add cannot be a size"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        frit_graph *g = applying(cases[i][0], &(frit_value){0});
        assert_error(frit_graph_infer(g, NULL), FRIT_BAD_MODEL, cases[i][1]);
        assert_error(frit_session_add(f->session, g, NULL, NULL), FRIT_BAD_MODEL, cases[i][1]);
        frit_graph_free(g);
    }
}

static void the_verifier_finds_a_plan_that_is_wrong(void **state) {
    frit_value first;
    frit_graph *g = applying("Neg", &first);
    frit_value parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = frit_op(g, "Halves",
                           FRIT_IN(frit_op(g, i ? "Sin" : "Cos", FRIT_IN(frit_graph_input(g, 0)))));
    frit_graph_set_output(g, 0, frit_op(g, "Add", parts, 2));
    frit_model *model = compile_graph(*state, g);
    frit_tensor x = make_tensor(*state, FRIT_F32, "64", NO_VALUES);
    assert_ok(frit_run(model, &x, 1, NULL, 0));
    assert_ok(frit_model_verify(model));

    program *code = model->latest->code;
    task *last = &LAST(code->root.at[0].tasks);
    int_list *released = &code->root.at[0].tasks.at[LAST(last->after)].before;
    released->count--;
    assert_error(frit_model_verify(model), FRIT_INTERNAL, "nothing keeps them apart");
    released->count++;
    EACH (held, code->storages) held->below.count = 0;
    x.shape[0] = 32;
    assert_ok(frit_run(model, &x, 1, NULL, 0));
    assert_error(frit_model_verify(model), FRIT_INTERNAL, "nothing keeps them apart");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_BOTH_WAYS(a_kernel_has_symbolic_shapes_and_requirements),
        TEST_BOTH_WAYS(kernels_with_effects_run_in_the_order_of_their_edges),
        TEST(the_mistakes_of_a_package_are_errors), TEST(the_verifier_finds_a_plan_that_is_wrong)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
