/* Users' tensors. */
#include "base/tensor.h"

#include "base/dtype.h"
#include "base/platform.h"
#include "base/slab.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const char *frit_layout_name(frit_layout layout) {
    static const char *const names[] = {"ND", "NCHW", "NHWC", "NCDHW", "NDHWC"};
    return (unsigned)layout < COUNT_OF(names) ? names[layout] : NULL;
}

int64_t frit_tensor_count(const frit_tensor *tensor) {
    uint64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) count *= (uint64_t)tensor->shape[axis];
    return (int64_t)count;
}

size_t tensor_dense_bytes(const frit_tensor *tensor) {
    return (size_t)frit_tensor_count(tensor) * frit_dtype_size(tensor->dtype);
}

const char *tensor_shape_fault(const frit_tensor *tensor) {
    if (!frit_dtype_size(tensor->dtype)) return "has no valid dtype";
    if (tensor->rank < 0 || tensor->rank > FRIT_MAX_RANK) return "has a rank outside 0 to 16";
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t extent = tensor->shape[axis];
        if (extent < 0) return "has a negative size";
        if (__builtin_mul_overflow(count, extent ? extent : 1, &count) || count > MAX_EXTENT)
            return "has more than 2^47 elements";
    }
    return NULL;
}

/* Elements from `data` to just past the furthest one. */
static double reach(const frit_tensor *tensor) {
    if (!tensor->strided) return (double)frit_tensor_count(tensor);
    double last = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->strides[axis] > 0)
            last += (double)(tensor->shape[axis] - 1) * (double)tensor->strides[axis];
    return last + 1;
}

const char *tensor_fault_anywhere(const frit_tensor *tensor) {
    const char *fault = tensor_shape_fault(tensor);
    if (fault || !frit_tensor_count(tensor)) return fault;
    size_t size = (size_t)dtype_size(tensor->dtype);
    if (!tensor->data) return "has no data";
    if ((uintptr_t)tensor->data & (size - 1)) return "has data that is not aligned to its dtype";
    if (tensor->bytes && reach(tensor) * (double)size > (double)tensor->bytes)
        return "has a buffer that is too small for its shape and strides";
    return NULL;
}

const char *tensor_fault(const frit_tensor *tensor) {
    return tensor->on_device ? "is on a GPU, but has to be on the host"
                             : tensor_fault_anywhere(tensor);
}

bool tensor_is_dense(const frit_tensor *tensor) {
    if (!tensor->strided || !frit_tensor_count(tensor)) return true;
    int64_t expected = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        if (tensor->shape[axis] != 1 && tensor->strides[axis] != expected) return false;
        expected *= tensor->shape[axis];
    }
    return true;
}

int64_t tensor_offset(const frit_tensor *tensor, int64_t position) {
    if (!tensor->strided) return position;
    int64_t offset = 0;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        offset += position % tensor->shape[axis] * tensor->strides[axis];
        position /= tensor->shape[axis];
    }
    return offset;
}

bool tensor_equals(const frit_tensor *a, const frit_tensor *b) {
    bool same = a->dtype == b->dtype && a->rank == b->rank &&
                !memcmp(a->shape, b->shape, sizeof *a->shape * (size_t)a->rank);
    for (int64_t i = 0, count = frit_tensor_count(a); same && i < count; i++)
        same = scalar_read(a->dtype, a->data, tensor_offset(a, i)).u ==
               scalar_read(b->dtype, b->data, tensor_offset(b, i)).u;
    return same;
}

/* Inlined with a constant size, each memcpy is one move. */
static inline void copy_elements(char *to, const char *from, int64_t count, int64_t stride,
                                 int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * size, from + i * stride * size, (size_t)size);
}

void tensor_copy_dense(const frit_tensor *tensor, void *destination) {
    int64_t count = frit_tensor_count(tensor), size = dtype_size(tensor->dtype);
    if (tensor_is_dense(tensor)) {
        if (count) memcpy(destination, tensor->data, (size_t)(count * size));
        return;
    }
    int64_t row = tensor->shape[tensor->rank - 1], stride = tensor->strides[tensor->rank - 1];
    for (int64_t position = 0; position < count; position += row) {
        char *to = (char *)destination + position * size;
        const char *from = (const char *)tensor->data + tensor_offset(tensor, position) * size;
        switch (stride == 1 ? 0 : size) {
        case 1: copy_elements(to, from, row, stride, 1); break;
        case 2: copy_elements(to, from, row, stride, 2); break;
        case 4: copy_elements(to, from, row, stride, 4); break;
        case 8: copy_elements(to, from, row, stride, 8); break;
        default: memcpy(to, from, (size_t)(row * size));
        }
    }
}

static void free_tensor(void *tensor) { frit_tensor_free(tensor); }

void tensor_free_with(arena *owner, frit_tensor *tensor) {
    arena_defer(owner, free_tensor, tensor);
}

blob *tensor_to_blob(arena *owner, const frit_tensor *tensor) {
    blob *copy = blob_new(owner, tensor_dense_bytes(tensor));
    tensor_copy_dense(tensor, copy->data);
    return copy;
}

tensor_text tensor_describe(const frit_tensor *tensor) {
    tensor_text out;
    char *end = out.chars + sprintf(out.chars, "%s[", dtype_name(tensor->dtype));
    for (int axis = 0; axis < tensor->rank; axis++)
        end += sprintf(end, "%s%" PRId64, axis ? "," : "", tensor->shape[axis]);
    (void)sprintf(end, "]");
    return out;
}

frit_error *frit_tensor_allocate(frit_tensor *tensor) {
    const char *fault = tensor_shape_fault(tensor);
    if (fault) return error_new(FRIT_BAD_INPUT, "the tensor %s", fault);
    size_t bytes = tensor_dense_bytes(tensor);
    void *data = slab_new(NULL, bytes);
    if (!data) return error_new(FRIT_NO_MEMORY, "cannot allocate %zu bytes", bytes);
    tensor->data = data;
    tensor->bytes = bytes;
    tensor->owned = true;
    tensor->strided = tensor->on_device = false;
    return NULL;
}

double frit_tensor_get(const frit_tensor *tensor, int64_t position) {
    uint64_t mode = platform_reset_float_mode();
    scalar value = scalar_read(tensor->dtype, tensor->data, tensor_offset(tensor, position));
    value = scalar_convert(value, tensor->dtype, FRIT_F64);
    platform_restore_float_mode(mode);
    return value.f;
}

void frit_tensor_set(frit_tensor *tensor, int64_t position, double value) {
    uint64_t mode = platform_reset_float_mode();
    scalar_write(tensor->dtype, tensor->data, tensor_offset(tensor, position),
                 scalar_convert((scalar){.f = value}, FRIT_F64, tensor->dtype));
    platform_restore_float_mode(mode);
}
