/* Reading and writing at indices that are data. */
#include "ops/gather.h"

#include <math.h>

enum { DATA, INDEX, UPDATES };

static expr checked_index(const buffer *indices, dims place, expr size, bool wraps) {
    expr given = load_integer(indices, place), index = wraps ? from_end(given, size) : given;
    expr position = flatten_index(indices->owner, indices->shape, place);
    return checked(in_range(index, size), index,
                   "the index at position " DETAIL " is " DETAIL
                   ", out of range for an axis of size " DETAIL,
                   (details){{position, given, size}});
}

expr load_index(const buffer *indices, dims place, expr size) {
    return checked_index(indices, place, size, true);
}

static buffer *selected(const buffer *x, const buffer *indices, int axis, bool wraps) {
    routine *r = x->owner;
    int after = axis + indices->shape.rank;
    stage *s = stage_begin(r, dims_spliced(r, x->shape, axis, axis + 1, indices->shape));
    expr row = checked_index(indices, dims_part(s->index, axis, after), x->shape.at[axis], wraps);
    return stage_end(s, x->dtype,
                     load(x, dims_spliced(r, s->index, axis, after, (dims){1, {row}})));
}

buffer *gathered(const buffer *x, const buffer *indices, int axis) {
    return selected(x, indices, axis, true);
}

static void lower_index_select(op_call *call) {
    give(call, selected(call->in[DATA], call->in[INDEX], axis_attribute(call), false));
}

static void lower_gather(op_call *call) {
    give(call, gathered(call->in[DATA], call->in[INDEX], axis_attribute(call)));
}

/* ---- One index for each element ---- */

/* Holds the indices against the data, and gives the axis that they index. */
static int element_axis(const op_call *call) {
    const buffer *x = call->in[DATA], *indices = call->in[INDEX];
    int indexed = axis_attribute(call);
    require_rank(call, INDEX, x->shape.rank, x->shape.rank);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axis != indexed)
            require(
                call->r, less_equal(indices->shape.at[axis], x->shape.at[axis]),
                "axis " DETAIL " of the indices has size " DETAIL ", more than the data's " DETAIL,
                (details){{size_of(call->r, axis), indices->shape.at[axis], x->shape.at[axis]}});
    return indexed;
}

static dims element_index(const op_call *call, int axis, dims place) {
    return dims_with(place, axis,
                     load_index(call->in[INDEX], place, call->in[DATA]->shape.at[axis]));
}

static void lower_gather_elements(op_call *call) {
    int axis = element_axis(call);
    stage *s = stage_begin(call->r, call->in[INDEX]->shape);
    give(call,
         stage_end(s, call->dtype, load(call->in[DATA], element_index(call, axis, s->index))));
}

/* ---- Tuples of indices, along the last axis of the indices ---- */

/* `implied` is what other ranks say of a symbolic length; negative if nothing. */
static int tuple_length(const op_call *call, int batch_rank, int implied) {
    const buffer *x = call->in[DATA], *indices = call->in[INDEX];
    require_rank(call, INDEX, 1, FRIT_MAX_RANK);
    expr length = indices->shape.at[indices->shape.rank - 1];
    if (!is_constant(length) && implied >= 0) {
        require(call->r, equal(length, integer(length, implied)),
                "the last axis of the indices has size " DETAIL
                ", but the rank of the updates implies " DETAIL,
                (details){{length, integer(length, implied)}});
        length = integer(length, implied);
    }
    if (!is_constant(length))
        fail(call->r->memory, FRIT_UNSUPPORTED,
             "the last axis of the indices, %s, needs a fixed size", buffer_text(indices));
    if (length->value.i > x->shape.rank - batch_rank)
        REJECT(call, "the indices, %s, name more axes than the data, %s, has", buffer_text(indices),
               buffer_text(x));
    return (int)length->value.i;
}

/* The tuple at `place`, as an index into the data's axes from `first_axis` on. */
static dims load_tuple(const op_call *call, dims place, int first_axis, int length) {
    dims tuple = {length};
    for (int i = 0; i < length; i++) {
        dims full = dims_join(call->r, place, (dims){1, {size_of(call->r, i)}});
        tuple.at[i] = load_index(call->in[INDEX], full, call->in[DATA]->shape.at[first_axis + i]);
    }
    return tuple;
}

