/* Reading and checking the axes, shapes, attributes and small inputs of a node. */
#include "ops/common.h"

/* ---- Axes ---- */

int valid_axis(const op_call *call, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        REJECT(call, "axis %" PRId64 " is out of range for a tensor of rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

int axis_attribute(const op_call *call) {
    return valid_axis(call, attribute_int(call, "axis"), call->in[0]->shape.rank);
}

axis_set axis_set_of(int_list axes) {
    axis_set set = 0;
    EACH (axis, axes) set |= 1u << *axis;
    return set;
}

int_list listed_axes(const op_call *call, buffer *list, int rank) {
    int_list axes = {0};
    if (!list) {
        for (int axis = 0; axis < rank; axis++) PUSH(call->r->memory, axes, axis);
        return axes;
    }
    expr_list values = buffer_constants(list);
    EACH (value, values) {
        int axis = valid_axis(call, (*value)->value.i, rank);
        if (has_axis(axis_set_of(axes), axis)) REJECT(call, "axis %d is listed twice", axis);
        PUSH(call->r->memory, axes, axis);
    }
    return axes;
}

int_list axes_attribute(const op_call *call, const char *name, int rank) {
    const attribute *given = node_attribute(call->node, name);
    return listed_axes(call, given ? weight_buffer(call->r, given->tensor) : NULL, rank);
}

/* ---- Shapes ---- */

int valid_rank(const routine *r, int rank) {
    if (rank > FRIT_MAX_RANK)
        fail(r->memory, FRIT_UNSUPPORTED, "the result has rank %d, above the limit of %d", rank,
             FRIT_MAX_RANK);
    return rank;
}

dims dims_part(dims all, int begin, int end) { return dims_without(all, ~axis_range(begin, end)); }

dims dims_join(const routine *r, dims head, dims tail) {
    valid_rank(r, head.rank + tail.rank);
    for (int axis = 0; axis < tail.rank; axis++) head.at[head.rank++] = tail.at[axis];
    return head;
}

dims dims_with(dims all, int axis, expr value) {
    all.at[axis] = value;
    return all;
}

dims dims_without(dims all, axis_set axes) {
    dims rest = {0};
    for (int axis = 0; axis < all.rank; axis++)
        if (!has_axis(axes, axis)) rest.at[rest.rank++] = all.at[axis];
    return rest;
}

dims dims_spliced(const routine *r, dims all, int begin, int end, dims middle) {
    return dims_join(r, dims_join(r, dims_part(all, 0, begin), middle),
                     dims_part(all, end, all.rank));
}

dims collapsed(const routine *r, dims shape, axis_set axes) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (has_axis(axes, axis)) shape.at[axis] = size_of(r, 1);
    return shape;
}

static const char *input_label(const op_call *call, int input) {
    return arena_format(call->r->memory, "input \"%s\"", call->def->inputs[input].name);
}

static const char *other_ranks(arena *memory, int lowest, int highest) {
    if (highest == lowest) return "";
    if (highest == FRIT_MAX_RANK) return " or more";
    return arena_format(memory, " %s %d", highest == lowest + 1 ? "or" : "to", highest);
}

void require_rank(const op_call *call, int input, int lowest, int highest) {
    int rank = call->in[input]->shape.rank;
    if (rank < lowest || rank > highest)
        REJECT(call, "%s is %s; expected rank %d%s", input_label(call, input),
               buffer_text(call->in[input]), lowest, other_ranks(call->r->memory, lowest, highest));
}

void require_length(const op_call *call, int input, int axis, expr wanted) {
    expr found = call->in[input]->shape.at[axis];
    require(call->r, equal(found, wanted),
            arena_format(call->r->memory,
                         "axis %d of input \"%s\" has size " DETAIL "; expected " DETAIL, axis,
                         call->def->inputs[input].name),
            (details){{found, wanted}});
}

void require_shape(const op_call *call, int input, dims shape) {
    if (!call->in[input]) return;
    require_rank(call, input, shape.rank, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) require_length(call, input, axis, shape.at[axis]);
}

void require_together(const op_call *call, int first, int second) {
    if (!call->in[first] != !call->in[second])
        REJECT(call, "inputs \"%s\" and \"%s\" go together", call->def->inputs[first].name,
               call->def->inputs[second].name);
}

expr matching_size(const buffer *a, int a_axis, const buffer *b, int b_axis) {
    expr left = a->shape.at[a_axis], right = b->shape.at[b_axis];
    if (left == right) return left;
    routine *r = a->owner;
    require(r, equal(left, right),
            arena_format(r->memory,
                         "axis %d of %s and axis %d of %s must be equal, but are " DETAIL
                         " and " DETAIL,
                         a_axis, buffer_text(a), b_axis, buffer_text(b)),
            (details){{left, right}});
    return is_constant(right) ? right : left;
}

expr valid_size(routine *r, expr size, const char *what) {
    if (size->low >= 0) return size;
    require(r, invert(is_negative(size)),
            arena_format(r->memory, "%s is " DETAIL "; it cannot be negative", what),
            (details){{size}});
    return maximum(size, size_of(r, 0));
}

int bounded_attribute(const op_call *call, const char *name, int lowest, int highest) {
    int64_t value = attribute_int(call, name);
    if (value < lowest || value > highest)
        REJECT(call, "attribute \"%s\" is %" PRId64 "; expected %d %s %d", name, value, lowest,
               highest == lowest + 1 ? "or" : "to", highest);
    return (int)value;
}

const int64_t *sizes_attribute(const op_call *call, const char *name, int count, int64_t lowest) {
    const attribute *given = node_attribute(call->node, name);
    if (!given) return NULL;
    int64_t found = frit_tensor_count(&given->tensor->form);
    if (found != count)
        REJECT(call, "attribute \"%s\" has %" PRId64 " values; expected %d", name, found, count);
    const int64_t *values = given->tensor->data->data;
    for (int i = 0; i < count; i++)
        if (values[i] < lowest || values[i] > INT32_MAX)
            REJECT(call, "attribute \"%s\" has the value %" PRId64 "; expected %" PRId64 " to %d",
                   name, values[i], lowest, INT32_MAX);
    return values;
}

dims shape_attribute(const op_call *call, const char *name) {
    const frit_tensor *sizes = &node_attribute(call->node, name)->tensor->form;
    dims shape = {valid_rank(call->r, (int)sizes->shape[0])};
    const char *what = arena_format(call->r->memory, "a value of attribute \"%s\"", name);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] =
            valid_size(call->r, size_of(call->r, ((const int64_t *)sizes->data)[axis]), what);
    return shape;
}

