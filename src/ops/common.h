/* What several families of operators share. */
#pragma once

#include "expr/rewrite.h"
#include "graph/broadcast.h"
#include "ops/families.h"

#include <inttypes.h>

enum {
    I64_ONLY = DTYPE_BIT(FRIT_I64),
    INDICES = DTYPE_BIT(FRIT_I32) | DTYPE_BIT(FRIT_I64),
    WIDE_NUMBERS = FLOATS | INDICES | DTYPE_BIT(FRIT_U32) | DTYPE_BIT(FRIT_U64),
};

/* The ports of the commonest kinds of operator. */
#define X_TO_Y .inputs = {{"X"}}, .outputs = {"Y"}
#define INPUT_TO_OUTPUT .inputs = {{"input"}}, .outputs = {"output"}
#define A_B_TO_C .inputs = {{"A"}, {"B"}}, .outputs = {"C"}
#define OPEN(name) {name, .use = FRIT_OPTIONAL}

/* ---- Axes ---- */

typedef unsigned axis_set; /* a bit for each axis */

static inline axis_set axis_range(int begin, int end) { return (1u << end) - (1u << begin); }
static inline bool has_axis(axis_set axes, int axis) { return axes >> axis & 1; }

/* A negative axis counts from the end. */
int valid_axis(const op_call *call, int64_t axis, int rank);
/* The attribute "axis", as an axis of the first input. */
int axis_attribute(const op_call *call);
/* The axes that a tensor lists, none twice; all of them in order if it is NULL. */
int_list listed_axes(const op_call *call, buffer *list, int rank);
/* The same for those that an attribute lists, or all if it is not set. */
int_list axes_attribute(const op_call *call, const char *name, int rank);
axis_set axis_set_of(int_list axes);

/* ---- Shapes ---- */

/* Fails past the limit. */
int valid_rank(const routine *r, int rank);
dims dims_part(dims all, int begin, int end);
dims dims_join(const routine *r, dims head, dims tail);
dims dims_with(dims all, int axis, expr value);
dims dims_without(dims all, axis_set axes);
/* With `middle` in the place of the axes from `begin` up to `end`. */
dims dims_spliced(const routine *r, dims all, int begin, int end, dims middle);
static inline dims dims_inserted(const routine *r, dims all, int axis, expr value) {
    return dims_spliced(r, all, axis, axis, (dims){1, {value}});
}
/* The shape with a size of 1 on each of these axes. */
dims collapsed(const routine *r, dims shape, axis_set axes);

void require_rank(const op_call *call, int input, int lowest, int highest);
void require_length(const op_call *call, int input, int axis, expr wanted);
/* An open port passes. */
void require_shape(const op_call *call, int input, dims shape);
/* Requires that two inputs are both connected or both open. */
void require_together(const op_call *call, int first, int second);
/* Requires that an axis of each tensor has the same size, and gives the better known of the two. */
expr matching_size(const buffer *a, int a_axis, const buffer *b, int b_axis);
/* Requires that it is not negative, and gives it in a form that is known not to be. */
expr valid_size(routine *r, expr size, const char *what);

/* An int attribute, which has to be from `lowest` to `highest`. */
int bounded_attribute(const op_call *call, const char *name, int lowest, int highest);
static inline expr size_attribute(const op_call *call, const char *name, int lowest) {
    return size_of(call->r, bounded_attribute(call, name, lowest, INT32_MAX));
}
/* A list of `count` ints, each from `lowest` to INT32_MAX; NULL if it is not set. */
const int64_t *sizes_attribute(const op_call *call, const char *name, int count, int64_t lowest);
/* A list of ints that is set, as a shape. */
dims shape_attribute(const op_call *call, const char *name);
/* An attribute that holds ONNX's code for one of the `allowed` dtypes. */
frit_dtype dtype_attribute(const op_call *call, const char *name, unsigned allowed);
/* The same, but a code of 0 stands for `otherwise`. */
frit_dtype dtype_attribute_or(const op_call *call, const char *name, unsigned allowed,
                              frit_dtype otherwise);
/* Requires that `parts` divides `total`, a number of `what`, and gives the quotient. */
expr equal_share(routine *r, expr total, expr parts, const char *what);
/* The element of `indices` at `place`, as a checked index into an axis of this size. */
expr load_index(const buffer *indices, dims place, expr size);

/* ---- Small inputs ---- */

