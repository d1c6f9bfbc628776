/* The steps that operators are composed of. */
#include "ops/common.h"

#include "library/kernels.h"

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
    if (same_dims(&shape, &source->shape)) return source;
    if (is_number(element_count(r, source->shape), 0) || is_number(element_count(r, shape), 0))
        return filled(r, source->dtype, shape, size_of(r, 0));
    stage *s = stage_begin(r, shape);
    return stage_end(s, source->dtype,
                     load(source, reshaped_index(r, source->shape, shape, s->index)));
}

buffer *flattened(buffer *source) {
    return reshaped(source, (dims){1, {element_count(source->owner, source->shape)}});
}

buffer *sliced(const buffer *source, int axis, expr first, expr count) {
    stage *s = stage_begin(source->owner, dims_with(source->shape, axis, count));
    return stage_end(s, source->dtype,
                     load(source, dims_with(s->index, axis, add(s->index.at[axis], first))));
}

buffer *part_along(buffer *source, int axis, expr first, expr count) {
    bool is_all = is_number(first, 0) && count == source->shape.at[axis];
    return is_all ? source : sliced(source, axis, first, count);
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

buffer *changed_by(const buffer *x, expr (*combine)(expr, expr), const buffer *operand) {
    require_broadcasts_to(operand, x);
    stage *s = stage_begin(x->owner, x->shape);
    return stage_end(s, x->dtype, combine(load_at(s, x), load_at(s, operand)));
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
