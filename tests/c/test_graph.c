/* The public graph builder, and copies of graphs. */
#include "graph/graph.h"

#include <frit/frit.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static frit_tensor pair_of(float values[2]) { return (frit_tensor){FRIT_F32, 1, {2}, values}; }

/* Runs a graph from pairs of f32 to one such pair, and frees it. */
static void assert_gives(frit_graph *graph, const frit_tensor inputs[], int count, float first,
                         float second) {
    frit_session *session = frit_session_new();
    frit_model *model;
    assert_string_equal(frit_error_message(frit_session_add(session, graph, NULL, &model)), "");
    frit_graph_free(graph);
    frit_tensor output = {0};
    assert_string_equal(frit_error_message(frit_run(model, inputs, count, &output, 1)), "");
    assert_int_equal(frit_tensor_count(&output), 2);
    assert_float_equal(frit_tensor_get(&output, 0), first, 0);
    assert_float_equal(frit_tensor_get(&output, 1), second, 0);
    frit_tensor_free(&output);
    frit_session_free(session);
}

/* Frees the graph. */
static void assert_refused(frit_graph *graph, const char *part) {
    frit_session *session = frit_session_new();
    frit_model *model;
    frit_error *error = frit_session_add(session, graph, NULL, &model);
    if (!strstr(frit_error_message(error), part))
        fail_msg("\"%s\" lacks \"%s\"", frit_error_message(error), part);
    frit_error_free(error);
    frit_session_free(session);
    frit_graph_free(graph);
}

static void ports_connect_by_name_and_inputs_by_index(void **state) {
    (void)state;
    frit_graph *g = frit_graph_new("difference");
    frit_tensor_desc desc = {FRIT_F32, " n "};
    frit_node *node = frit_node_new(g, "Sub", NULL);
    frit_output(g, "y", frit_node_output(node, "C"));
    frit_node_connect(node, "B", frit_placeholder(g, 1, "b", &desc));
    frit_node_connect(node, "A", frit_placeholder(g, 0, "a", &desc));
    assert_ptr_equal(frit_node_output(node, "C"), frit_node_output(node, "C"));
    assert_gives(g, (frit_tensor[]){pair_of((float[]){5, 7}), pair_of((float[]){1, 2})}, 2, 4, 5);
}

static void variadic_and_open_ports(void **state) {
    (void)state;
    frit_graph *g = frit_graph_new("ports");
    frit_value x = frit_input(g, "x", FRIT_F32, "?");
    frit_node *sum = frit_node_new(g, "Sum", NULL);
    for (int i = 0; i < 3; i++) frit_node_connect(sum, "data_0", x);
    frit_value limit = frit_constant(g, &(frit_tensor){FRIT_F32, .data = &(float){4}});
    frit_output(g, "y", frit_op(g, "Clip", FRIT_IN(frit_node_output_at(sum, 0), NULL, limit)));
    assert_gives(g, (frit_tensor[]){pair_of((float[]){-1, 2})}, 1, -3, 4);
}

static void attributes_are_set_and_replaced(void **state) {
    (void)state;
    frit_graph *g = frit_graph_new("attributes");
    frit_value y = frit_op(g, "LeakyRelu", FRIT_IN(frit_input(g, "x", FRIT_F32, NULL)));
    frit_node_set_float(frit_value_node(y), "alpha", 0.5);
    frit_node_set_int(frit_value_node(y), "alpha", 3);
    y = frit_op(g, "Transpose", FRIT_IN(y));
    frit_node_set_ints(frit_value_node(y), "perm", (int64_t[]){0}, 1);
    frit_output(g, "y", y);
    assert_gives(g, (frit_tensor[]){pair_of((float[]){-1, 2})}, 1, -3, 2);
}

/* x times a constant, three times over, in a loop whose body captures the constant. */
static frit_graph *loop_graph(void) {
    frit_graph *g = frit_graph_new("loop");
    frit_tensor factors = pair_of((float[]){2, -3});
    frit_value factor = frit_constant(g, &factors);
    frit_value trips = frit_constant(g, &(frit_tensor){FRIT_I64, .data = &(int64_t){3}});
    frit_value y = frit_op(g, "Loop", FRIT_IN(trips, NULL, frit_input(g, "x", FRIT_F32, "2")));
    frit_graph *body = frit_node_subgraph(frit_value_node(y), "body");
    frit_input(body, "i", FRIT_I64, "");
    frit_output(body, "again", frit_input(body, "going", FRIT_BOOL, ""));
    frit_value carried = frit_input(body, "v", FRIT_NO_DTYPE, NULL);
    frit_output(body, "next", frit_op(body, "Mul", FRIT_IN(carried, factor)));
    frit_output(g, "y", y);
    return g;
}

static void a_copy_outlives_its_source_and_shares_its_weights(void **state) {
    (void)state;
    frit_graph *g = loop_graph(), *copy;
    assert_null(frit_graph_copy(g, &copy));
    frit_value trips = frit_node_input(frit_graph_next_node(g, NULL), 0);
    frit_value twin = frit_node_input(frit_graph_next_node(copy, NULL), 0);
    assert_ptr_not_equal(trips, twin);
    assert_ptr_equal(frit_value_constant(trips)->data, frit_value_constant(twin)->data);
    frit_graph_free(g);
    assert_gives(copy, (frit_tensor[]){pair_of((float[]){1, 2})}, 1, 8, -54);
}

