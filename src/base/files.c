/* The POSIX calls for them. */
#include "base/files.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <stdatomic.h>
#include <stdio.h>

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct pending_file {
    arena *memory;
    const char *path, *temporary;
    FILE *stream;
};

static void discard(void *resource) {
    const pending_file *file = resource;
    if (file->stream) (void)fclose(file->stream);
    if (file->temporary) unlink(file->temporary);
}

static void check(const pending_file *file, bool ok) {
    if (!ok)
        fail(file->memory, FRIT_SYSTEM_ERROR, "cannot write \"%s\": %s", file->path,
             strerror(errno));
}

pending_file *file_prepare(arena *memory, const char *path, piece_list pieces) {
    static atomic_uint serial;
    pending_file *file = NEW(memory, pending_file);
    *file = (pending_file){memory, path};
    arena_defer(memory, discard, file);
    struct stat old;
    bool exists = !stat(path, &old);
    if (exists && !S_ISREG(old.st_mode))
        fail(memory, FRIT_SYSTEM_ERROR, "cannot write \"%s\": it is not a regular file", path);
    const char *temporary = arena_format(memory, "%s.%d-%u.part", path, getpid(), serial++);
    check(file, (file->stream = fopen(temporary, "wxe")) != NULL);
    file->temporary = temporary;
    if (exists) check(file, !fchmod(fileno(file->stream), old.st_mode & ALLPERMS));
    EACH (piece, pieces)
        check(file, !piece->bytes || fwrite(piece->start, piece->bytes, 1, file->stream) == 1);
    check(file, !fflush(file->stream) && !fsync(fileno(file->stream)));
    return file;
}

void file_commit(pending_file *file) {
    check(file, !rename(file->temporary, file->path));
    file->temporary = NULL;
}

static void free_listing(void *listing) { globfree(listing); }

string_list files_in(arena *memory, const char *folder, const char *suffix) {
    text pattern = {memory};
    for (const char *letter = folder; *letter; letter++)
        text_add(&pattern, "%s%c", strchr("*?[\\", *letter) ? "\\" : "", *letter);
    text_add(&pattern, "/*%s", suffix);
    glob_t *listing = NEW(memory, glob_t);
    int outcome = glob(text_chars(&pattern), GLOB_ERR | GLOB_NOSORT, NULL, listing);
    if (outcome == GLOB_NOMATCH) return (string_list){0};
    arena_defer(memory, free_listing, listing);
    if (outcome && errno != ENOENT)
        fail(memory, FRIT_SYSTEM_ERROR, "cannot list \"%s\": %s", folder, strerror(errno));
    string_list paths = {(const char **)listing->gl_pathv, (int)listing->gl_pathc};
    sort_names(paths);
    return paths;
}

const void *library_symbol(arena *memory, const char *path, const char *name) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) fail(memory, FRIT_SYSTEM_ERROR, "cannot load \"%s\": %s", path, dlerror());
    return dlsym(library, name);
}
