/* Loop graphs that are registered as operators, and used from the graph builder. */
#include "loop_support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static frit_error *try_register(fixture *f, const char *domain, const char *name,
                                frit_loops *loops) {
    frit_error *error = frit_session_register_loops(f->session, domain, name, loops);
    frit_loops_free(loops);
    return error;
}

static void register_as(fixture *f, const char *name, frit_loops *loops) {
    assert_ok(try_register(f, "test", name, loops));
}

static frit_loops *softmax(void) {
    return with_nodes(with_axes("n*m", "p", "1"),
                      NODES(MATRIX_A, {"top", "max", {"a"}, .tensor = {.strides = "1,0"}},
                            {"shifted", "subtract", {"a", "top"}}, {"powers", "exp", {"shifted"}},
                            {"total", "sum", {"powers"}, .tensor = {.axes = "i"}},
                            {"shares", "divide", {"powers", "total"}}, GIVE("shares"),
                            {"tops", "store", {"top"}}, {"row_max", "output", {"tops"}}));
}

static frit_loops *matrix_product(void) {
    return with_nodes(with_axes("n", "m", "p"),
                      NODES(DATA("x", FRIT_F32), DATA("w", FRIT_F32), {"a", "load", {"x"}, "i,k"},
                            {"b", "load", {"w"}, "k,j"}, {"terms", "multiply", {"a", "b"}},
                            {"dots", "sum", {"terms"}, .tensor = {.axes = "i,j"}}, GIVE("dots")));
}

static frit_error *try_compile(fixture *f, frit_graph *g) {
    frit_error *error = frit_session_add(f->session, g, &f->options, NULL);
    frit_graph_free(g);
    return error;
}

/* The inputs are connected by name, and not in the order of the ports. */
static frit_graph *product_graph(frit_dtype dtype, const char *x_shape, const char *w_shape) {
    frit_graph *g = frit_graph_new("product");
    frit_value x = frit_input(g, "left", dtype, x_shape),
               w = frit_input(g, "right", dtype, w_shape);
    frit_node *node = frit_node_new(g, "Product", "it");
    frit_node_connect(node, "w", w);
    frit_node_connect(node, "x", x);
    frit_output(g, "result", frit_node_output(node, "y"));
    return g;
}

static frit_error *run_product(fixture *f, frit_model *model, const char *x, const char *w,
                               frit_tensor *y) {
    frit_tensor in[] = {make_tensor(f, FRIT_F32, x, NO_VALUES),
                        make_tensor(f, FRIT_F32, w, NO_VALUES)};
    *y = (frit_tensor){0};
    return frit_run(model, in, 2, y, 1);
}

static void sizes_follow_from_static_symbolic_and_unknown_shapes(void **state) {
    register_as(*state, "Product", matrix_product());
    const char *cases[][3] = {
        {"2,3", "3,2", "2,3"}, {"a,b", "b,c", "2,3"}, {"?,?", "?,?", "2,3"},    {NULL, NULL, "2,3"},
        {"6", "3,2", "6"},     {"?", "?,?", "6"},     {"a,1,b", "b,2", "2,1,3"}};
    for (int c = 0; c < COUNT_OF(cases); c++) {
        frit_model *model =
            compile_graph(*state, product_graph(FRIT_F32, cases[c][0], cases[c][1]));
        frit_tensor y;
        assert_ok(run_product(*state, model, cases[c][2], "3,2", &y));
        assert_tensor(&y, "f32[2,2]", VALUES(10, 13, 28, 40));
    }
}

