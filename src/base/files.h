/* Files, folders and shared libraries. */
#pragma once

#include "base/containers.h"

#include <stdint.h>

typedef struct span {
    const uint8_t *start; /* NULL if there is none */
    size_t bytes;
} span;

typedef LIST(span) piece_list;

size_t pieces_bytes(piece_list pieces);

/* Without its null character. */
span string_span(const char *string);
/* An absent string is "". */
const char *span_string(arena *memory, span source);

/* A file that has been written beside its place. It is removed with the arena, unless it has been
 * put there. */
typedef struct pending_file pending_file;

typedef enum file_use {
    FILE_LASTING,       /* it reaches the disk, and keeps the permissions of one that it replaces */
    FILE_PRIVATE_SPARE, /* only its user can open it, and a crash may damage it */
} file_use;

pending_file *file_prepare(arena *memory, const char *path, piece_list pieces, file_use use);
void file_commit(pending_file *file);
/* If the second fails, freeing the arena takes the first back. Without hard links, that cannot
 * bring back a file that the first replaced. */
void file_commit_both(pending_file *first, pending_file *second);

/* And those above it, as far as it can. Writing a file there tells whether it could. */
void folder_make(arena *memory, const char *folder, unsigned permissions);

_Noreturn void fail_to_read(arena *memory, const char *path, const char *cause);
/* The bytes of a file, until the arena is freed or they are unmapped. */
span *file_map(arena *memory, const char *path);
void file_unmap(span *mapping);

/* The paths of a folder's files whose names end in this glob pattern, sorted; none if there is no
 * such folder. */
string_list files_in(arena *memory, const char *folder, const char *suffix);
/* Loads a library for good, and gives a symbol of it, or NULL if it has none. */
const void *library_symbol(arena *memory, const char *path, const char *name);
