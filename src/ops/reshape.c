/* Views that arrange or repeat all of a tensor's elements. */
#include "ops/common.h"

/* ---- Reshape ---- */

/* A requested size with the meaning of 0, "as in the input", applied. */
static expr with_zero_copied(const op_call *call, expr size, int axis) {
    routine *r = call->r;
    dims old = call->in[0]->shape;
    if (attribute_int(call, "allowzero") || is_false(is_zero(size))) return size;
    if (axis < old.rank && (is_constant(size) || size->low < 0))
        return choose(is_zero(size), old.at[axis], size);
    /* It was computed from other sizes. It stays as it is, so that products can still be matched;
     * if it is 0 where the input's is not, the numbers of elements rarely agree anyway. */
    expr harmless = axis < old.rank ? is_zero(old.at[axis]) : is_zero(element_count(r, old));
    require(r, either(invert(is_zero(size)), harmless),
            arena_format(r->memory, "size %d of the new shape is 0, which %s does not have there",
                         axis, buffer_text(call->in[0])),
            (details){0});
    return size;
}

static expr is_inferred(expr size) { return equal(size, integer(size, -1)); }

/* Replaces a size of -1 by what the others leave over. */
static dims with_inferred_size(routine *r, dims old, dims shape) {
    expr one = size_of(r, 1), inferred = size_of(r, 0), others = one;
    axis_set kept = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        expr size = shape.at[axis];
        /* Leaving these out of both products gives an answer for an empty batch too. */
        if (axis < old.rank && size == old.at[axis]) {
            kept |= 1u << axis;
            continue;
        }
        inferred = add(inferred, cast(is_inferred(size), DTYPE_INDEX));
        others = mul(others, choose(is_inferred(size), one, size));
    }
    if (is_number(inferred, 0)) return shape;
    require(r, less_equal(inferred, one), "the new shape has more than one size of -1",
            (details){0});
    require(r, either(is_zero(inferred), invert(is_zero(others))),
            "a size of -1 cannot be inferred beside a size of 0", (details){0});
    expr rest = floor_div(element_count(r, dims_without(old, kept)), others);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = choose(is_inferred(shape.at[axis]), rest, shape.at[axis]);
    return shape;
}

static void lower_reshape(op_call *call) {
    routine *r = call->r;
    buffer *x = call->in[0];
    expr_list sizes = size_list(call, 1);
    dims shape = {valid_rank(r, sizes.count)};
    for (int axis = 0; axis < shape.rank; axis++) {
        expr size = sizes.at[axis];
        require(r, less_equal(size_of(r, -1), size),
                "a size of the new shape is " DETAIL "; expected -1 or more", (details){{size}});
        shape.at[axis] = with_zero_copied(call, size, axis);
    }
    shape = with_inferred_size(r, x->shape, shape);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = maximum(shape.at[axis], size_of(r, 0));
    expr before = element_count(r, x->shape), after = element_count(r, shape);
    if (before != after) {
        buffer wanted = shaped_like(x, shape);
        require(r, equal(before, after),
                arena_format(r->memory,
                             "cannot reshape %s to %s: they have " DETAIL " and " DETAIL
                             " elements",
                             buffer_text(x), buffer_text(&wanted)),
                (details){{before, after}});
    }
    give(call, reshaped(x, shape));
}

/* ---- Other views ---- */

static void lower_flatten(op_call *call) {
    dims shape = call->in[0]->shape;
    int axis = attribute_int(call, "axis") == shape.rank ? shape.rank : axis_attribute(call);
    expr rows = element_count(call->r, dims_part(shape, 0, axis));
    expr columns = element_count(call->r, dims_part(shape, axis, shape.rank));
    give(call, reshaped(call->in[0], (dims){2, {rows, columns}}));
}

/* The rank has to be known now, so a size that is not known to be 1 is required not to be. */
static axis_set unit_axes(routine *r, dims shape) {
    axis_set axes = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (is_number(shape.at[axis], 1))
            axes |= 1u << axis;
        else
            require(r, not_equal(shape.at[axis], size_of(r, 1)),
                    "axis " DETAIL " turned out to be 1, which would change the result's rank; "
                    "list the axes to remove",
                    (details){{size_of(r, axis)}});
    }
    return axes;
}

