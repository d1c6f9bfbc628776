/* Operators that are no loop nest: each has a shape function here, and a kernel in the library. */
#include "library/top_k.h"
#include "ops/common.h"

static void lower_top_k(op_call *call) {
    routine *r = call->r;
    buffer *x = call->in[0];
    top_k_parameters wanted = {axis_attribute(call), attribute_int(call, "largest") != 0};
    expr k = size_input(call, 1);
    expr length = x->shape.at[wanted.axis];
    require(r, less_equal(k, length), "K is " DETAIL ", but the axis has only " DETAIL " elements",
            (details){{k, length}});
    dims shape = dims_with(x->shape, wanted.axis, k);
    give(call, buffer_new(r, x->dtype, shape));
    give(call, buffer_new(r, FRIT_I64, shape));
    call_kernel(call,
                (kernel_call){top_k, .inputs = {call->in, 1}, .parameters = &wanted,
                              .parameter_bytes = sizeof wanted,
                              .parts = element_count(r, dims_without(shape, 1u << wanted.axis))});
}

const op_def selection_ops[] = {
    {"TopK", .inputs = {{"X"}, {"K", I64_ONLY}}, .outputs = {"Values", "Indices"}, .types = NUMBERS,
     .axes = AXES_OF_FIRST, .calls_library = true,
     .attributes = {{"axis", FRIT_ATTR_INT, -1},
                    {"largest", FRIT_ATTR_INT, 1},
                    {"sorted", FRIT_ATTR_INT, 1}},
     .lower = lower_top_k},
    {0},
};
