/* Usage: deployed MODEL.frit. Runs what save_model.c wrote, with the runtime library alone. */
#include "../../../examples/expect.h"
#include "layer.h"

int main(int argument_count, char **arguments) {
    expect(argument_count == 2, "a model's path");
    enum { ROWS = 300 };
    static float x[ROWS][FEATURES];
    for (int row = 0; row < ROWS; row++)
        for (int k = 0; k < FEATURES; k++) x[row][k] = (float)((row + k) % 5) / 8;
    frit_tensor input = {FRIT_F32, 2, {ROWS, FEATURES}, x}, output = {0};

    frit_options options = FRIT_OPTIONS_INIT;
    options.threads = 2;
    frit_session *session = frit_session_new();
    frit_model *model = NULL;
    expect_success(frit_session_load(session, arguments[1], &options, &model));
    expect_success(frit_run(model, &input, 1, &output, 1));

    expect_matrix(&output, FRIT_F32, ROWS, FEATURES);
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < FEATURES; column++) {
            double sum = 0;
            for (int k = 0; k < FEATURES; k++) sum += x[row][k] * weight(k, column);
            expect_element(&output, row * FEATURES + column, asinh(sum), 1e-6);
        }
    frit_tensor_free(&output);
    frit_session_free(session);
    return 0;
}