static void lower_gather_nd(op_call *call) {
    routine *r = call->r;
    buffer *x = call->in[DATA], *indices = call->in[INDEX];
    int64_t given = attribute_int(call, "batch_dims");
    if (given < 0 || given >= indices->shape.rank || given >= x->shape.rank)
        REJECT(call, "batch_dims is %" PRId64 "; it must be below the ranks of %s and %s", given,
               buffer_text(x), buffer_text(indices));
    int batch = (int)given, length = tuple_length(call, batch, -1), outer = indices->shape.rank - 1;
    for (int axis = 0; axis < batch; axis++) matching_size(x, axis, indices, axis);
    stage *s = stage_begin(r, dims_join(r, dims_part(indices->shape, 0, outer),
                                        dims_part(x->shape, batch + length, x->shape.rank)));
    dims index = dims_join(r, dims_part(s->index, 0, batch),
                           load_tuple(call, dims_part(s->index, 0, outer), batch, length));
    index = dims_join(r, index, dims_part(s->index, outer, s->index.rank));
    give(call, stage_end(s, x->dtype, load(x, index)));
}

/* ---- Scatters. Updates that may meet are steps of the stage's reduction, so they go in order.
 * ---- */

typedef enum scatter_mode {
    REPLACES,
    ADDS,
    MULTIPLIES,
    KEEPS_MAX,
    KEEPS_MIN,
    AVERAGES
} scatter_mode;

typedef struct scatter_rule {
    const op_call *call;
    dims shape;     /* of the updates */
    axis_set steps; /* the axes along which they may meet */
    dims (*destination)(const op_call *call, dims place);
} scatter_rule;

static expr combined(scatter_mode mode, const buffer *target, dims index, expr update) {
    static const primitive on_numbers[] = {
        [ADDS] = OP_ADD, [MULTIPLIES] = OP_MUL, [KEEPS_MAX] = OP_MAX, [KEEPS_MIN] = OP_MIN};
    static const primitive on_bools[] = {
        [ADDS] = OP_OR, [MULTIPLIES] = OP_AND, [KEEPS_MAX] = OP_OR, [KEEPS_MIN] = OP_AND};
    if (mode == REPLACES) return update;
    primitive op = (target->dtype == FRIT_BOOL ? on_bools : on_numbers)[mode];
    return expr_apply(op, load(target, index), update, NULL);
}

static buffer *scattered(const scatter_rule *rule, scatter_mode mode, buffer *base,
                         const buffer *updates) {
    reduction over = reduction_begin(rule->call->r, rule->shape, rule->steps);
    dims index = rule->destination(rule->call, over.index);
    buffer *target = stage_scatter_target(over.s, base);
    stage_scatter(over.s, target, index, combined(mode, target, index, load(updates, over.index)));
    stage_close(over.s);
    return target;
}

/* A mean is taken of sums in 64 bits. Those could overflow for a type that is as wide, which is
 * therefore also summed in units of 2^32. */
enum { HALF_BITS = 32 };
static const double HALF_RANGE = 0x1p32;

static expr counted_once(expr x) { return cast(index_constant(x->pool, 1), FRIT_I64); }
static expr widened(expr x) { return cast(x, dtype_is_float(x->type) ? FRIT_F64 : FRIT_I64); }
static expr upper_half(expr x) {
    return dtype_is_float(x->type) ? mul(x, number(x, 1 / HALF_RANGE))
                                   : widened(shift_right(x, integer(x, HALF_BITS)));
}

/* The sum of a term over each element of the data and its updates. */
static buffer *scattered_sum(const scatter_rule *rule, expr (*term_of)(expr)) {
    buffer *terms[2];
    for (int i = 0; i < 2; i++) {
        const buffer *source = rule->call->in[i ? UPDATES : DATA];
        stage *s = stage_begin(source->owner, source->shape);
        expr term = term_of(load(source, s->index));
        terms[i] = stage_end(s, term->type, term);
    }
    return scattered(rule, ADDS, terms[0], terms[1]);
}

static expr quotient_below(expr total, expr count) {
    expr quotient = divide(total, count);
    return choose(less(total, mul(quotient, count)), plus(quotient, -1), quotient);
}

