/* Reading and writing at indices that are data. */
#include "ops/common.h"

enum { DATA, INDEX, UPDATES };

expr load_index(const buffer *indices, dims place, expr size) {
    expr given = cast(load(indices, place), DTYPE_INDEX), index = from_end(given, size);
    expr position = flatten_index(indices->owner, indices->shape, place);
    return checked(in_range(index, size), index,
                   "the index at position " DETAIL " is " DETAIL
                   ", out of range for an axis of size " DETAIL,
                   (details){{position, given, size}});
}

static void lower_gather(op_call *call) {
    routine *r = call->r;
    buffer *x = call->in[DATA], *indices = call->in[INDEX];
    int axis = axis_attribute(call), after = axis + indices->shape.rank;
    dims shape = dims_join(r, dims_join(r, dims_part(x->shape, 0, axis), indices->shape),
                           dims_part(x->shape, axis + 1, x->shape.rank));
    stage *s = stage_begin(r, shape);
    dims index = dims_part(s->index, 0, axis);
    index.at[index.rank++] =
        load_index(indices, dims_part(s->index, axis, after), x->shape.at[axis]);
    index = dims_join(r, index, dims_part(s->index, after, shape.rank));
    give(call, stage_end(s, x->dtype, load(x, index)));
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

static int tuple_length(const op_call *call, int batch_rank) {
    const buffer *x = call->in[DATA], *indices = call->in[INDEX];
    require_rank(call, INDEX, 1, FRIT_MAX_RANK);
    expr length = indices->shape.at[indices->shape.rank - 1];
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
    int batch = (int)given, length = tuple_length(call, batch), outer = indices->shape.rank - 1;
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

static expr combined(const op_call *call, const buffer *target, dims index, expr update) {
    enum { NONE, ADD, MUL, MAX, MIN };
    static const primitive on_numbers[] = {
        [ADD] = OP_ADD, [MUL] = OP_MUL, [MAX] = OP_MAX, [MIN] = OP_MIN};
    static const primitive on_bools[] = {
        [ADD] = OP_OR, [MUL] = OP_AND, [MAX] = OP_OR, [MIN] = OP_AND};
    int64_t mode = attribute_int(call, "reduction");
    if (mode == NONE) return update;
    primitive op = (call->dtype == FRIT_BOOL ? on_bools : on_numbers)[mode];
    return expr_apply(op, load(target, index), update, NULL);
}

static void scatter(op_call *call, const reduction *over, dims index) {
    buffer *target = stage_scatter_target(over->s, call->in[DATA]);
    expr update = load(call->in[UPDATES], over->index);
    stage_scatter(over->s, target, index, combined(call, target, index, update));
    stage_close(over->s);
    give(call, target);
}

static void require_update_shape(const op_call *call, dims shape) {
    buffer expected = shaped_like(call->in[UPDATES], shape);
    require_rank(call, UPDATES, shape.rank, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++)
        matching_size(call->in[UPDATES], axis, &expected, axis);
}

static void lower_scatter_elements(op_call *call) {
    int axis = element_axis(call);
    require_update_shape(call, call->in[INDEX]->shape);
    reduction over = reduction_begin(call->r, call->in[INDEX]->shape, 1u << axis);
    scatter(call, &over, element_index(call, axis, over.index));
}

static void lower_scatter_nd(op_call *call) {
    routine *r = call->r;
    dims data = call->in[DATA]->shape, indices = call->in[INDEX]->shape;
    int length = tuple_length(call, 0), outer = indices.rank - 1;
    dims shape = dims_join(r, dims_part(indices, 0, outer), dims_part(data, length, data.rank));
    require_update_shape(call, shape);
    reduction over = reduction_begin(r, shape, axis_range(0, outer));
    dims tuple = load_tuple(call, dims_part(over.index, 0, outer), 0, length);
    scatter(call, &over, dims_join(r, tuple, dims_part(over.index, outer, shape.rank)));
}

#define GATHERS                                                                                    \
    .inputs = {{"data"}, {"indices", INDICES}}, .outputs = {"output"}, .types = ALL_DTYPES
#define SCATTERS                                                                                   \
    .inputs = {{"data"}, {"indices", INDICES}, {"updates"}}, .outputs = {"output"},                \
    .types = PLAIN_DTYPES
#define REDUCTION_MODE                                                                             \
    {"reduction", FRIT_ATTR_STRING, .choices = {"none", "add", "mul", "max", "min"}}

const op_def gather_ops[] = {
    {"Gather", GATHERS, .attributes = {{"axis"}}, .lower = lower_gather},
    {"GatherElements", .axes = AXES_OF_FIRST, GATHERS, .attributes = {{"axis"}},
     .lower = lower_gather_elements},
    {"GatherND", GATHERS, .attributes = {{"batch_dims"}}, .lower = lower_gather_nd},
    {"ScatterElements", .axes = AXES_OF_FIRST, SCATTERS, .attributes = {{"axis"}, REDUCTION_MODE},
     .lower = lower_scatter_elements},
    {"ScatterND", .axes = AXES_OF_FIRST, SCATTERS, .attributes = {REDUCTION_MODE},
     .lower = lower_scatter_nd},
    {0},
};