frit_dtype dtype_attribute(const op_call *call, const char *name, unsigned allowed) {
    int64_t code = attribute_int(call, name);
    frit_dtype dtype = dtype_from_code(code);
    if (!dtype)
        fail(call->r->memory, FRIT_UNSUPPORTED, "attribute \"%s\" asks for the unsupported type %s",
             name, foreign_dtype_name(call->r->memory, code));
    if (!(allowed & DTYPE_BIT(dtype)))
        REJECT(call, "attribute \"%s\" asks for %s, which the operator does not allow", name,
               dtype_name(dtype));
    return dtype;
}

frit_dtype dtype_attribute_or(const op_call *call, const char *name, unsigned allowed,
                              frit_dtype otherwise) {
    return attribute_int(call, name) ? dtype_attribute(call, name, allowed) : otherwise;
}

expr equal_share(routine *r, expr total, expr parts, const char *what) {
    expr divisor = at_least_one(parts), share = floor_div(total, divisor);
    require(
        r, equal(mul(share, parts), total),
        arena_format(r->memory, DETAIL " %s cannot be divided into " DETAIL " equal parts", what),
        (details){{total, parts}});
    return share;
}

/* ---- Small inputs ---- */

expr_list size_list(const op_call *call, int input) {
    require_rank(call, input, 1, 1);
    return buffer_sizes(call->in[input]);
}

dims shape_input(const op_call *call, int input) {
    expr_list sizes = size_list(call, input);
    dims shape = {valid_rank(call->r, sizes.count)};
    const char *what = arena_format(call->r->memory, "a value of %s", input_label(call, input));
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = valid_size(call->r, sizes.at[axis], what);
    return shape;
}

expr_list parts_input(const op_call *call, int input, expr total) {
    routine *r = call->r;
    expr_list given = size_list(call, input), parts = {0};
    expr sum = size_of(r, 0);
    EACH (part, given) {
        PUSH(r->memory, parts, valid_size(r, *part, "the size of a part"));
        sum = add(sum, LAST(parts));
    }
    require(r, equal(sum, total), "the parts add up to " DETAIL ", but the axis has size " DETAIL,
            (details){{sum, total}});
    return parts;
}

expr size_input(const op_call *call, int input) {
    return valid_size(call->r, scalar_size(scalar_input(call, input)), input_label(call, input));
}

buffer *input_as(const op_call *call, int input, dims shape) {
    routine *r = call->r;
    expr found = element_count(r, call->in[input]->shape), wanted = element_count(r, shape);
    require(r, equal(found, wanted),
            arena_format(r->memory, "%s has " DETAIL " elements; expected " DETAIL,
                         input_label(call, input)),
            (details){{found, wanted}});
    return reshaped(call->in[input], shape);
}

buffer *as_scalar(buffer *source, const char *what) {
    routine *r = source->owner;
    if (!source->shape.rank) return source;
    expr count = element_count(r, source->shape);
    require(r, equal(count, size_of(r, 1)),
            arena_format(r->memory, "%s has " DETAIL " elements; expected one", what),
            (details){{count}});
    return reshaped(source, (dims){0});
}

buffer *scalar_input(const op_call *call, int input) {
    return as_scalar(call->in[input], input_label(call, input));
}
