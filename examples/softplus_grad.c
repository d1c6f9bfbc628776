/* Builds a graph of one operator from placeholders and named ports, adds it to a session under an
 * id, runs it, and writes the result as a raw file.
 *
 *     softplus_grad [FILE]      the default is backprops.bin */
#include "expect.h"

/* backprops = gradients * sigmoid(features). Sizes may be numbers, names, or ? for any. */
static void add_graph(frit_session *session, const char *id, frit_dtype dtype,
                      const char *gradients_shape, const char *features_shape) {
    frit_graph *graph = frit_graph_new("softplus_backward");
    frit_tensor_desc on_host = {dtype, gradients_shape, FRIT_ND, FRIT_HOST};
    frit_tensor_desc on_device = {dtype, features_shape, FRIT_ND, FRIT_DEVICE};
    frit_value features = frit_placeholder(graph, 1, "features", &on_device);
    frit_value gradients = frit_placeholder(graph, 0, "gradients", &on_host);

    frit_node *node = frit_node_new(graph, "SoftplusGrad", "softplus_grad");
    frit_node_connect(node, "gradients", gradients);
    frit_node_connect(node, "features", features);
    frit_output(graph, "backprops", frit_node_output(node, "backprops"));

    /* This reports any mistake made above. The session does not need the graph afterwards. */
    frit_options options = FRIT_OPTIONS_INIT;
    options.id = id;
    frit_model *model;
    expect_success(frit_session_add(session, graph, &options, &model));
    frit_graph_free(graph);
    expect(frit_model_input(model, 1)->placement == FRIT_DEVICE, "input 1 as it was described");
}

static void write_raw(const char *path, const frit_tensor *tensor) {
    size_t count = (size_t)frit_tensor_count(tensor);
    FILE *file = fopen(path, "wb");
    expect(file, "a file that can be written");
    size_t written = fwrite(tensor->data, frit_dtype_size(tensor->dtype), count, file);
    expect(fclose(file) == 0 && written == count, "the whole tensor to be written");
}

static void check_raw(const char *path) {
    float stored[9];
    FILE *file = fopen(path, "rb");
    expect(file, "a file that can be read");
    size_t count = fread(stored, sizeof(float), 9, file);
    expect(fclose(file) == 0 && count == 8, "eight floats in the file");
    for (size_t i = 0; i < count; i++) expect(fabsf(stored[i] - 0.880797F) < 1e-6F, "0.880797");
    printf("%s holds eight values of %f\n", path, stored[0]);
}

static void run_on_own_arrays(frit_session *session, const char *path) {
    add_graph(session, "fixed", FRIT_F32, "1,4", "2,4");
    float gradients[4] = {1, 1, 1, 1}, features[8] = {2, 2, 2, 2, 2, 2, 2, 2};
    frit_tensor inputs[] = {{FRIT_F32, 2, {1, 4}, gradients}, {FRIT_F32, 2, {2, 4}, features}};
    frit_tensor backprops = {0}; /* with no data, so Frit allocates it */
    expect_success(frit_run(frit_session_find(session, "fixed"), inputs, 2, &backprops, 1));
    expect_matrix(&backprops, FRIT_F32, 2, 4);
    write_raw(path, &backprops);
    frit_tensor_free(&backprops);
    check_raw(path);
}

/* ---- Every float type, and broadcasting either way ---- */

typedef struct shape {
    int64_t rows, columns;
} shape;

static frit_tensor ramp(frit_dtype dtype, shape size, double first, double step) {
    frit_tensor tensor = {dtype, 2, {size.rows, size.columns}};
    expect_success(frit_tensor_allocate(&tensor));
    for (int64_t i = 0; i < frit_tensor_count(&tensor); i++)
        frit_tensor_set(&tensor, i, first + step * (double)i);
    return tensor;
}

static double broadcast_element(const frit_tensor *tensor, int64_t row, int64_t column) {
    const int64_t *size = tensor->shape;
    return frit_tensor_get(tensor, row % size[0] * size[1] + column % size[1]);
}

static void check_run(frit_model *model, frit_tensor gradients, frit_tensor features, shape size,
                      double tolerance) {
    frit_tensor backprops = {0};
    expect_success(frit_run(model, (frit_tensor[]){gradients, features}, 2, &backprops, 1));
    expect_matrix(&backprops, features.dtype, size.rows, size.columns);
    for (int64_t row = 0; row < size.rows; row++)
        for (int64_t column = 0; column < size.columns; column++) {
            double wanted = broadcast_element(&gradients, row, column) /
                            (1 + exp(-broadcast_element(&features, row, column)));
            expect_element(&backprops, row * size.columns + column, wanted, tolerance);
        }
    frit_tensor_free(&gradients);
    frit_tensor_free(&features);
    frit_tensor_free(&backprops);
}

static void check_dtype(frit_session *session, frit_dtype dtype, double tolerance) {
    const char *id = frit_dtype_name(dtype);
    add_graph(session, id, dtype, "?,?", "?,?");
    frit_model *model = frit_session_find(session, id);
    check_run(model, ramp(dtype, (shape){1, 4}, 1, 0), ramp(dtype, (shape){2, 4}, 2, 0),
              (shape){2, 4}, tolerance);

    /* gradients, features, backprops */
    const shape cases[][3] = {
        {{1, 4}, {2, 4}, {2, 4}},
        {{2, 4}, {1, 4}, {2, 4}},
        {{3, 1}, {1, 37}, {3, 37}},
        {{1, 37}, {3, 1}, {3, 37}},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        check_run(model, ramp(dtype, cases[i][0], -1.5, 0.25), ramp(dtype, cases[i][1], -4, 0.25),
                  cases[i][2], tolerance);
    printf("%s broadcasts both ways\n", id);
}

int main(int argument_count, char **arguments) {
    frit_session *session = frit_session_new();
    run_on_own_arrays(session, argument_count > 1 ? arguments[1] : "backprops.bin");
    check_dtype(session, FRIT_F32, 1e-6);
    check_dtype(session, FRIT_F16, 0x1p-11 + 1e-6);
    check_dtype(session, FRIT_BF16, 0x1p-8 + 1e-6);
    check_dtype(session, FRIT_F64, 1e-15);
    frit_session_free(session);
    return 0;
}