static void lower_squeeze(op_call *call) {
    routine *r = call->r;
    buffer *x = call->in[0];
    axis_set axes = call->in[1] ? axis_set_of(listed_axes(call, call->in[1], x->shape.rank)) : 0;
    if (!axes) axes = unit_axes(r, x->shape);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (has_axis(axes, axis))
            require(r, equal(x->shape.at[axis], size_of(r, 1)),
                    "axis " DETAIL " has size " DETAIL "; only a size of 1 can be removed",
                    (details){{size_of(r, axis), x->shape.at[axis]}});
    stage *s = stage_begin(r, dims_without(x->shape, axes));
    dims index = {x->shape.rank};
    for (int axis = 0, kept = 0; axis < index.rank; axis++)
        index.at[axis] = has_axis(axes, axis) ? size_of(r, 0) : s->index.at[kept++];
    give(call, stage_end(s, x->dtype, load(x, index)));
}

static void lower_unsqueeze(op_call *call) {
    buffer *x = call->in[0];
    dims shape = {valid_rank(call->r, x->shape.rank + buffer_constants(call->in[1]).count)};
    axis_set axes = axis_set_of(listed_axes(call, call->in[1], shape.rank));
    for (int axis = 0, kept = 0; axis < shape.rank; axis++)
        shape.at[axis] = has_axis(axes, axis) ? size_of(call->r, 1) : x->shape.at[kept++];
    stage *s = stage_begin(call->r, shape);
    give(call, stage_end(s, x->dtype, load(x, dims_without(s->index, axes))));
}

static void lower_transpose(op_call *call) {
    buffer *x = call->in[0];
    int rank = x->shape.rank;
    bool given = node_attribute(call->node, "perm");
    int_list axes = axes_attribute(call, "perm", rank);
    if (axes.count != rank)
        REJECT(call, "attribute \"perm\" has %d axes, but the input is %s", axes.count,
               buffer_text(x));
    for (int i = 0; !given && i < rank; i++) axes.at[i] = rank - 1 - i;
    give(call, transposed(x, axes.at));
}

typedef enum block_order { DEPTH_LAST, DEPTH_FIRST } block_order;

static void lower_depth_to_space(op_call *call) {
    require_rank(call, 0, 4, 4);
    const expr *in = call->in[0]->shape.at;
    expr side = size_attribute(call, "blocksize", 1);
    expr depth = equal_share(call->r, in[1], square(side), "channels");
    bool last = attribute_int(call, "mode") == DEPTH_LAST;
    dims apart = {6, {in[0], last ? side : depth, side, last ? depth : side, in[2], in[3]}};
    buffer *moved = transposed(reshaped(call->in[0], apart),
                               last ? (int[]){0, 3, 4, 1, 5, 2} : (int[]){0, 1, 4, 2, 5, 3});
    give(call, reshaped(moved, (dims){4, {in[0], depth, mul(in[2], side), mul(in[3], side)}}));
}

static void lower_space_to_depth(op_call *call) {
    require_rank(call, 0, 4, 4);
    const expr *in = call->in[0]->shape.at;
    expr side = size_attribute(call, "blocksize", 1);
    expr rows = equal_share(call->r, in[2], side, "rows");
    expr columns = equal_share(call->r, in[3], side, "columns");
    bool last = attribute_int(call, "mode") == DEPTH_LAST;
    dims apart = {6, {in[0], in[1], rows, side, columns, side}};
    buffer *moved = transposed(reshaped(call->in[0], apart),
                               last ? (int[]){0, 3, 5, 1, 2, 4} : (int[]){0, 1, 3, 5, 2, 4});
    give(call, reshaped(moved, (dims){4, {in[0], mul(in[1], square(side)), rows, columns}}));
}

static void lower_expand(op_call *call) {
    buffer *x = call->in[0], wanted = shaped_like(x, shape_input(call, 1));
    stage *s = stage_begin(call->r, broadcast_pair(x, &wanted, 0));
    give(call, stage_end(s, x->dtype, load_at(s, x)));
}

