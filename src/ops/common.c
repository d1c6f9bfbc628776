/* Axes, shapes, small inputs and the steps that operators are composed of. */
#include "ops/common.h"

#include "library/kernels.h"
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

dims collapsed(const routine *r, dims shape, axis_set axes) {
    for (int axis = 0; axis < shape.rank; axis++)
        if (has_axis(axes, axis)) shape.at[axis] = size_of(r, 1);
    return shape;
}

static const char *input_label(const op_call *call, int input) {
    return arena_format(call->r->memory, "input \"%s\"", call->def->inputs[input].name);
}

void require_rank(const op_call *call, int input, int lowest, int highest) {
    int rank = call->in[input]->shape.rank;
    if (rank < lowest || rank > highest)
        REJECT(call, "%s is %s; expected rank %d%s", input_label(call, input),
               buffer_text(call->in[input]), lowest, highest > lowest ? " or more" : "");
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

expr size_attribute(const op_call *call, const char *name, int lowest) {
    int64_t value = attribute_int(call, name);
    if (value < lowest || value > INT32_MAX)
        REJECT(call, "attribute \"%s\" is %" PRId64 "; expected %d to %d", name, value, lowest,
               INT32_MAX);
    return size_of(call->r, value);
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
    expr divisor = maximum(parts, size_of(r, 1)), share = floor_div(total, divisor);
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

/* ---- Steps ---- */

/* For each place to cut a shape, the number of elements before and after it. */
typedef struct cuts {
    expr head[FRIT_MAX_RANK + 1], tail[FRIT_MAX_RANK + 1];
} cuts;

static cuts cuts_of(const routine *r, dims shape) {
    cuts counts;
    counts.head[0] = counts.tail[shape.rank] = size_of(r, 1);
    for (int i = 0, j = shape.rank - 1; j >= 0; i++, j--) {
        counts.head[i + 1] = mul(counts.head[i], shape.at[i]);
        counts.tail[j] = mul(counts.tail[j + 1], shape.at[j]);
    }
    return counts;
}

/* The place in `from` of the element at `index` in `to`. Where both shapes can be cut into parts
 * of equal size, the parts are mapped apart, which spares most divisions. */
static dims reshaped_index(const routine *r, dims from, dims to, dims index) {
    cuts old = cuts_of(r, from), new = cuts_of(r, to);
    for (int i = 0; i <= from.rank; i++)
        for (int j = 0; j <= to.rank; j++) {
            if (i + j == 0 || i + j == from.rank + to.rank) continue;
            if (old.head[i] != new.head[j] && old.tail[i] != new.tail[j]) continue;
            dims head = reshaped_index(r, dims_part(from, 0, i), dims_part(to, 0, j),
                                       dims_part(index, 0, j));
            dims tail = reshaped_index(r, dims_part(from, i, from.rank), dims_part(to, j, to.rank),
                                       dims_part(index, j, to.rank));
            return dims_join(r, head, tail);
        }
    return unflatten_index(r, from, flatten_index(r, to, index));
}

buffer *reshaped(buffer *source, dims shape) {
    routine *r = source->owner;
    bool same = shape.rank == source->shape.rank;
    for (int axis = 0; same && axis < shape.rank; axis++)
        same = shape.at[axis] == source->shape.at[axis];
    if (same) return source;
    if (is_number(element_count(r, source->shape), 0) || is_number(element_count(r, shape), 0))
        return filled(r, source->dtype, shape, size_of(r, 0));
    stage *s = stage_begin(r, shape);
    return stage_end(s, source->dtype,
                     load(source, reshaped_index(r, source->shape, shape, s->index)));
}

buffer *transposed(const buffer *source, const int order[]) {
    dims shape = source->shape, index = shape;
    for (int i = 0; i < shape.rank; i++) shape.at[i] = source->shape.at[order[i]];
    stage *s = stage_begin(source->owner, shape);
    for (int i = 0; i < shape.rank; i++) index.at[order[i]] = s->index.at[i];
    return stage_end(s, source->dtype, load(source, index));
}

buffer *converted(buffer *source, frit_dtype dtype) {
    if (source->dtype == dtype) return source;
    stage *s = stage_begin(source->owner, source->shape);
    return stage_end(s, dtype, cast(load(source, s->index), dtype));
}

buffer *filled(routine *r, frit_dtype dtype, dims shape, expr value) {
    return stage_end(stage_begin(r, shape), dtype, cast(value, dtype));
}

void call_kernel(op_call *call, kernel_call kernel) {
    routine *r = call->r;
    if (!call->def->package && !library_kernel_name(kernel.kernel))
        fail(r->memory, FRIT_INTERNAL, "its kernel is missing from the library's list");
    kernel.engine = engine_of(call->def);
    kernel.package = call->def->package;
    kernel.label = arena_context(r->memory);
    kernel.has_effects = call->def->has_effects;
    kernel.parameters = arena_copy(r->memory, kernel.parameters, kernel.parameter_bytes, 1);
    kernel.outputs = call->out;
    if (!kernel.parts) kernel.parts = size_of(r, 1);
    stage_call(r, kernel);
}

reduction reduction_begin(routine *r, dims shape, axis_set axes) {
    stage *s = stage_begin(r, collapsed(r, shape, axes));
    reduction over = {s, shape, s->index, element_count(r, dims_without(shape, ~axes))};
    for (int axis = 0; axis < shape.rank; axis++)
        if (has_axis(axes, axis)) over.index.at[axis] = stage_reduce(s, shape.at[axis]);
    if (!axes) stage_reduce(s, size_of(r, 1));
    return over;
}

expr reduction_mean(const reduction *over, expr term) {
    return divide(stage_sum(over->s, term), cast(over->count, term->type));
}

buffer *folded(buffer *source, axis_set axes, primitive op) {
    reduction over = reduction_begin(source->owner, source->shape, axes);
    expr total = stage_fold(over.s, op, load(source, over.index));
    return stage_end(over.s, total->type, total);
}
