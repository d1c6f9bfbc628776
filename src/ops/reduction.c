/* Reductions and running totals along axes. */
#include "ops/reduction.h"

#include <math.h>

static void give_reduced(op_call *call, buffer *kept, axis_set axes) {
    bool keeps = attribute_int(call, "keepdims");
    give(call, keeps ? kept : reshaped(kept, dims_without(kept->shape, axes)));
}

/* ---- Reduce* ---- */

static axis_set reduced_axes(const op_call *call) {
    int rank = call->in[0]->shape.rank;
    axis_set axes = call->in[1] ? axis_set_of(listed_axes(call, call->in[1], rank)) : 0;
    return axes || attribute_int(call, "noop_with_empty_axes") ? axes : axis_range(0, rank);
}

static void reduce(op_call *call, expr (*total)(const reduction *over, expr x)) {
    axis_set axes = reduced_axes(call);
    reduction over = reduction_begin(call->r, call->in[0]->shape, axes);
    expr value = cast(total(&over, load(call->in[0], over.index)), dtype_computed(call->dtype));
    give_reduced(call, stage_end(over.s, call->dtype, value), axes);
}

#define REDUCTION(name, total)                                                                     \
    static expr name##_total(const reduction *over, expr x) { return total; }                      \
    static void lower_##name(op_call *call) { reduce(call, name##_total); }

REDUCTION(sum, stage_sum(over->s, x))
REDUCTION(product, stage_fold(over->s, OP_MUL, x))
REDUCTION(max, stage_fold(over->s, x->type == FRIT_BOOL ? OP_OR : OP_MAX, x))
REDUCTION(min, stage_fold(over->s, x->type == FRIT_BOOL ? OP_AND : OP_MIN, x))
REDUCTION(mean, reduction_mean(over, x))
REDUCTION(sum_square, stage_sum(over->s, square(x)))
REDUCTION(l1, stage_sum(over->s, absolute(x)))
REDUCTION(l2, square_root(stage_sum(over->s, square(as_float(x)))))
REDUCTION(log_sum, logarithm(stage_sum(over->s, as_float(x))))

/* What to subtract before exponentials. An infinite maximum would turn itself into NaN. */
static expr finite_or_zero(expr largest) {
    largest = as_float(largest);
    return choose(less(absolute(largest), number(largest, INFINITY)), largest, zero_like(largest));
}

static void lower_log_sum_exp(op_call *call) {
    buffer *x = call->in[0];
    axis_set axes = reduced_axes(call);
    buffer *largest = folded(x, axes, OP_MAX);
    reduction over = reduction_begin(call->r, x->shape, axes);
    expr shift = finite_or_zero(load_at(over.s, largest));
    expr total = stage_sum(over.s, exponential(sub(as_float(load(x, over.index)), shift)));
    expr value = cast(add(logarithm(total), shift), dtype_computed(call->dtype));
    give_reduced(call, stage_end(over.s, call->dtype, value), axes);
}

expr stage_norm(const op_call *call, stage *s, expr x) {
    int order = bounded_attribute(call, "p", 1, INT32_MAX);
    if (order == 1) return stage_sum(s, absolute(x));
    if (order == 2) return square_root(stage_sum(s, square(x)));
    /* High powers soon leave the range of f32. */
    expr base = cast(absolute(x), FRIT_F64), term = one_like(base);
    for (int64_t bits = order; bits; bits >>= 1, base = square(base))
        if (bits & 1) term = mul(term, base);
    return cast(call_libm(LIBM_pow, stage_sum(s, term), number(term, 1 / (double)order)), x->type);
}

/* ---- ArgMax and ArgMin ---- */

buffer *extreme_position(buffer *source, int axis, extreme wanted, bool last) {
    routine *r = source->owner;
    frit_dtype position_type = position_dtype(source->shape.at[axis]);
    reduction over = reduction_begin(r, source->shape, 1u << axis);
    expr x = load(source, over.index), here = cast(over.index.at[axis], position_type);
    scalar worst = (wanted == LARGEST ? scalar_lowest : scalar_highest)(x->type);
    /* Position 0 is a fit start: it survives only if no element beats the worst value. */
    accumulator *best =
        stage_accumulators(over.s, 2, (expr[]){constant(r->pool, x->type, worst), zero_like(here)});
    accumulator *at = best + 1;

    expr takes = last ? invert(beats(best->value, x, wanted)) : beats(x, best->value, wanted);
    best->step = choose(takes, x, best->value);
    at->step = choose(takes, here, at->value);

    expr other_wins = beats(best->other, best->value, wanted);
    expr tied = (last ? maximum : minimum)(at->value, at->other);
    best->merge = choose(other_wins, best->other, best->value);
    at->merge = choose(other_wins, at->other,
                       choose(beats(best->value, best->other, wanted), at->value, tied));
    return stage_end(over.s, FRIT_I64, cast(at->value, FRIT_I64));
}

static void find_extreme(op_call *call, extreme wanted) {
    int axis = axis_attribute(call);
    require(call->r, invert(is_zero(call->in[0]->shape.at[axis])),
            arena_format(call->r->memory, "axis %d is empty, so no position can be given", axis),
            (details){0});
    bool last = attribute_int(call, "select_last_index");
    give_reduced(call, extreme_position(call->in[0], axis, wanted, last), 1u << axis);
}

static void lower_arg_max(op_call *call) { find_extreme(call, LARGEST); }
static void lower_arg_min(op_call *call) { find_extreme(call, SMALLEST); }

