/* Bytes that outlive an arena, such as weights: counted references, aligned for any vector. */
#pragma once

#include "base/arena.h"

#include <stdatomic.h>

/* Whose the bytes are, if not the blob's own. Then they may be unaligned, and last only as long as
 * the graph that they were read into. */
typedef enum blob_lender { LENDER_NONE, LENDER_CALLER, LENDER_FILE } blob_lender;

typedef struct blob {
    void *data;
    size_t bytes;
    atomic_int references;
    blob_lender lender;
} blob;

/* Uninitialised. The arena holds the only reference. */
blob *blob_new(arena *owner, size_t bytes);
/* Keeps the blob alive for as long as another arena lives. */
blob *blob_share(arena *owner, blob *shared);

blob *blob_borrow(arena *owner, const void *data, size_t bytes, blob_lender lender);
/* As blob_share, but it copies bytes that are only lent. */
blob *blob_keep(arena *owner, blob *source);
/* Says that this part will not be read soon, so that a file's pages stop counting as memory. */
void blob_done_with(const blob *source, size_t offset, size_t bytes);
