/* Operators on square matrices. */
#include "library/determinant.h"
#include "ops/kernel_step.h"

static void lower_det(op_call *call) {
    routine *r = call->r;
    require_rank(call, 0, 2, FRIT_MAX_RANK);
    buffer *x = converted(call->in[0], FRIT_F64);
    int rank = x->shape.rank;
    matching_size(call->in[0], rank - 2, call->in[0], rank - 1);
    dims batch = dims_part(x->shape, 0, rank - 2);
    buffer *out[] = {buffer_new(r, FRIT_F64, batch), buffer_new(r, FRIT_F64, x->shape)};
    call_kernel_step(call,
                     (kernel_call){determinants, .inputs = {&x, 1}, .outputs = {out, COUNT_OF(out)},
                                   .parts = element_count(r, batch)});
    give(call, converted(out[0], call->dtype));
}

const op_def linear_algebra_ops[] = {
    {"Det", X_TO_Y, .types = FLOATS, .calls_library = true, .lower = lower_det,
     .doc = "Eliminates with partial pivoting, in f64 for every type. A matrix of size 0 gives 1."},
    {0},
};
