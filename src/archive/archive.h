/* The .frit file: a graph, the settings that it was compiled with, its code, and its weights.
 * docs/deploying.md gives the format. */
#pragma once

#include "base/blob.h"
#include "base/codec.h"

typedef struct stored_code {
    const char *target;
    unsigned needs; /* processor_feature bits */
    span programs;
} stored_code;

typedef struct stored_weight {
    size_t bytes;         /* in memory */
    frit_dtype packed_as; /* if several of its elements share a byte of the file; else 0 */
    span contents;        /* in the file */
    LIST(digest) checksums;
    blob *data; /* once it has been asked for */
} stored_weight;

typedef struct archive {
    arena *memory;
    const char *path; /* NULL if it came as bytes */

    /* Every later release reads these. */
    const char *release, *sources;
    frit_options settings; /* as archive/settings.h has them */
    span graph;            /* ONNX, with large weights by their numbers */
    LIST(stored_weight) weights;

    /* Only the build of the same `sources` understands these. */
    span interface;
    LIST(stored_code) codes; /* the best last */

    map weights_by_serial, weights_by_contents; /* while it is written */
} archive;

bool is_archive(span file);
/* Fails unless the file is whole and sound. The result refers to its bytes. */
archive *archive_open(arena *memory, const char *path, span file, const frit_thread_pool *pool,
                      int threads);
/* It lives as long as the archive's arena, and perhaps only as long as the file. */
blob *archive_weight(archive *self, int64_t number);

/* One that is empty, to be filled and saved. It fails for a path that could not be loaded. */
archive *archive_new(arena *memory, const char *path);
/* Gives the number of the weight, which is stored once however often it is added. */
int archive_add_weight(archive *self, blob *data, frit_dtype dtype);
/* The number of the weight that was added as a blob of this serial, or -1. */
int archive_find_weight(const archive *self, uint64_t serial);
void archive_save(archive *self);
