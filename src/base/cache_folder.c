/* The first digit of a key picks one of 16 shelves, each with its share of the bounds, so that a
 * write looks at few files. */
#include "base/cache_folder.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHELF_BYTES = 32 << 20, SHELF_FILES = 256 };

/* The folder may be one that the user also keeps other files in. */
#define SUFFIX ".frit-program"

const char *cache_folder(arena *memory) {
    const char *own = secure_getenv("FRIT_CACHE_DIR"), *shared = secure_getenv("XDG_CACHE_HOME"),
               *home = secure_getenv("HOME");
    return own && *own                ? arena_string(memory, own)
           : shared && *shared == '/' ? arena_format(memory, "%s/frit", shared)
           : home && *home == '/'     ? arena_format(memory, "%s/.cache/frit", home)
                                      : NULL;
}

const char *cache_path(arena *memory, const char *folder, const char *key) {
    return arena_format(memory, "%s/%c/%s" SUFFIX, folder, *key, key + 1);
}

static void close_descriptor(void *descriptor) {
    if (*(int *)descriptor >= 0) close(*(int *)descriptor);
}

/* It is read and not mapped, since another process may truncate it. */
span cache_read(arena *memory, const char *path) {
    int *file = NEW(memory, int);
    *file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    arena_defer(memory, close_descriptor, file);
    struct stat facts;
    if (*file < 0 || fstat(*file, &facts) || !S_ISREG(facts.st_mode) || facts.st_uid != geteuid() ||
        facts.st_mode & (S_IWGRP | S_IWOTH) || facts.st_size > SHELF_BYTES)
        return (span){0};
    uint8_t *bytes = arena_alloc(memory, (size_t)facts.st_size, 1);
    if (read(*file, bytes, (size_t)facts.st_size) != facts.st_size) return (span){0};
    futimens(*file, NULL);
    return (span){bytes, (size_t)facts.st_size};
}

typedef struct kept_file {
    const char *path;
    size_t bytes;
    double used;
} kept_file;

static int latest_first(const void *a, const void *b) {
    double first = ((const kept_file *)a)->used, second = ((const kept_file *)b)->used;
    return (first < second) - (first > second);
}

/* What a killed process has left half written grows old and goes like the rest. */
static void make_room(arena *memory, const char *shelf, size_t wanted) {
    string_list paths = files_in(memory, shelf, SUFFIX "*");
    LIST(kept_file) files = {0};
    struct stat facts;
    EACH (path, paths)
        if (!lstat(*path, &facts))
            PUSH(memory, files,
                 (kept_file){*path, (size_t)facts.st_size,
                             (double)facts.st_mtim.tv_sec + 1e-9 * (double)facts.st_mtim.tv_nsec});
    if (files.count) qsort(files.at, (size_t)files.count, sizeof *files.at, latest_first);
    for (int i = 0; i < files.count; i++) {
        wanted += files.at[i].bytes;
        if (wanted > SHELF_BYTES || i + 1 >= SHELF_FILES) unlink(files.at[i].path);
    }
}

void cache_write(arena *memory, const char *path, piece_list pieces) {
    size_t bytes = pieces_bytes(pieces);
    if (bytes > SHELF_BYTES) return;
    const char *shelf = dirname(arena_string(memory, path));
    folder_make(memory, shelf, S_IRWXU);
    make_room(memory, shelf, bytes);
    file_commit(file_prepare(memory, path, pieces, FILE_PRIVATE_SPARE));
}
