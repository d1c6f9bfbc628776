/* Usage: save_model MODEL.onnx. Writes the model that deployed.c expects. */
#include "../../../examples/expect.h"
#include "layer.h"

int main(int argument_count, char **arguments) {
    expect(argument_count == 2, "a model's path");
    static float weights[FEATURES][FEATURES];
    for (int row = 0; row < FEATURES; row++)
        for (int column = 0; column < FEATURES; column++)
            weights[row][column] = weight(row, column);

    frit_graph *graph = frit_graph_new("layer");
    frit_value x = frit_input(graph, "x", FRIT_F32, "rows,features");
    frit_value w = frit_constant(graph, &(frit_tensor){FRIT_F32, 2, {FEATURES, FEATURES}, weights});
    frit_value product = frit_op(graph, "MatMul", FRIT_IN(x, w));
    frit_output(graph, "y", frit_op(graph, "Asinh", FRIT_IN(product)));
    expect_success(frit_graph_save(graph, arguments[1], false));
    frit_graph_free(graph);
    return 0;
}
