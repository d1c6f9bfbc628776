/* Trains a linear classifier with variables, a gradient operator and an optimiser. One run takes
 * many steps, in a Loop, and a second graph shares the variables. */
#include "expect.h"

#include <unistd.h>

enum { POINTS = 300, FEATURES = 2, CLASSES = 3 };

static frit_value zeros_named(frit_graph *g, const char *name) {
    static float zeros[FEATURES * CLASSES];
    return frit_variable(g, name, &(frit_tensor){FRIT_F32, 2, {FEATURES, CLASSES}, zeros});
}

static frit_value number(frit_graph *g, float value) {
    return frit_constant(g, &(frit_tensor){FRIT_F32, .data = &value});
}

static frit_graph *training(void) {
    frit_graph *g = frit_graph_new("train");
    frit_value points = frit_input(g, "points", FRIT_F32, "n,2");
    frit_value labels = frit_input(g, "labels", FRIT_I64, "n");
    frit_value weights = zeros_named(g, "weights"), velocity = zeros_named(g, "velocity");
    frit_value losses = frit_op(g, "Loop", FRIT_IN(frit_input(g, "steps", FRIT_I64, "")));
    frit_output(g, "losses", losses);

    frit_graph *body = frit_node_subgraph(frit_value_node(losses), "body");
    frit_input(body, "step", FRIT_I64, "");
    frit_output(body, "again", frit_input(body, "going", FRIT_BOOL, ""));
    /* What the steps so far have left, and not what the run began with. */
    frit_value latest = frit_op(body, "ReadVariable", FRIT_IN(weights));
    frit_value logits = frit_op(body, "MatMul", FRIT_IN(points, latest));
    frit_value loss = frit_op(body, "SparseSoftmaxCrossEntropyWithLogits", FRIT_IN(logits, labels));
    frit_value gradient =
        frit_op(body, "Gemm", FRIT_IN(points, frit_node_output(frit_value_node(loss), "backprop")));
    frit_node_set_int(frit_value_node(gradient), "transA", 1);
    frit_op(body, "ApplyMomentum",
            FRIT_IN(weights, velocity, number(g, 0.1F / POINTS), gradient, number(g, 0.9F)));
    frit_output(body, "loss", frit_op(body, "ReduceMean", FRIT_IN(loss)));
    return g;
}

static frit_graph *prediction(void) {
    frit_graph *g = frit_graph_new("predict");
    frit_value points = frit_input(g, "points", FRIT_F32, "n,2");
    frit_value logits = frit_op(g, "MatMul", FRIT_IN(points, zeros_named(g, "weights")));
    frit_value classes = frit_op(g, "ArgMax", FRIT_IN(logits));
    frit_node_set_int(frit_value_node(classes), "axis", 1);
    frit_output(g, "classes", classes);
    return g;
}

static void add(frit_session *session, frit_graph *g) {
    frit_options options = FRIT_OPTIONS_INIT;
    options.id = frit_graph_name(g);
    expect_success(frit_session_add(session, g, &options, NULL));
    frit_graph_free(g);
}

static int count_right(frit_session *session, const frit_tensor *points, const int64_t labels[]) {
    int64_t classes[POINTS];
    expect_success(frit_session_run(session, "predict", points, 1,
                                    &(frit_tensor){.data = classes, .bytes = sizeof classes}, 1));
    int right = 0;
    for (int i = 0; i < POINTS; i++) right += classes[i] == labels[i];
    return right;
}

int main(void) {
    /* Three fans around the origin. */
    static float points[POINTS][FEATURES];
    static int64_t labels[POINTS], steps = 200;
    for (int i = 0; i < POINTS; i++) {
        labels[i] = i % CLASSES;
        double angle = 2 * M_PI / CLASSES * (double)labels[i] + 0.8 * sin(i),
               radius = 1.5 + cos(7 * i);
        points[i][0] = (float)(radius * cos(angle));
        points[i][1] = (float)(radius * sin(angle));
    }
    frit_tensor in[] = {{FRIT_F32, 2, {POINTS, FEATURES}, points},
                        {FRIT_I64, 1, {POINTS}, labels},
                        {FRIT_I64, .data = &steps}};

    frit_session *session = frit_session_new(), *server = frit_session_new();
    add(session, training());
    add(session, prediction());
    frit_tensor losses = {0};
    expect_success(frit_session_run(session, "train", in, 3, &losses, 1));
    printf("loss from %.3f to %.3f; %d of %d are right\n", frit_tensor_get(&losses, 0),
           frit_tensor_get(&losses, steps - 1), count_right(session, in, labels), POINTS);
    expect_element(&losses, 0, log(CLASSES), 1e-5);

    char path[] = P_tmpdir "/frit-variables-XXXXXX";
    close(mkstemp(path));
    expect_success(frit_session_save(session, path));
    expect_success(frit_session_restore(server, path));
    unlink(path);
    add(server, prediction());
    expect(count_right(server, in, labels) == POINTS, "the restored classifier to be right");

    frit_tensor_free(&losses);
    frit_session_free(server);
    frit_session_free(session);
    return 0;
}