/* ---- Running totals ---- */

static void scan(op_call *call, primitive op, int identity) {
    buffer *x = call->in[0];
    int64_t given = buffer_constants(scalar_input(call, 1)).at[0]->value.i;
    int axis = valid_axis(call, given, x->shape.rank);
    reduction over = reduction_begin(call->r, x->shape, 1u << axis);
    if (attribute_int(call, "reverse"))
        over.index.at[axis] = sub(plus(x->shape.at[axis], -1), over.index.at[axis]);
    expr term = load(x, over.index);
    accumulator *total = stage_accumulators(over.s, 1, (expr[]){integer(term, identity)});
    total->step = expr_apply(op, total->value, term, NULL);
    expr value = attribute_int(call, "exclusive") ? total->value : total->step;
    give(call, stage_step_result(over.s, x->dtype, x->shape, over.index, value));
    stage_close(over.s);
}

static void lower_cumulative_sum(op_call *call) { scan(call, OP_ADD, 0); }
static void lower_cumulative_product(op_call *call) { scan(call, OP_MUL, 1); }

/* A prefix's sum is e^largest * (1 + rest). The steps that wait for one another are only a maximum
 * and a multiply-add, so that exponentials and logarithms can fill vectors along any axis. */
static void lower_log_cumulative_sum_exp(op_call *call) {
    routine *r = call->r;
    const buffer *x = call->in[0];
    axis_set axes = 1u << axis_attribute(call);
    frit_dtype type = dtype_computed(call->dtype);
    reduction over = reduction_begin(r, x->shape, axes);
    expr term = load(x, over.index);
    accumulator *top = stage_accumulators(over.s, 1, (expr[]){number(term, -INFINITY)});
    top->step = maximum(top->value, term);
    const buffer *earlier = stage_step_result(over.s, type, x->shape, over.index, top->value);
    stage_close(over.s);

    stage *s = stage_begin(r, x->shape);
    expr gap = absolute(sub(load_at(s, x), load_at(s, earlier)));
    /* Equal infinities leave no gap, and then the largest alone is the result. */
    expr ratio = choose(is_nan(gap), zero_like(gap), exponential(negate(gap)));
    expr rises = less(load_at(s, earlier), load_at(s, x));
    const buffer *decays = stage_result(s, type, choose(rises, ratio, one_like(ratio)));
    const buffer *ratios = stage_end(s, type, ratio);

    over = reduction_begin(r, x->shape, axes);
    accumulator *rest = stage_accumulators(over.s, 1, (expr[]){zero_like(ratio)});
    rest->step = multiply_add(rest->value, load(decays, over.index), load(ratios, over.index));
    const buffer *rests = stage_step_result(over.s, type, x->shape, over.index, rest->step);
    stage_close(over.s);

    s = stage_begin(r, x->shape);
    expr largest = maximum(load_at(s, x), load_at(s, earlier));
    give(call, stage_end(s, call->dtype, add(largest, log_one_plus(load_at(s, rests)))));
}

#define REDUCES(allowed)                                                                           \
    .axes = AXES_OF_FIRST, .inputs = {{"data"}, {"axes", I64_ONLY, FRIT_OPTIONAL}},                \
    .outputs = {"reduced"}, .types = (allowed),                                                    \
    .attributes = {{"keepdims", FRIT_ATTR_INT, 1}, {"noop_with_empty_axes"}}
#define SEARCHES                                                                                   \
    .axes = AXES_OF_FIRST, .inputs = {{"data"}}, .outputs = {"reduced"}, .types = NUMBERS,         \
    .attributes = {{"axis"}, {"keepdims", FRIT_ATTR_INT, 1}, {"select_last_index"}}
#define SCANS                                                                                      \
    .axes = AXES_OF_FIRST, .inputs = {{"x"}, {"axis", INDICES}}, .outputs = {"y"},                 \
    .types = NUMBERS, .attributes = {{"exclusive"}, {"reverse"}}

const op_def reduction_ops[] = {
    {"ReduceSum", REDUCES(WIDE_NUMBERS), .lower = lower_sum},
    {"ReduceProd", REDUCES(WIDE_NUMBERS), .lower = lower_product},
    {"ReduceMax", REDUCES(PLAIN_DTYPES), .lower = lower_max},
    {"ReduceMin", REDUCES(PLAIN_DTYPES), .lower = lower_min},
    {"ReduceMean", REDUCES(WIDE_NUMBERS), .lower = lower_mean},
    {"ReduceSumSquare", REDUCES(WIDE_NUMBERS), .lower = lower_sum_square},
    {"ReduceL1", REDUCES(WIDE_NUMBERS), .lower = lower_l1},
    {"ReduceL2", REDUCES(WIDE_NUMBERS), .lower = lower_l2},
    {"ReduceLogSum", REDUCES(WIDE_NUMBERS), .lower = lower_log_sum},
    {"ReduceLogSumExp", REDUCES(WIDE_NUMBERS), .lower = lower_log_sum_exp},
    {"ArgMax", SEARCHES, .lower = lower_arg_max},
    {"ArgMin", SEARCHES, .lower = lower_arg_min},
    {"CumSum", SCANS, .lower = lower_cumulative_sum},
    {"CumProd", .since = 26, SCANS, .lower = lower_cumulative_product},
    {"LogCumSumExp", .since = 29, .axes = AXES_OF_FIRST, X_TO_Y, .types = FLOATS,
     .attributes = {{"axis"}}, .lower = lower_log_cumulative_sum_exp},
    {0},
};
