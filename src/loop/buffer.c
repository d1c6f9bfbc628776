/* Buffers, their shapes and loads from them. */
#include "base/tensor.h"
#include "expr/polynomial.h"
#include "loop/build.h"
#include "loop/known.h"

expr element_count(const routine *r, dims shape) {
    expr count = size_of(r, 1);
    for (int d = 0; d < shape.rank; d++) count = mul(count, shape.at[d]);
    return count;
}

expr flatten_index(const routine *r, dims shape, dims index) {
    expr position = size_of(r, 0);
    for (int d = 0; d < shape.rank; d++) position = add(mul(position, shape.at[d]), index.at[d]);
    return position;
}

dims unflatten_index(const routine *r, dims shape, expr position) {
    dims index = {shape.rank};
    int outermost = 0;
    for (; outermost < shape.rank && is_number(shape.at[outermost], 1); outermost++)
        index.at[outermost] = size_of(r, 0);
    for (int d = shape.rank - 1; d >= outermost; d--) {
        index.at[d] = d == outermost ? position : mod(position, shape.at[d]);
        position = floor_div(position, shape.at[d]);
    }
    return index;
}

const char *dims_text(arena *memory, dims all) {
    text out = {memory};
    for (int d = 0; d < all.rank; d++) text_add(&out, "%s%s", d ? "," : "", expr_text(all.at[d]));
    return text_chars(&out);
}

const char *buffer_text(const buffer *tensor) {
    arena *memory = tensor->owner->memory;
    return arena_format(memory, "%s[%s]", dtype_name(tensor->dtype),
                        tensor->ranks ? "..." : dims_text(memory, tensor->shape));
}

bool same_dims(const dims *a, const dims *b) {
    bool same = a->rank == b->rank;
    for (int d = 0; same && d < a->rank; d++) same = a->at[d] == b->at[d];
    return same;
}

buffer *buffer_new(routine *r, frit_dtype dtype, dims shape) {
    buffer *tensor = NEW(r->memory, buffer);
    *tensor = (buffer){r, r->buffers.count, .dtype = dtype, .shape = shape};
    /* An axis that may be empty counts as 1, or a symbolic batch would hide the other sizes. */
    double least = 1;
    for (int d = 0; d < shape.rank; d++)
        least *= shape.at[d]->low > 1 ? (double)shape.at[d]->low : 1;
    if (least > (double)MAX_EXTENT)
        fail(r->memory, FRIT_BAD_MODEL, "%s has more than 2^47 elements", buffer_text(tensor));
    PUSH(r->memory, r->buffers, tensor);
    return tensor;
}

buffer *constant_buffer(routine *r, const frit_tensor *form, blob *data) {
    dims shape = {form->rank};
    for (int d = 0; d < form->rank; d++) shape.at[d] = size_of(r, form->shape[d]);
    buffer *tensor = buffer_new(r, form->dtype, shape);
    tensor->role = BUFFER_CONSTANT;
    tensor->data = blob_share(r->memory, data);
    int64_t count = frit_tensor_count(form);
    if (count > MAX_KNOWN_ELEMENTS) return tensor;
    tensor->elements = NEW_ARRAY(r->memory, expr, count);
    for (int i = 0; i < count; i++)
        tensor->elements[i] =
            constant(r->pool, form->dtype, scalar_read(form->dtype, data->data, i));
    return tensor;
}

buffer *buffer_storage(buffer *tensor) {
    while (tensor->shares) tensor = tensor->shares;
    return tensor;
}

expr buffer_offset(const buffer *tensor, dims index) {
    if (!tensor->strides) return flatten_index(tensor->owner, tensor->shape, index);
    expr offset = tensor->start ? tensor->start : size_of(tensor->owner, 0);
    for (int d = 0; d < index.rank; d++) offset = add(offset, mul(index.at[d], tensor->strides[d]));
    return offset;
}

