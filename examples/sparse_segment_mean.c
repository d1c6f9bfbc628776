/* An operator whose output shape depends on its data. Row s of y is the mean of the rows
 * x[indices[j]] whose segment_ids[j] is s, and y has as many rows as the last id plus one. */
#include "expect.h"

enum { ROWS = 3, COLUMNS = 2 };

static frit_model *compile(frit_session *session, frit_dtype index_type, frit_dtype id_type) {
    frit_graph *graph = frit_graph_new("segment_mean");
    frit_value x = frit_input(graph, "x", FRIT_F32, "rows,columns");
    frit_value indices = frit_input(graph, "indices", index_type, "picks");
    frit_value segment_ids = frit_input(graph, "segment_ids", id_type, "picks");
    frit_output(graph, "y", frit_op(graph, "SparseSegmentMean", FRIT_IN(x, indices, segment_ids)));

    frit_model *model;
    expect_success(frit_session_add(session, graph, NULL, &model));
    frit_graph_free(graph);
    return model;
}

typedef struct picks {
    int count;
    int indices[4], segment_ids[4];
} picks;

/* A vector in whichever integer type the port has. */
static frit_tensor vector_for(const frit_port *port, int count, const int values[]) {
    frit_tensor tensor = {port->dtype, 1, {count}};
    expect_success(frit_tensor_allocate(&tensor));
    for (int i = 0; i < count; i++) frit_tensor_set(&tensor, i, values[i]);
    return tensor;
}

/* The caller cannot know the size of y, so Frit allocates it. */
static frit_error *run(frit_model *model, picks chosen, frit_tensor *y) {
    float x[ROWS * COLUMNS] = {1, 2, 3, 4, 5, 6};
    frit_tensor inputs[] = {
        {FRIT_F32, 2, {ROWS, COLUMNS}, x},
        vector_for(frit_model_input(model, 1), chosen.count, chosen.indices),
        vector_for(frit_model_input(model, 2), chosen.count, chosen.segment_ids),
    };
    *y = (frit_tensor){0};
    frit_error *error = frit_run(model, inputs, 3, y, 1);
    frit_tensor_free(&inputs[1]);
    frit_tensor_free(&inputs[2]);
    return error;
}

static void check_means(frit_model *model, picks chosen, int rows, const double wanted[]) {
    frit_tensor y;
    expect_success(run(model, chosen, &y));
    expect_matrix(&y, FRIT_F32, rows, COLUMNS);
    for (int i = 0; i < rows * COLUMNS; i++) expect_element(&y, i, wanted[i], 0);
    frit_tensor_free(&y);
}

static void check_refusal(frit_model *model, picks chosen, const char *position) {
    frit_tensor y;
    expect_error(run(model, chosen, &y), position);
}

int main(void) {
    frit_session *session = frit_session_new();
    const frit_dtype types[] = {FRIT_I32, FRIT_I64};
    for (int i = 0; i < 4; i++) {
        frit_dtype index_type = types[i / 2], id_type = types[i % 2];
        printf("%s indices, %s ids\n", frit_dtype_name(index_type), frit_dtype_name(id_type));
        frit_model *model = compile(session, index_type, id_type);

        /* An id that is negative or out of order, or an index that is no row of x. */
        check_refusal(model, (picks){4, {0, 2, 1, 0}, {-1, 0, 1, 2}}, "id at position 0");
        check_refusal(model, (picks){4, {0, 2, 1, 0}, {0, 2, 1, 2}}, "id at position 2");
        check_refusal(model, (picks){4, {0, 2, 1, 3}, {0, 0, 1, 2}}, "index at position 3");
        check_refusal(model, (picks){4, {0, -1, 1, 0}, {0, 0, 1, 2}}, "index at position 1");

        check_means(model, (picks){4, {0, 2, 1, 0}, {0, 0, 1, 2}}, 3, (double[]){3, 4, 3, 4, 1, 2});
        /* Segments 0 and 2 are empty, so they are zeros. */
        check_means(model, (picks){3, {0, 1, 2}, {1, 1, 3}}, 4, (double[]){0, 0, 2, 3, 0, 0, 5, 6});
        /* No ids give no rows. */
        check_means(model, (picks){0}, 0, NULL);
    }
    frit_session_free(session);
    puts("all means are right");
    return 0;
}
