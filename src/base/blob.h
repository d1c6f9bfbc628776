/* Bytes that outlive an arena, such as weights: counted references, aligned for any vector. */
#pragma once

#include "base/arena.h"

#include <stdatomic.h>

typedef struct blob {
    void *data;
    size_t bytes;
    atomic_int references;
} blob;

/* Uninitialised. The arena holds the only reference. */
blob *blob_new(arena *owner, size_t bytes);
/* Keeps the blob alive for as long as another arena lives. */
blob *blob_share(arena *owner, blob *shared);
