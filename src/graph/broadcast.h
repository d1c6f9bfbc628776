/* NumPy broadcasting, on sizes that may be symbolic. What cannot be proved is required. */
#pragma once

#include "loop/build.h"

/* The shape that two tensors broadcast to, leaving out the last `ignored` axes of each. */
dims broadcast_pair(const buffer *a, const buffer *b, int ignored);
/* The same for any number of tensors. The first is not NULL; later NULLs are passed over. */
dims broadcast_all(int count, buffer *const operands[]);
/* Requires that `source` broadcasts to the shape of `target` without changing it. */
void require_broadcasts_to(const buffer *source, const buffer *target);

/* The place in `source` that is seen at `index` of the `shape` that it was broadcast to. */
dims broadcast_index(dims source, dims shape, dims index);

/* The element that is seen at the point of an open stage. */
static inline expr load_at(const stage *s, const buffer *source) {
    return load(source, broadcast_index(source->shape, s->shape, s->index));
}

/* A stand-in for a tensor that does not exist, good for the functions above that load nothing. */
static inline buffer shaped_like(const buffer *like, dims shape) {
    return (buffer){.owner = like->owner, .dtype = like->dtype, .shape = shape};
}