static void lower_tile(op_call *call) {
    buffer *x = call->in[0];
    dims shape = shape_input(call, 1);
    if (shape.rank != x->shape.rank)
        REJECT(call, "input \"repeats\" has %d values, but the input is %s", shape.rank,
               buffer_text(x));
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = mul(shape.at[axis], x->shape.at[axis]);
    stage *s = stage_begin(call->r, shape);
    dims index = s->index;
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis] != x->shape.at[axis])
            index.at[axis] = mod(index.at[axis], x->shape.at[axis]);
    give(call, stage_end(s, x->dtype, load(x, index)));
}

static void lower_as_strided(op_call *call) {
    routine *r = call->r;
    buffer *x = call->in[0];
    dims shape = shape_input(call, 1), strides = shape_input(call, 2);
    if (strides.rank != shape.rank)
        REJECT(call, "it has %d sizes and %d strides", shape.rank, strides.rank);
    expr first = call->in[3] ? size_input(call, 3) : size_of(r, 0);
    expr last = first, count = element_count(r, x->shape);
    for (int axis = 0; axis < shape.rank; axis++)
        last = add(last, mul(plus(shape.at[axis], -1), strides.at[axis]));
    require(r, either(is_zero(element_count(r, shape)), less(last, count)),
            "it reaches element " DETAIL " of " DETAIL, (details){{last, count}});
    stage *s = stage_begin(r, shape);
    expr place = first;
    for (int axis = 0; axis < shape.rank; axis++)
        place = add(place, mul(s->index.at[axis], strides.at[axis]));
    give(call, stage_end(s, x->dtype, load(x, unflatten_index(r, x->shape, place))));
}

#define MOVES_BLOCKS                                                                               \
    INPUT_TO_OUTPUT, .types = ALL_DTYPES,                                                          \
        .attributes = {{"blocksize", .required = true},                                            \
                       {"mode", FRIT_ATTR_STRING, .choices = {"DCR", "CRD"}}}

const op_def reshape_ops[] = {
    {"Reshape", .inputs = {{"data"}, {"shape", I64_ONLY}}, .outputs = {"reshaped"},
     .types = ALL_DTYPES, .attributes = {{"allowzero"}}, .lower = lower_reshape,
     .doc = "A size that was computed from symbolic sizes and turns out to be 0 is refused where "
            "the input's size is not 0. ONNX would copy the input's size there."},
    {"Flatten", INPUT_TO_OUTPUT, .types = ALL_DTYPES, .attributes = {{"axis", FRIT_ATTR_INT, 1}},
     .lower = lower_flatten},
    {"Squeeze", .inputs = {{"data"}, {"axes", I64_ONLY, FRIT_OPTIONAL}}, .outputs = {"squeezed"},
     .types = ALL_DTYPES, .lower = lower_squeeze,
     .doc = "Without axes, a symbolic size that turns out to be 1 is refused."},
    {"Unsqueeze", .inputs = {{"data"}, {"axes", I64_ONLY}}, .outputs = {"expanded"},
     .types = ALL_DTYPES, .lower = lower_unsqueeze},
    {"Transpose", .inputs = {{"data"}}, .outputs = {"transposed"}, .types = ALL_DTYPES,
     .attributes = {{"perm", FRIT_ATTR_INTS}}, .lower = lower_transpose},
    {"DepthToSpace", .axes = AXES_CHANNELS_FIRST, MOVES_BLOCKS, .lower = lower_depth_to_space},
    {"SpaceToDepth", .axes = AXES_CHANNELS_FIRST, MOVES_BLOCKS, .lower = lower_space_to_depth},
    {"Expand", .axes = AXES_OF_FIRST, .inputs = {{"input"}, {"shape", I64_ONLY}},
     .outputs = {"output"}, .types = ALL_DTYPES, .lower = lower_expand},
    {"AsStrided", .domain = "frit",
     .inputs = {{"input"},
                {"size", I64_ONLY},
                {"stride", I64_ONLY},
                {"storage_offset", I64_ONLY, FRIT_OPTIONAL}},
     .outputs = {"output"}, .types = ALL_DTYPES,
     .doc = "PyTorch's `as_strided`, over the elements of `input` in their order.",
     .lower = lower_as_strided},
    {"Tile", .axes = AXES_OF_FIRST, .inputs = {{"input"}, {"repeats", I64_ONLY}},
     .outputs = {"output"}, .types = ALL_DTYPES, .lower = lower_tile},
    {0},
};
