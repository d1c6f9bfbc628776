/* A folder of files that are private to their user, and of which the least used make way. Many
 * processes may use it at once. */
#pragma once

#include "base/files.h"

/* FRIT_CACHE_DIR, or `frit` in the XDG cache folder; NULL if the environment names neither. */
const char *cache_folder(arena *memory);
/* `key` is hexadecimal. */
const char *cache_path(arena *memory, const char *folder, const char *key);
/* Gives nothing unless the file is there, and nobody else could have written it. */
span cache_read(arena *memory, const char *path);
void cache_write(arena *memory, const char *path, piece_list pieces);
