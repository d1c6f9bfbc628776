/* Random numbers. */
#include "ops/common.h"

static void lower_dropout(op_call *call) {
    routine *r = call->r;
    if (call->in[2] && is_true(buffer_constants(scalar_input(call, 2)).at[0]))
        fail(r->memory, FRIT_UNSUPPORTED, "training mode is not supported; export for inference");
    give(call, call->in[0]);
    give(call, filled(r, FRIT_BOOL, call->in[0]->shape, bool_constant(r->pool, true)));
}

const op_def random_ops[] = {
    {"Dropout", .axes = AXES_OF_FIRST,
     .inputs = {{"data"},
                {"ratio", FLOATS | FLOAT8S, FRIT_OPTIONAL},
                {"training_mode", BOOLS, FRIT_OPTIONAL}},
     .outputs = {"output", "mask"}, .types = FLOATS | FLOAT8S, .attributes = {{"seed"}},
     .lower = lower_dropout},
    {0},
};