expr buffer_bytes(const buffer *tensor) {
    expr count = element_count(tensor->owner, tensor->shape);
    if (tensor->strides) {
        dims last = tensor->shape;
        for (int d = 0; d < last.rank; d++) last.at[d] = plus(last.at[d], -1);
        expr span = plus(buffer_offset(tensor, last), 1);
        if (span != count) count = choose(equal(count, integer(count, 0)), count, span);
    }
    return times(count, dtype_size(tensor->dtype));
}

static expr pick(expr position, const expr values[], int64_t begin, int64_t end) {
    if (end - begin == 1) return values[begin];
    int64_t middle = (begin + end) / 2;
    return choose(less(position, integer(position, middle)), pick(position, values, begin, middle),
                  pick(position, values, middle, end));
}

buffer *buffer_of(routine *r, frit_dtype dtype, dims shape, const expr values[]) {
    int64_t count = element_count(r, shape)->value.i;
    expr *elements = NEW_ARRAY(r->memory, expr, count);
    for (int i = 0; i < count; i++) elements[i] = cast(values[i], dtype);
    stage *s = stage_begin(r, shape);
    return stage_end(s, dtype,
                     count ? pick(flatten_index(r, shape, s->index), elements, 0, count)
                           : constant(r->pool, dtype, (scalar){0}));
}

expr load_guarded(const buffer *source, dims index, expr guard) {
    routine *r = source->owner;
    expr args[MAX_OPERANDS] = {guard};
    bool fixed = source->elements;
    for (int d = 0; d < index.rank; d++) {
        if (is_number(source->shape.at[d], 1) && !has_op(index.at[d], OP_CHECK))
            index.at[d] = size_of(r, 0);
        fixed &= is_constant(index.at[d]) && index.at[d]->low >= 0 &&
                 index.at[d]->low < source->shape.at[d]->low;
        args[1 + d] = index.at[d];
    }
    if (fixed)
        return guarded(source->elements[flatten_index(r, source->shape, index)->value.i], guard);
    return expr_make(r->pool,
                     (struct expr_node){OP_LOAD, dtype_computed(source->dtype),
                                        .count = 1 + index.rank, .ref = source, .args = args});
}

expr load(const buffer *source, dims index) {
    if (index.rank != source->shape.rank)
        fail(source->owner->memory, FRIT_INTERNAL, "%d indices for %s", index.rank,
             buffer_text(source));
    return load_guarded(source, index, bool_constant(source->owner->pool, true));
}

dims loaded_index(expr load) {
    dims index = {load->count - 1};
    for (int d = 0; d < index.rank; d++) index.at[d] = load->args[1 + d];
    return index;
}

expr same_place_in(const buffer *source, expr read) {
    return load_guarded(source, loaded_index(read), read->args[0]);
}

expr load_offset(expr read) { return buffer_offset(loaded_buffer(read), loaded_index(read)); }

expr stride_of_load(expr read, expr axis) { return stride_along(load_offset(read), axis); }

bool reads_neighbours(expr value, expr axis) {
    return value->op == OP_LOAD && moves_by_one(load_offset(value), axis);
}

/* Bounds on a division assume a divisor above 0, so only axes and constants count. */
static bool is_always_in_range(expr read) {
    dims index = loaded_index(read);
    bool inside = true;
    for (int d = 0; inside && d < index.rank; d++)
        inside = !index.at[d]->count && index.at[d]->low >= 0 &&
                 is_true(less(index.at[d], loaded_buffer(read)->shape.at[d]));
    return inside;
}

/* A guard would turn the load of a row's or a column's value into one for each element. */
static expr guard_unless_safe(rewriter *self, expr e) {
    return e->op == OP_LOAD && is_always_in_range(e) ? e : guard_node(e, self->context);
}

expr zero_unless(expr condition, expr value) {
    if (is_true(condition)) return value;
    rewriter guard = {guard_unless_safe, (void *)condition, OP_BIT(OP_LOAD) | OP_BIT(OP_CHECK)};
    return choose(condition, rewrite(&guard, value), number(value, 0));
}

expr zero_outside(expr condition, expr value) {
    return value->op == OP_LOAD ? guarded(value, condition) : zero_unless(condition, value);
}
