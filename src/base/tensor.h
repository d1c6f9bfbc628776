/* Checking, describing and copying the tensors that users hand over. */
#pragma once

#include "base/blob.h"

#include <frit/tensor.h>

/* No axis is longer, so that products of a few sizes and strides stay far from overflow. */
#define MAX_EXTENT (INT64_C(1) << 47)

/* What is wrong with its dtype, rank or shape, as the end of a sentence; NULL if nothing. */
const char *tensor_shape_fault(const frit_tensor *tensor);
/* The same, and also whether its data is there, aligned and long enough. */
const char *tensor_fault_anywhere(const frit_tensor *tensor);
/* The same, and also whether the host can read it. */
const char *tensor_fault(const frit_tensor *tensor);

/* These take a tensor without a fault. */
size_t tensor_dense_bytes(const frit_tensor *tensor);
bool tensor_is_dense(const frit_tensor *tensor);
/* Where element `position` lies, in elements from `data`. */
int64_t tensor_offset(const frit_tensor *tensor, int64_t position);
/* In dtype, shape and the bits of every element. */
bool tensor_equals(const frit_tensor *a, const frit_tensor *b);
void tensor_copy_dense(const frit_tensor *tensor, void *destination);
/* `tensor` must last as long as `owner`. */
void tensor_free_with(arena *owner, frit_tensor *tensor);
blob *tensor_to_blob(arena *owner, const frit_tensor *tensor);

static inline bool bytes_overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    uintptr_t first = (uintptr_t)a, second = (uintptr_t)b;
    return a_bytes && b_bytes &&
           (first < second ? second - first < a_bytes : first - second < b_bytes);
}

typedef struct tensor_text {
    char chars[16 + 21 * FRIT_MAX_RANK];
} tensor_text;

/* "f32[2,3]" */
tensor_text tensor_describe(const frit_tensor *tensor);