/* `upper` is NULL if `total` cannot have overflowed. */
static expr mean_of(expr total, expr upper, expr count) {
    if (dtype_is_float(total->type)) {
        expr mean = divide(total, as_float(count));
        if (!upper) return mean;
        return choose(less(absolute(mean), number(mean, INFINITY)), mean,
                      mul(divide(upper, as_float(count)), number(mean, HALF_RANGE)));
    }
    if (!upper) return quotient_below(total, count);
    /* What this estimate leaves of the sum is small, so it is exact although both sides wrap. */
    expr estimate = shift_left(quotient_below(upper, count), integer(upper, HALF_BITS));
    return add(estimate, divide(sub(total, mul(estimate, count)), count));
}

static buffer *scattered_mean(const scatter_rule *rule) {
    const buffer *x = rule->call->in[DATA];
    if (x->dtype == FRIT_BOOL) REJECT(rule->call, "the reduction \"mean\" takes numbers, not bool");
    const buffer *counts = scattered_sum(rule, counted_once),
                 *totals = scattered_sum(rule, widened);
    const buffer *uppers = dtype_size(x->dtype) == 8 ? scattered_sum(rule, upper_half) : NULL;
    stage *s = stage_begin(x->owner, x->shape);
    expr mean = mean_of(load(totals, s->index), uppers ? load(uppers, s->index) : NULL,
                        load(counts, s->index));
    return stage_end(s, x->dtype, cast(mean, x->dtype));
}

static void scatter(op_call *call, const scatter_rule *rule) {
    scatter_mode mode = (scatter_mode)attribute_int(call, "reduction");
    require_shape(call, UPDATES, rule->shape);
    give(call, mode == AVERAGES ? scattered_mean(rule)
                                : scattered(rule, mode, call->in[DATA], call->in[UPDATES]));
}

static dims element_destination(const op_call *call, dims place) {
    return element_index(call, axis_attribute(call), place);
}

static void lower_scatter_elements(op_call *call) {
    scatter(call, &(scatter_rule){call, call->in[INDEX]->shape, 1u << element_axis(call),
                                  element_destination});
}

static int implied_length(const op_call *call) {
    return call->in[DATA]->shape.rank + call->in[INDEX]->shape.rank - 1 -
           call->in[UPDATES]->shape.rank;
}

static dims tuple_destination(const op_call *call, dims place) {
    int outer = call->in[INDEX]->shape.rank - 1;
    dims tuple = load_tuple(call, dims_part(place, 0, outer), 0, implied_length(call));
    return dims_join(call->r, tuple, dims_part(place, outer, place.rank));
}

static void lower_scatter_nd(op_call *call) {
    dims data = call->in[DATA]->shape, indices = call->in[INDEX]->shape;
    int length = tuple_length(call, 0, implied_length(call)), outer = indices.rank - 1;
    dims shape =
        dims_join(call->r, dims_part(indices, 0, outer), dims_part(data, length, data.rank));
    scatter(call, &(scatter_rule){call, shape, axis_range(0, outer), tuple_destination});
}

#define GATHERS                                                                                    \
    .inputs = {{"data"}, {"indices", INDICES}}, .outputs = {"output"}, .types = ALL_DTYPES
#define SCATTERS                                                                                   \
    .inputs = {{"data"}, {"indices", INDICES}, {"updates"}}, .outputs = {"output"},                \
    .types = PLAIN_DTYPES
#define REDUCTION_MODE                                                                             \
    {"reduction", FRIT_ATTR_STRING, .choices = {"none", "add", "mul", "max", "min", "mean"}}

const op_def gather_ops[] = {
    {"Gather", GATHERS, .attributes = {{"axis"}}, .lower = lower_gather},
    {"IndexSelect", .domain = "frit", GATHERS, .attributes = {{"axis"}},
     .lower = lower_index_select,
     .doc = "Gather, but a negative index is an error, as in PyTorch's `index_select` and "
            "`embedding`."},
    {"GatherElements", .axes = AXES_OF_FIRST, GATHERS, .attributes = {{"axis"}},
     .lower = lower_gather_elements},
    {"GatherND", GATHERS, .attributes = {{"batch_dims"}}, .lower = lower_gather_nd,
     .doc = "Indices whose last size is symbolic are refused, since the rank of the output depends "
            "on it."},
    {"ScatterElements", .axes = AXES_OF_FIRST, SCATTERS, .attributes = {{"axis"}, REDUCTION_MODE},
     .lower = lower_scatter_elements},
    {"ScatterND", .axes = AXES_OF_FIRST, SCATTERS, .attributes = {REDUCTION_MODE},
     .lower = lower_scatter_nd},
    {0},
};
