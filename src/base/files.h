/* Files, folders and shared libraries. */
#pragma once

#include "base/containers.h"

#include <stdint.h>

typedef struct span {
    const uint8_t *start; /* NULL if there is none */
    size_t bytes;
} span;

typedef LIST(span) piece_list;

/* A file that has been written beside its place. It is removed with the arena, unless it has been
 * put there. */
typedef struct pending_file pending_file;

pending_file *file_prepare(arena *memory, const char *path, piece_list pieces);
void file_commit(pending_file *file);

/* The paths of a folder's files whose names end so, sorted; none if there is no such folder. */
string_list files_in(arena *memory, const char *folder, const char *suffix);
/* Loads a library for good, and gives a symbol of it, or NULL if it has none. */
const void *library_symbol(arena *memory, const char *path, const char *name);