static void description_counts_the_operators_of_subgraphs(void **state) {
    (void)state;
    frit_graph *g = loop_graph();
    frit_output(g, "odd", frit_op(g, "com.example.Odd\"", NULL, 0));
    char *json;
    assert_null(frit_graph_describe(g, &json));
    assert_string_equal(json, "{\"name\":\"loop\",\"producer\":\"\",\"domain\":\"\","
                              "\"description\":\"\",\"version\":0,\"metadata\":{},"
                              "\"operators\":{\"Loop\":1,\"Mul\":1,\"com.example.Odd\\\"\":1}}");
    free(json);
    assert_refused(g, "unsupported operators: com.example.Odd\" (1 node)");
}

static void the_first_error_is_kept(void **state) {
    (void)state;
    static const struct {
        frit_tensor_desc desc;
        const char *message;
    } cases[] = {
        {{FRIT_F32, "2,,3"}, "input \"x\": size 1 of its shape is \"\""},
        {{FRIT_F32, "-1"}, "size 0 of its shape is \"-1\""},
        {{FRIT_F32, "2x3"}, "size 0 of its shape is \"2x3\""},
        {{FRIT_F32, "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1"}, "above the limit of 16"},
        {{FRIT_F32, "2,3", FRIT_NHWC}, "layout NHWC has 4 axes, but its shape has 2"},
        {{(frit_dtype)8, "2"}, "8 is not a dtype"},
        {{FRIT_F32, "n=4..2"}, "size 0 of its shape is \"n=4..2\""},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        frit_graph *g = frit_graph_new(NULL);
        frit_value x = frit_placeholder(g, 0, "x", &cases[i].desc);
        frit_value y = frit_op(g, "Relu", FRIT_IN(x));
        frit_node_set_int(frit_value_node(y), NULL, 1);
        frit_output(g, NULL, y);
        assert_refused(g, cases[i].message);
    }
}

static void a_graph_that_could_not_be_made_is_an_error(void **state) {
    (void)state;
    frit_output(NULL, "y", frit_op(NULL, "Relu", FRIT_IN(frit_input(NULL, "x", FRIT_F32, "2"))));
    assert_refused(NULL, "memory");
}

static frit_graph *with_input(frit_value *out_x) {
    frit_graph *g = frit_graph_new("wrong");
    *out_x = frit_input(g, "x", FRIT_F32, "2");
    frit_output(g, "same", *out_x);
    return g;
}

static void wrong_ports_are_named(void **state) {
    (void)state;
    static const char *const cases[][4] = {
        {"gradients", "feature", "backprops",
         "node \"grad\" (SoftplusGrad): there is no input \"feature\"; Frit knows: gradients, "
         "features"},
        {"gradients", "gradients", "backprops", "input \"features\" is not connected"},
        {"gradients", "features", "y", "there is no output \"y\"; Frit knows: backprops"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        frit_value x;
        frit_graph *g = with_input(&x);
        frit_node *node = frit_node_new(g, "SoftplusGrad", "grad");
        frit_node_connect(node, cases[i][0], x);
        frit_node_connect(node, cases[i][1], x);
        frit_output(g, "y", frit_node_output(node, cases[i][2]));
        assert_refused(g, cases[i][3]);
    }
}

static void wrong_wiring_is_refused(void **state) {
    (void)state;
    frit_value x, stranger;
    frit_graph *other = with_input(&stranger), *g = with_input(&x);
    frit_op(g, "Add", FRIT_IN(x, stranger));
    frit_graph_free(other);
    assert_refused(g, "belongs to another graph");

    g = with_input(&x);
    frit_placeholder(g, 2, "far", &(frit_tensor_desc){FRIT_F32});
    assert_refused(g, "input \"far\" has index 2");

    g = with_input(&x);
    frit_input(g, "x", FRIT_F32, "2");
    assert_refused(g, "two inputs are named \"x\"");

    g = with_input(&x);
    frit_output(g, "same", frit_op(g, "Neg", FRIT_IN(x)));
    assert_refused(g, "two outputs are named \"same\"");

    g = with_input(&x);
    frit_input(g, "untyped", FRIT_NO_DTYPE, "2");
    assert_refused(g, "input \"untyped\": 0 is not a dtype");

    g = with_input(&x);
    frit_assign(g, x, x);
    assert_refused(g, "only a value from frit_variable");

    g = with_input(&x);
    frit_constant(g, &(frit_tensor){FRIT_F32, 1, {2}});
    assert_refused(g, "constant: the tensor has no data");

    g = with_input(&x);
    frit_graph *inner = g;
    for (int depth = 0; depth <= MAX_NESTING; depth++)
        inner = frit_node_subgraph(frit_node_new(inner, "If", NULL), "then_branch");
    assert_refused(g, "nested deeper than the limit of 64");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ports_connect_by_name_and_inputs_by_index),
        cmocka_unit_test(variadic_and_open_ports),
        cmocka_unit_test(attributes_are_set_and_replaced),
        cmocka_unit_test(a_copy_outlives_its_source_and_shares_its_weights),
        cmocka_unit_test(description_counts_the_operators_of_subgraphs),
        cmocka_unit_test(the_first_error_is_kept),
        cmocka_unit_test(a_graph_that_could_not_be_made_is_an_error),
        cmocka_unit_test(wrong_ports_are_named),
        cmocka_unit_test(wrong_wiring_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
