// Builds and runs a graph from C++, through the installed headers and their macros.
#include <frit/frit.h>

#include <cstdio>

int main() {
    frit_graph *graph = frit_graph_new("square");
    frit_value x = frit_input(graph, "x", FRIT_F32, "n");
    frit_output(graph, "y", frit_op(graph, "Mul", FRIT_IN(x, x)));

    float values[] = {2, 3};
    frit_tensor input = {FRIT_F32, 1, {2}, values}, output = {};
    frit_options options = FRIT_OPTIONS_INIT;
    frit_session *session = frit_session_new();
    frit_model *model = nullptr;
    frit_error *error = frit_session_add(session, graph, &options, &model);
    if (!error) error = frit_run(model, &input, 1, &output, 1);
    if (error) std::fprintf(stderr, "%s\n", frit_error_message(error));
    bool right = !error && frit_tensor_get(&output, 0) == 4 && frit_tensor_get(&output, 1) == 9;

    frit_error_free(error);
    frit_tensor_free(&output);
    frit_session_free(session);
    frit_graph_free(graph);
    return right ? 0 : 1;
}