/* An input that has one axis, as sizes of any sign. */
expr_list size_list(const op_call *call, int input);
/* The same, as a shape. */
dims shape_input(const op_call *call, int input);
/* The same, as the sizes of parts that have to add up to `total`. */
expr_list parts_input(const op_call *call, int input, expr total);
/* An input that has to hold one element, which is not negative. */
expr size_input(const op_call *call, int input);
/* An input in a shape, of as many elements as it is required to have. */
buffer *input_as(const op_call *call, int input, dims shape);
/* An input that has to hold exactly one element, as a tensor without axes. */
buffer *scalar_input(const op_call *call, int input);
/* The same for any tensor, which `what` names. */
buffer *as_scalar(buffer *source, const char *what);
static inline expr load_scalar(const buffer *source) { return load(source, (dims){0}); }
static inline expr scalar_size(buffer *source) { return buffer_sizes(source).at[0]; }

static inline expr truth_of(buffer *source) {
    expr value = scalar_size(source);
    return not_equal(value, integer(value, 0));
}

/* ---- Steps that operators are composed of ---- */

/* The same elements in another shape; the caller sees to it that they are as many. */
buffer *reshaped(buffer *source, dims shape);
/* The same along one axis. */
buffer *flattened(buffer *source);
/* The elements from `first` on along an axis, which the caller knows to be there. */
buffer *sliced(const buffer *source, int axis, expr first, expr count);
/* The same, but the source itself if that is all of them. */
buffer *part_along(buffer *source, int axis, expr first, expr count);
/* Axis `i` of the result is axis `order[i]` of the source. */
buffer *transposed(const buffer *source, const int order[]);
buffer *concatenated(buffer *const parts[], int part_count, int along);
/* The same values in another dtype. */
buffer *converted(buffer *source, frit_dtype dtype);
buffer *filled(routine *r, frit_dtype dtype, dims shape, expr value);
/* Each element of `x` combined with `operand`, which is required to broadcast to it. */
buffer *changed_by(const buffer *x, expr (*combine)(expr, expr), const buffer *operand);

static inline buffer *end_step(stage *s, expr value) { return stage_end(s, value->type, value); }

/* Has a kernel in C fill the outputs that the call has given, which are new buffers. */
void call_kernel(op_call *call, kernel_call kernel);

/* An open stage with a point for each result, whose loops go through the reduced axes. */
typedef struct reduction {
    stage *s;
    dims shape, index; /* of what is reduced */
    expr count;        /* of the elements that go into each result */
} reduction;

reduction reduction_begin(routine *r, dims shape, axis_set axes);
/* The mean of `term` over the reduction. */
expr reduction_mean(const reduction *over, expr term);
/* Folds some axes, which stay with a size of 1. The result has the dtype's computed type. */
buffer *folded(buffer *source, axis_set axes, primitive op);

/* ---- Values ---- */

static inline expr zero_like(expr like) { return integer(like, 0); }
static inline expr one_like(expr like) { return integer(like, 1); }
static inline expr at_least_one(expr x) { return maximum(x, one_like(x)); }
static inline expr one_minus(expr x) { return sub(one_like(x), x); }
static inline expr is_negative(expr x) { return less(x, zero_like(x)); }
static inline expr is_zero(expr x) { return equal(x, zero_like(x)); }
static inline expr square(expr x) { return mul(x, x); }
static inline expr reciprocal(expr x) { return divide(one_like(x), x); }
static inline expr clamp(expr x, expr low, expr high) { return minimum(maximum(x, low), high); }
/* log(1 + t) for a finite t. The quotient undoes the rounding of 1 + t. */
static inline expr log_one_plus(expr t) {
    expr sum = plus(t, 1), kept = plus(sum, -1);
    return choose(is_zero(kept), t, mul(logarithm(sum), divide(t, kept)));
}
/* Whether 0 <= index < size. */
static inline expr in_range(expr index, expr size) {
    return both(less_equal(zero_like(index), index), less(index, size));
}
/* An integer element as an index, unchecked. */
static inline expr load_integer(const buffer *source, dims index) {
    return cast(load(source, index), DTYPE_INDEX);
}
static inline expr integer_at(const buffer *list, expr place) {
    return load_integer(list, (dims){1, {place}});
}
/* The narrower type that holds every position below `size`. */
static inline frit_dtype position_dtype(expr size) {
    return size->high <= INT32_MAX ? FRIT_I32 : FRIT_I64;
}
/* A negative index counts from the end. */
static inline expr from_end(expr index, expr size) {
    return choose(is_negative(index), add(index, size), index);
}
/* An integer as f64; a float as it is. */
static inline expr as_float(expr x) { return dtype_is_float(x->type) ? x : cast(x, FRIT_F64); }
/* Evaluates each side only where it is chosen, as far as loads and checks can tell. */
static inline expr choose_guarded(expr condition, expr yes, expr no) {
    return choose(condition, guarded(yes, condition), guarded(no, invert(condition)));
}
