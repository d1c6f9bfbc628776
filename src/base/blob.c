/* Counted references to slabs. */
#include "base/blob.h"

#include "base/slab.h"

#include <stdlib.h>

static void release(void *resource) {
    blob *shared = resource;
    if (atomic_fetch_sub(&shared->references, 1) > 1) return;
    slab_free(shared->data);
    free(shared);
}

blob *blob_new(arena *owner, size_t bytes) {
    blob *fresh = calloc(1, sizeof *fresh);
    if (!fresh) fail(owner, FRIT_NO_MEMORY, "out of memory");
    blob_share(owner, fresh);
    fresh->data = slab_new(bytes);
    if (!fresh->data) fail(owner, FRIT_NO_MEMORY, "cannot allocate %zu bytes", bytes);
    fresh->bytes = bytes;
    return fresh;
}

blob *blob_share(arena *owner, blob *shared) {
    atomic_fetch_add(&shared->references, 1);
    arena_defer(owner, release, shared);
    return shared;
}
