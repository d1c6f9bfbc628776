/* The layouts that the DLPack ABI fixes. */
#pragma once

#include "native.h"

enum { DLPACK_CPU = 1, DLPACK_PINNED_CPU = 3, DLPACK_MAJOR_VERSION = 1 };

/* A capsule from before 1.0 starts with this. */
typedef struct dlpack_tensor {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} dlpack_tensor;

typedef struct dlpack_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dlpack_versioned *self);
    uint64_t flags;
    dlpack_tensor tensor;
} dlpack_versioned;

/* A library's own conversions, which take no capsules. Each gives 0, or raises. */
typedef struct dlpack_exchange {
    uint32_t major, minor;
    void *earlier, *allocate, *share;
    int (*adopt)(dlpack_versioned *tensor, void **out_object);
    int (*view)(void *object, dlpack_tensor *out_tensor);
} dlpack_exchange;

/* False, with an exception, for a tensor that Frit cannot read. */
bool dlpack_view(const dlpack_tensor *source, frit_tensor *out_tensor);