static void shapes_that_do_not_fit_are_refused(void **state) {
    register_as(*state, "Product", matrix_product());
    const struct {
        const char *x, *w, *words;
    } fixed[] = {
        {"2,3", "4,2",
         "node \"it\" (Product): input \"w\" is f32[4,2], which makes p 4, but the "
         "other inputs and sizes make it 3"},
        {"7", "3,2", "input \"x\" is f32[7], but n*p cannot be 7"},
        {"6", "6", "node \"it\" (Product): size \"n\" does not follow"},
        {"0", "0,2", "give it as an attribute"},
    };
    for (int c = 0; c < COUNT_OF(fixed); c++)
        assert_error(try_compile(*state, product_graph(FRIT_F32, fixed[c].x, fixed[c].w)),
                     FRIT_BAD_MODEL, fixed[c].words);
    assert_error(try_compile(*state, product_graph(FRIT_F16, "2,3", "3,2")), FRIT_BAD_MODEL,
                 "input \"x\" is f16; expected one of: f32");

    frit_tensor y;
    frit_model *model = compile_graph(*state, product_graph(FRIT_F32, "a,b", "c,d"));
    assert_error(run_product(*state, model, "2,3", "4,2", &y), FRIT_BAD_INPUT, "which makes p 4");
    model = compile_graph(*state, product_graph(FRIT_F32, "a", "c,d"));
    assert_error(run_product(*state, model, "7", "3,2", &y), FRIT_BAD_INPUT, "n*p cannot be 7");
    assert_error(run_product(*state, model, "0", "0,2", &y), FRIT_BAD_INPUT,
                 "a factor of n*p is 0");
}

static int task_count(frit_model *model) {
    char *plan;
    assert_ok(frit_model_plan(model, false, &plan));
    int count = 0;
    for (const char *at = plan; (at = strstr(at, "\"engine\"")); at++) count++;
    free(plan);
    return count;
}

static void a_softmax_fuses_with_its_neighbours(void **state) {
    fixture *f = *state;
    register_as(f, "Softmax", softmax());
    const char *shapes[] = {"2,3,5", "a,b,c"};
    for (int c = 0; c < COUNT_OF(shapes); c++) {
        frit_graph *g = frit_graph_new("between");
        frit_value x = frit_op(g, "Sqrt", FRIT_IN(frit_input(g, "x", FRIT_F32, shapes[c])));
        frit_output(g, "y", frit_op(g, "Neg", FRIT_IN(frit_op(g, "test.Softmax", FRIT_IN(x)))));
        frit_model *model = compile_graph(f, g);
        if (!f->options.interpret) assert_int_equal(task_count(model), 1);

        frit_tensor in = make_tensor(f, FRIT_F32, "2,3,5", NO_VALUES), y = {0};
        assert_ok(frit_run(model, &in, 1, &y, 1));
        assert_int_equal(y.rank, 3);
        for (int i = 0; i < 30; i++) {
            double total = 0;
            for (int j = 0; j < 5; j++) total += exp(sqrt(i - i % 5 + j));
            assert_true(fabs(frit_tensor_get(&y, i) + exp(sqrt(i)) / total) < 1e-6);
        }
        frit_tensor_free(&y);
    }
}

static frit_graph *row_max_graph(const char *shape, frit_node **out_node) {
    frit_graph *g = frit_graph_new("row_max");
    frit_value x = frit_input(g, "x", FRIT_F32, shape);
    *out_node = frit_value_node(frit_op(g, "test.Softmax", FRIT_IN(x)));
    frit_output(g, "y", frit_node_output(*out_node, "row_max"));
    return g;
}

static void outputs_keep_the_axes_of_inputs_and_attributes_give_sizes(void **state) {
    register_as(*state, "Softmax", softmax());
    const struct {
        const char *declared, *shape, *form;
        int p;
    } cases[] = {{"a,b,c", "2,2,3", "f32[2,2,1]"},
                 {"a,3", "4,3", "f32[4,1]"},
                 {"a", "12", "f32[4,1]", 3},
                 {"2,6", "2,6", "f32[4,1]", 3},
                 {"a,b,c", "2,2,3", "f32[2,2,1]", 3}};
    frit_node *node;
    for (int c = 0; c < COUNT_OF(cases); c++) {
        frit_graph *g = row_max_graph(cases[c].declared, &node);
        if (cases[c].p) frit_node_set_int(node, "p", cases[c].p);
        frit_tensor x = make_tensor(*state, FRIT_F32, cases[c].shape, NO_VALUES), y = {0};
        assert_ok(frit_run(compile_graph(*state, g), &x, 1, &y, 1));
        assert_tensor(&y, cases[c].form, VALUES(2, 5, 8, 11));
    }

    frit_graph *g = row_max_graph("4,3", &node);
    frit_node_set_int(node, "q", 3);
    assert_error(try_compile(*state, g), FRIT_BAD_MODEL, "no size \"q\"; its sizes are: n, m, p");
    g = row_max_graph("4,3", &node);
    frit_node_set_float(node, "p", 3);
    assert_error(try_compile(*state, g), FRIT_BAD_MODEL, "attribute \"p\" must be an int");
    g = row_max_graph("4,3", &node);
    frit_node_output(node, "z");
    assert_error(try_compile(*state, g), FRIT_BAD_MODEL, "no output \"z\"; Frit knows: y, row_max");
}

