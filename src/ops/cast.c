/* Operators that pass values on, in the same dtype or another. */
#include "ops/common.h"

static void lower_identity(op_call *call) { give(call, call->in[0]); }

/* Inside a kernel a narrow float is f32, so even a cast to its own type has rounding to do. */
static void cast_to(op_call *call, frit_dtype dtype) {
    buffer *x = call->in[0];
    if (x->dtype == dtype && dtype_is_narrow_float(dtype)) x = converted(x, FRIT_F32);
    give(call, converted(x, dtype));
}

static void lower_cast(op_call *call) {
    int64_t code = attribute_int(call, "to");
    if (!dtype_from_code(code))
        fail(call->r->memory, FRIT_UNSUPPORTED, "it casts to the unsupported type %s",
             foreign_dtype_name(call->r->memory, code));
    cast_to(call, dtype_from_code(code));
}

static void lower_cast_like(op_call *call) { cast_to(call, call->in[1]->dtype); }

/* They only concern 8-bit floats. */
#define NARROWING_ATTRIBUTES                                                                       \
    {"saturate", FRIT_ATTR_INT, 1}, {                                                              \
        "round_mode", FRIT_ATTR_STRING, .choices = {"up", "down", "nearest"}                       \
    }

const op_def cast_ops[] = {
    {"Identity", .axes = AXES_OF_FIRST, .inputs = {{"input", .kinds = ANY_KIND}},
     .outputs = {"output"}, .types = ALL_DTYPES, .lower = lower_identity},
    {"Cast", .axes = AXES_OF_FIRST, INPUT_TO_OUTPUT, .types = ALL_DTYPES,
     .attributes = {{"to", .required = true}, NARROWING_ATTRIBUTES}, .lower = lower_cast},
    {"CastLike", .axes = AXES_OF_FIRST, .inputs = {{"input"}, {"target_type", ALL_DTYPES}},
     .outputs = {"output"}, .types = ALL_DTYPES, .attributes = {NARROWING_ATTRIBUTES},
     .lower = lower_cast_like},
    {0},
};
