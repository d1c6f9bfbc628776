/* Random edits: inference that follows them agrees with inference from the start, and copying,
 * saving and the passes keep what the graph computes. */
#include "support.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_VALUES = 40, EDITS = 60, GRAPHS = 25 };

typedef struct editor {
    uint64_t seed;
    frit_graph *graph;
    frit_value condition, values[MOST_VALUES];
    int count;
} editor;

static frit_value earlier(editor *self, int end) {
    return self->values[random_below(&self->seed, end)];
}

/* A node on values before position `end`. */
static frit_value random_node(editor *self, frit_graph *g, int end, int depth) {
    static const char *const unary[] = {"Neg",      "Abs",       "Transpose",
                                        "Identity", "ReduceMax", "Flatten"};
    frit_value a = earlier(self, end), b = earlier(self, end);
    int kind = random_below(&self->seed, depth < 2 ? 10 : 8);
    if (kind < COUNT_OF(unary)) return frit_op(g, unary[kind], FRIT_IN(a));
    if (kind < 8)
        return frit_op(g, kind == 6 ? "Add" : "Max",
                       FRIT_IN(a, frit_op(g, "ReduceMin", FRIT_IN(b))));
    frit_value chosen = frit_op(g, "If", FRIT_IN(self->condition));
    for (int i = 0; i < 2; i++) {
        frit_graph *inner =
            frit_node_subgraph(frit_value_node(chosen), i ? "then_branch" : "else_branch");
        frit_output(inner, i ? "yes" : "no", random_node(self, inner, end, depth + 1));
    }
    return chosen;
}

static void edit(editor *self) {
    if (self->count < MOST_VALUES && (self->count < 5 || random_below(&self->seed, 2))) {
        self->values[self->count] = random_node(self, self->graph, self->count, 0);
        frit_graph_set_output(self->graph, 0, self->values[self->count++]);
        return;
    }
    int position = 1 + random_below(&self->seed, self->count - 1);
    frit_node *old = frit_value_node(self->values[position]);
    if (!strcmp(frit_node_type(old), "ReduceMax")) {
        frit_node_connect(
            old, "axes",
            frit_constant(self->graph, &(frit_tensor){FRIT_I64, 1, {1}, &(int64_t){0}}));
        return;
    }
    self->values[position] = random_node(self, self->graph, position, 0);
    frit_node_replace(old, frit_value_node(self->values[position]));
}

static void assert_same_types(frit_graph *edited, frit_graph *fresh) {
    for (frit_node *node = NULL; (node = frit_graph_next_node(edited, node));) {
        const frit_port *kept, *found;
        assert_ok(frit_value_type(frit_node_output_at(node, 0), &kept));
        assert_ok(frit_value_type(
            frit_node_output_at(frit_graph_find_node(fresh, frit_node_name(node)), 0), &found));
        assert_int_equal(kept->rank, 2);
        assert_int_equal(found->rank, 2);
        assert_memory_equal(kept->shape, found->shape, sizeof kept->shape);
    }
}

static frit_tensor result_of(fixture *f, const frit_graph *g, bool condition) {
    frit_model *model;
    frit_tensor y = {0}, in[] = {make_tensor(f, FRIT_BOOL, "", VALUES(condition)),
                                 make_tensor(f, FRIT_F32, "2,3", VALUES(1, -2, 3, -4, 5, -6))};
    assert_ok(frit_session_add(f->session, g, &f->options, &model));
    assert_ok(frit_run(model, in, 2, &y, 1));
    assert_ok(frit_model_verify(model));
    return y;
}

static void assert_same_results(fixture *f, frit_graph *edited, frit_graph *other, bool condition) {
    static const char *const all[] = {"dead_branches", "fold_constants", "fold_shapes",
                                      "algebra",       "no_ops",         "common_subexpressions",
                                      "dead_code"};
    f->options.disabled_passes = all;
    f->options.disabled_pass_count = COUNT_OF(all);
    frit_tensor wanted = result_of(f, edited, condition), found = result_of(f, other, condition);
    assert_memory_equal(wanted.shape, found.shape, sizeof wanted.shape);
    assert_memory_equal(wanted.data, found.data,
                        sizeof(float) * (size_t)frit_tensor_count(&wanted));
    frit_tensor_free(&wanted);
    frit_tensor_free(&found);
}

static void edits_copies_files_and_passes_agree(void **state) {
    for (int seed = 0; seed < GRAPHS; seed++) {
        editor self = {(uint64_t)seed, frit_graph_new("edited"), .count = 1};
        self.condition = frit_input(self.graph, "c", FRIT_BOOL, "");
        frit_output(self.graph, "y",
                    self.values[0] =
                        frit_input(self.graph, "x", FRIT_F32, seed % 2 ? "n,3" : "2,3"));
        frit_graph *copy, *loaded;
        for (int i = 0; i < EDITS; i++) {
            edit(&self);
            if (random_below(&self.seed, 3)) continue;
            assert_ok(frit_graph_infer(self.graph, NULL));
            assert_ok(frit_graph_copy(self.graph, &copy));
            assert_same_types(self.graph, copy);
            frit_graph_free(copy);
        }
        void *bytes;
        size_t size;
        assert_ok(frit_graph_serialize(self.graph, &bytes, &size));
        assert_ok(frit_graph_view(bytes, size, &loaded));
        assert_same_types(self.graph, loaded);
        if (seed % 3 == 0)
            frit_value_replace(
                frit_graph_input(loaded, 0),
                frit_constant(loaded, &(frit_tensor){FRIT_BOOL, .data = &(bool){true}}));
        assert_ok(frit_graph_optimize(loaded, NULL));
        assert_same_results(*state, self.graph, loaded, seed % 3 != 1);
        frit_graph_free(loaded);
        free(bytes);
        frit_graph_free(self.graph);
    }
}

static void questions_about_nothing_give_nothing(void **state) {
    (void)state;
    frit_graph *g = frit_graph_new("empty");
    frit_node *node = frit_node_new(g, "Clip", NULL);
    assert_null(frit_graph_input(g, 0));
    assert_null(frit_graph_output(g, -1));
    assert_null(frit_graph_next_node(NULL, NULL));
    assert_null(frit_node_input(node, 7));
    assert_null(frit_node_input_port(node, 3));
    assert_string_equal(frit_node_input_port(node, 2), "max");
    assert_null(frit_node_output_port(node, 99));
    assert_null(frit_node_annotation(node, "none"));
    assert_null(frit_node_name(NULL));
    assert_false(frit_node_attribute_at(node, 0, &(frit_attribute){0}));
    assert_error(frit_value_type(NULL, &(const frit_port *){0}), FRIT_BAD_MODEL, "NULL");
    frit_node_replace(node, NULL);
    assert_error(frit_graph_infer(g, NULL), FRIT_BAD_MODEL, "only another node");
    assert_error(frit_graph_take_error(g), FRIT_BAD_MODEL, "only another node");
    assert_error(frit_graph_infer(g, NULL), FRIT_BAD_MODEL, "is not connected");
    frit_graph_free(g);
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST_BOTH_WAYS(edits_copies_files_and_passes_agree),
                                       TEST(questions_about_nothing_give_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
