/* Reading a sparse tensor as a dense one. */
#include "base/tensor.h"
#include "onnx/reader.h"

#include <inttypes.h>
#include <string.h>

/* `index` is a position, or with `by_axis` has a number for each axis. */
static int64_t position_of(arena *memory, const frit_tensor *form, const int64_t index[],
                           bool by_axis) {
    int64_t position = 0;
    for (int axis = 0; axis < (by_axis ? form->rank : 1); axis++) {
        int64_t size = by_axis ? form->shape[axis] : frit_tensor_count(form);
        if (index[axis] < 0 || index[axis] >= size)
            fail(memory, FRIT_BAD_MODEL, "index %" PRId64 " is out of range for %s", index[axis],
                 tensor_describe(form).chars);
        position = position * size + index[axis];
    }
    return position;
}

named_tensor read_sparse_tensor(reader *self, span source) {
    arena *memory = self->memory;
    span values = {0}, indices = {0};
    number_list shape = {memory};
    onnx_SparseTensor message = {into_span(&values), into_span(&indices), into_numbers(&shape)};
    decode_message(memory, source, onnx_SparseTensor_fields, &message);
    named_tensor listed = read_tensor(self, values);
    const char *outer =
        arena_set_context(memory, arena_format(memory, "sparse tensor \"%s\"", listed.name));
    if (listed.tensor->unsupported)
        fail(memory, FRIT_UNSUPPORTED, "it has the unsupported type %s",
             listed.tensor->unsupported);
    const frit_tensor *given = &listed.tensor->form,
                      *places = &read_tensor(self, indices).tensor->form;
    frit_tensor form = tensor_form(memory, given->dtype, shape);
    int64_t count = frit_tensor_count(given);
    bool by_axis = places->rank == 2;
    int width = by_axis ? form.rank : 1;
    if (count && (places->dtype != FRIT_I64 || frit_tensor_count(places) != count * width))
        fail(memory, FRIT_BAD_MODEL, "its indices are not i64[%" PRId64 "] or i64[%" PRId64 ",%d]",
             count, count, form.rank);
    weight *dense = weight_new(memory, &form);
    size_t size = frit_dtype_size(form.dtype);
    memset(dense->form.data, 0, dense->data->bytes);
    for (int64_t i = 0, index[FRIT_MAX_RANK]; i < count; i++) {
        /* They may lie in the file, unaligned. */
        memcpy(index, (const char *)places->data + (size_t)(i * width) * sizeof *index,
               (size_t)width * sizeof *index);
        memcpy((char *)dense->form.data + (size_t)position_of(memory, &form, index, by_axis) * size,
               (const char *)given->data + (size_t)i * size, size);
    }
    arena_set_context(memory, outer);
    return (named_tensor){dense, listed.name};
}
