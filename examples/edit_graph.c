/* Builds a graph, edits it, infers its types and layouts, runs passes on it, and saves it. */
#include "expect.h"

static frit_graph *build(void) {
    frit_graph *g = frit_graph_new("edges");
    frit_value image = frit_input(g, "image", FRIT_F32, "batch=1..64,2,height,3");
    frit_tensor filters = {FRIT_F32, 4, {1, 2, 1, 1}, (float[]){1, -1}};
    frit_node *stem = frit_node_new(g, "Conv", "stem");
    frit_node_connect(stem, "X", image);
    frit_node_connect(stem, "W", frit_constant(g, &filters));
    frit_node_annotate(stem, "owner", "vision team");

    /* A type that nobody has registered is fine until the graph is compiled. */
    frit_node *gate = frit_node_new(g, "vendor.Gate", "gate");
    frit_node_declare_input(gate, "features", false);
    frit_node_connect(gate, "features", frit_node_output(stem, "Y"));
    frit_value gated = frit_node_declare_output(gate, "gated", NULL);
    frit_described_output(g, "maps", frit_op(g, "Identity", FRIT_IN(gated)),
                          &(frit_tensor_desc){FRIT_F32, "batch,1,?,?"});
    return g;
}

/* A pass that is a function. */
static frit_error *open_gates(frit_graph *g, void *context) {
    (void)context;
    for (frit_node *node = NULL; (node = frit_graph_next_node(g, node));) {
        if (strcmp(frit_node_type(node), "Gate") != 0) continue;
        frit_value x = frit_node_input(node, 0), sigmoid = frit_op(g, "Sigmoid", FRIT_IN(x));
        frit_node_replace(node, frit_value_node(frit_op(g, "Mul", FRIT_IN(x, sigmoid))));
    }
    return NULL;
}

static void optimize(frit_graph *g) {
    frit_graph *from = frit_graph_new("from"), *to = frit_graph_new("to");
    frit_value x = frit_input(from, "x", FRIT_NO_DTYPE, NULL),
               sigmoid = frit_op(from, "Sigmoid", FRIT_IN(x));
    frit_output(from, "y", frit_op(from, "Mul", FRIT_IN(sigmoid, x)));
    frit_output(to, "y", frit_op(to, "Swish", FRIT_IN(frit_input(to, "x", FRIT_NO_DTYPE, NULL))));
    frit_options options = FRIT_OPTIONS_INIT;
    options.passes =
        (frit_pass[]){{"open_gates", open_gates}, {"swish", .pattern = from, .replacement = to}};
    options.pass_count = 2;
    expect_success(frit_graph_optimize(g, &options));
    frit_graph_free(from);
    frit_graph_free(to);
}

static void infer_and_edit(frit_graph *g) {
    frit_value maps = frit_graph_output(g, 0);
    expect(!strcmp(frit_node_type(frit_value_node(maps)), "Swish"), "the passes to leave a Swish");
    frit_layout layout;
    expect_success(frit_value_layout(frit_graph_input(g, 0), &layout));
    expect(layout == FRIT_NCHW, "the convolution's layout on the image");

    int count;
    const frit_port *type;
    frit_node_set_ints(frit_graph_find_node(g, "stem"), "strides", (int64_t[]){1, 2}, 2);
    expect_success(frit_graph_infer(g, &count));
    expect_success(frit_value_type(maps, &type));
    printf("%d nodes were inferred again; the maps are [%s (at most %ld), %ld, %s, %ld]\n", count,
           type->symbols[0], type->most[0], type->shape[1], type->symbols[2], type->shape[3]);
    expect(count == 2 && type->shape[3] == 2, "the stride to reach the output");
}

int main(void) {
    frit_session *session = frit_session_new();
    frit_graph *original = build(), *g, *loaded;
    expect_error(frit_session_add(session, original, NULL, NULL), "vendor.Gate");
    expect_success(frit_graph_copy(original, &g));
    frit_graph_free(original);
    optimize(g);
    infer_and_edit(g);

    void *bytes;
    size_t size;
    expect_success(frit_graph_serialize(g, &bytes, &size));
    expect_success(frit_graph_parse(bytes, size, &loaded));
    expect(frit_node_annotation(frit_graph_find_node(loaded, "stem"), "owner"),
           "the annotation to last");

    /* The camera's layout goes in, whatever the graph's is. */
    frit_options options = FRIT_OPTIONS_INIT;
    options.layouts = &(frit_port_layout){"image", FRIT_NHWC};
    options.layout_count = 1;
    frit_model *model;
    frit_tensor pixels = {FRIT_F32, 4, {1, 1, 3, 2}, (float[]){3, 1, 0, 0, 1, 2}}, maps = {0};
    expect_success(frit_session_add(session, loaded, &options, &model));
    expect_success(frit_run(model, &pixels, 1, &maps, 1));
    expect_element(&maps, 0, 2 / (1 + exp(-2)), 1e-6);
    expect_element(&maps, 1, -1 / (1 + exp(1)), 1e-6);

    frit_tensor_free(&maps);
    free(bytes);
    frit_graph_free(loaded);
    frit_graph_free(g);
    frit_session_free(session);
    return 0;
}
