/* The tensors that graphs hold, and ONNX's numbers for their types. */
#include "graph/graph.h"

#include "base/dtype.h"

#include <inttypes.h>
#include <string.h>

weight *weight_over(arena *memory, const frit_tensor *form, blob *data) {
    weight *tensor = NEW(memory, weight);
    tensor->form = (frit_tensor){.dtype = form->dtype, .rank = form->rank};
    memcpy(tensor->form.shape, form->shape, (size_t)form->rank * sizeof *form->shape);
    tensor->data = data;
    tensor->form.data = data->data;
    return tensor;
}

weight *weight_new(arena *memory, const frit_tensor *form) {
    return weight_over(memory, form, blob_new(memory, tensor_dense_bytes(form)));
}

weight *weight_of(arena *memory, frit_dtype dtype, int count, const void *values) {
    weight *tensor = weight_new(memory, &(frit_tensor){dtype, count >= 0, {count}});
    if (count) memcpy(tensor->data->data, values, tensor->data->bytes);
    return tensor;
}

frit_dtype dtype_from_code(int64_t code) {
    bool known = code > 0 && code < DTYPE_INDEX && frit_dtype_size((frit_dtype)code);
    return known ? (frit_dtype)code : FRIT_NO_DTYPE;
}

const char *foreign_dtype_name(arena *memory, int64_t code) {
    static const char *const names[] = {[8] = "string", [14] = "complex64", [15] = "complex128"};
    if (code >= 0 && code < COUNT_OF(names) && names[code]) return names[code];
    return arena_format(memory, "number %" PRId64, code);
}