static void a_name_is_taken_once_in_each_session(void **state) {
    fixture *f = *state;
    register_as(f, "Product", matrix_product());
    assert_error(try_register(f, "test", "Product", softmax()), FRIT_BAD_INPUT,
                 "\"test.Product\" is already registered");
    assert_error(try_register(f, NULL, "Softmax", softmax()), FRIT_BAD_INPUT, "is built in");
    assert_error(try_register(f, "ai.onnx", "Add", softmax()), FRIT_BAD_INPUT, "is built in");
    assert_error(try_register(f, "frit", "SoftplusGrad", softmax()), FRIT_BAD_INPUT, "is built in");
    assert_error(try_register(f, "test", "a.b", softmax()), FRIT_BAD_INPUT, "no dot");
    assert_error(try_register(f, "test", NULL, softmax()), FRIT_BAD_INPUT, "cannot name");

    frit_session *other = frit_session_new();
    frit_graph *g = product_graph(FRIT_F32, "2,3", "3,2");
    assert_error(frit_session_add(other, g, NULL, NULL), FRIT_UNSUPPORTED, "Product (1 node)");
    frit_graph_free(g);
    frit_session_free(other);
}

static void a_bare_type_still_means_the_built_in_operator(void **state) {
    register_as(*state, "Neg", softmax());
    frit_graph *g = frit_graph_new("negate");
    frit_output(g, "y", frit_op(g, "Neg", FRIT_IN(frit_input(g, "x", FRIT_F32, "1,2"))));
    frit_tensor x = make_tensor(*state, FRIT_F32, "1,2", VALUES(1, 2)), y = {0};
    assert_ok(frit_run(compile_graph(*state, g), &x, 1, &y, 1));
    assert_tensor(&y, "f32[1,2]", VALUES(-1, -2));
}

static void faulty_loop_graphs_are_not_registered(void **state) {
    fixture *f = *state;
    assert_error(try_register(f, "test", "It", with_nodes(n_by_m(), NODES(MATRIX_A, GIVE("b")))),
                 FRIT_BAD_MODEL, "its input \"b\" is not a node");
    assert_error(try_register(f, "test", "It", NULL), FRIT_NO_MEMORY, "out of memory");
    frit_loops *wide = softmax();
    for (int i = 0; i < FRIT_MAX_PORTS; i++)
        frit_loops_add(wide, &(frit_loop_node)DATA(arena_format(f->memory, "x%d", i), FRIT_F32));
    assert_error(try_register(f, "test", "It", wide), FRIT_UNSUPPORTED, "the limit is 20");
    register_as(f, "It", softmax());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_BOTH_WAYS(sizes_follow_from_static_symbolic_and_unknown_shapes),
        TEST_BOTH_WAYS(shapes_that_do_not_fit_are_refused),
        TEST_BOTH_WAYS(a_softmax_fuses_with_its_neighbours),
        TEST_BOTH_WAYS(outputs_keep_the_axes_of_inputs_and_attributes_give_sizes),
        TEST(a_name_is_taken_once_in_each_session),
        TEST(a_bare_type_still_means_the_built_in_operator),
        TEST(faulty_loop_graphs_are_not_registered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
