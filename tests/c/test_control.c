/* If and Loop, built through the C API. */
#include "support.h"

static void a_branch_chooses_values_and_shapes(void **state) {
    frit_graph *g = frit_graph_new("branch");
    frit_value condition = frit_input(g, "condition", FRIT_BOOL, "");
    frit_value x = frit_input(g, "x", FRIT_F32, "n");
    frit_node *branch = frit_node_new(g, "If", "branch");
    frit_node_connect(branch, "cond", condition);

    frit_graph *yes = frit_node_subgraph(branch, "then_branch");
    frit_output(yes, "squares", frit_op(yes, "Mul", FRIT_IN(x, x)));
    frit_graph *no = frit_node_subgraph(branch, "else_branch");
    frit_value twice = frit_op(no, "Concat", FRIT_IN(x, x));
    frit_node_set_int(frit_value_node(twice), "axis", 0);
    frit_output(no, "twice", twice);
    frit_output(
        g, "y",
        frit_op(g, "Add", FRIT_IN(frit_node_output_at(branch, 0), frit_node_output_at(branch, 0))));

    frit_model *model = compile_graph(*state, g);
    frit_tensor y = {0}, in[] = {make_tensor(*state, FRIT_BOOL, "", VALUES(1)),
                                 make_tensor(*state, FRIT_F32, "3", VALUES(1, 2, 3))};
    assert_ok(frit_run(model, in, 2, &y, 1));
    assert_tensor(&y, "f32[3]", VALUES(2, 8, 18));
    frit_tensor_set(&in[0], 0, 0);
    assert_ok(frit_run(model, in, 2, &y, 1));
    assert_tensor(&y, "f32[6]", VALUES(2, 4, 6, 2, 4, 6));
}

/* (a, b) becomes (b, a + b) for `trips` steps, or until b reaches `limit`; each a is recorded. */
static frit_model *fibonacci(fixture *f) {
    frit_graph *g = frit_graph_new("fibonacci");
    frit_tensor zero = make_tensor(f, FRIT_I32, "", VALUES(0));
    frit_tensor one = make_tensor(f, FRIT_I32, "", VALUES(1));
    frit_tensor yes = make_tensor(f, FRIT_BOOL, "", VALUES(1));
    frit_value trips = frit_input(g, "trips", FRIT_I64, "");
    frit_value limit = frit_input(g, "limit", FRIT_I32, "");
    frit_node *loop = frit_node_new(g, "Loop", "steps");
    frit_node_connect(loop, "M", trips);
    frit_node_connect(loop, "cond", frit_constant(g, &yes));
    frit_node_connect(loop, "v_initial", frit_constant(g, &zero));
    frit_node_connect(loop, "v_initial", frit_constant(g, &one));

    frit_graph *body = frit_node_subgraph(loop, "body");
    frit_input(body, "step", FRIT_I64, "");
    frit_input(body, "going", FRIT_BOOL, "");
    frit_value a = frit_input(body, "a", FRIT_I32, ""), b = frit_input(body, "b", FRIT_I32, "");
    frit_value sum = frit_op(body, "Add", FRIT_IN(a, b));
    frit_output(body, "go_on", frit_op(body, "Less", FRIT_IN(sum, limit)));
    frit_output(body, "next_a", b);
    frit_output(body, "next_b", sum);
    frit_output(body, "record", a);

    frit_output(g, "last", frit_node_output_at(loop, 1));
    frit_output(g, "history", frit_node_output_at(loop, 2));
    return compile_graph(f, g);
}

static void a_loop_stops_by_count_or_condition(void **state) {
    const struct {
        double trips, limit, last;
        const char *form;
        values history;
    } cases[] = {
        {6, 1000, 13, "i32[6]", VALUES(0, 1, 1, 2, 3, 5)},
        {100, 4, 5, "i32[4]", VALUES(0, 1, 1, 2)},
        {0, 1000, 1, "i32[0]", NO_VALUES},
    };
    frit_model *model = fibonacci(*state);
    for (int c = 0; c < COUNT_OF(cases); c++) {
        frit_tensor out[2] = {0},
                    in[] = {make_tensor(*state, FRIT_I64, "", VALUES(cases[c].trips)),
                            make_tensor(*state, FRIT_I32, "", VALUES(cases[c].limit))};
        assert_ok(frit_run(model, in, 2, out, 2));
        assert_tensor(&out[0], "i32[]", VALUES(cases[c].last));
        assert_tensor(&out[1], cases[c].form, cases[c].history);
    }
}

static frit_graph *saved_with_sequence_input(void) {
    /* g (seq(float[]) s) => (y) { y = SequenceErase(s) }, in opset 21. */
    static const char model[] =
        "\010\012\072\060\012\027\012\001s\022\001y\042\015SequenceErase\072\000\022\001gZ\015\012"
        "\001s\022\010\042\006\012\004\012\002\010\001b\003\012\001yB\004\012\000\020\025";
    frit_graph *g;
    assert_ok(frit_graph_parse(model, sizeof model - 1, &g));
    return g;
}

static void sequences_go_in_and_come_out(void **state) {
    frit_model *model = compile_graph(*state, saved_with_sequence_input());
    assert_int_equal(frit_model_input_count(model), 1);
    assert_true(frit_model_input(model, 0)->sequence && frit_model_output(model, 0)->sequence);
    frit_tensor items[] = {make_tensor(*state, FRIT_F32, "2", VALUES(1, 2)),
                           make_tensor(*state, FRIT_F32, "", VALUES(3)),
                           make_tensor(*state, FRIT_F32, "1,1", VALUES(4))};
    frit_tensor in = {FRIT_SEQUENCE, 1, {3}, items}, out = {0};
    /* The second run reuses the output. */
    for (int run = 0; run < 2; run++) assert_ok(frit_run(model, &in, 1, &out, 1));
    assert_true(out.dtype == FRIT_SEQUENCE && out.shape[0] == 2);
    assert_tensor(out.data, "f32[2]", VALUES(1, 2));
    assert_tensor((frit_tensor *)out.data + 1, "f32[]", VALUES(3));
    frit_tensor_free(&out);
    assert_error(frit_run(model, items, 1, &out, 1), FRIT_BAD_INPUT, "is no sequence");
    assert_error(frit_run(model, items, 2, &out, 1), FRIT_BAD_INPUT, "too many inputs");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST_BOTH_WAYS(a_branch_chooses_values_and_shapes),
        TEST_BOTH_WAYS(a_loop_stops_by_count_or_condition),
        TEST_BOTH_WAYS(sequences_go_in_and_come_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
