/* Operators that pass values on, in the same dtype or another. */
#include "ops/cast.h"

#include <math.h>

enum { ROUND_UP, ROUND_DOWN, ROUND_NEAREST };

expr narrowed(expr x, frit_dtype dtype, bool saturate) {
    if (!saturate || !(DTYPE_BIT(dtype) & FLOAT8S)) return cast(x, dtype);
    expr single = cast_for_narrowing(x), largest = number(single, narrow_float_largest(dtype));
    return cast(clamp(single, negate(largest), largest), dtype);
}

static void lower_identity(op_call *call) { give(call, call->in[0]); }

/* The power of two that e8m0 has for |x|. */
static expr as_power_of_two(expr x, bool saturate, int round_mode) {
    enum { EXPONENT_FIELD = 0x7F800000 };
    expr size = absolute(cast_for_narrowing(x));
    expr least = number(size, scalar_lowest(FRIT_F8E8M0).f),
         most = number(size, scalar_highest(FRIT_F8E8M0).f);
    if (saturate) size = clamp(size, least, most);
    expr bits = bitcast(size, FRIT_U32);
    expr power = maximum(bitcast(both(bits, integer(bits, EXPONENT_FIELD)), FRIT_F32), least);
    if (round_mode != ROUND_DOWN)
        power = choose(round_mode == ROUND_UP ? less(power, size)
                                              : less_equal(mul(power, number(power, 1.5)), size),
                       add(power, power), power);
    return choose(both(less_equal(least, size), less_equal(size, most)), power, number(size, NAN));
}

/* Inside a kernel a narrow float is f32, so even a cast to its own type has rounding to do. */
static void cast_to(op_call *call, frit_dtype dtype) {
    buffer *x = call->in[0];
    if (!dtype_is_narrow_float(dtype)) {
        give(call, converted(x, dtype));
        return;
    }
    bool saturate = attribute_int(call, "saturate");
    stage *s = stage_begin(call->r, x->shape);
    expr value = load(x, s->index);
    give(call,
         stage_end(s, dtype,
                   dtype == FRIT_F8E8M0
                       ? as_power_of_two(value, saturate, (int)attribute_int(call, "round_mode"))
                       : narrowed(value, dtype, saturate)));
}

static void lower_cast(op_call *call) { cast_to(call, dtype_attribute(call, "to", ALL_DTYPES)); }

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
     .attributes = {{"to", .required = true}, NARROWING_ATTRIBUTES}, .lower = lower_cast,
     .doc = "A float becomes an integer by truncation; NaN gives 0. Out of range it saturates, but "
            "gives 0 for the 4-bit and 2-bit integers. "
            "The 4-bit and 6-bit floats always saturate, and NaN gives -0. To e8m0 the sign is "
            "ignored, and without `saturate` all that is outside 2^-127 to 2^127 gives NaN."},
    {"CastLike", .axes = AXES_OF_FIRST, .inputs = {{"input"}, {"target_type", ALL_DTYPES}},
     .outputs = {"output"}, .types = ALL_DTYPES, .attributes = {NARROWING_ATTRIBUTES},
     .lower = lower_cast_like},
    {0},
};
