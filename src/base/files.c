/* The POSIX calls for them. */
#include "base/files.h"

#include "base/platform.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

span string_span(const char *string) { return (span){(const uint8_t *)string, strlen(string)}; }

const char *span_string(arena *memory, span source) {
    char *string = arena_alloc(memory, source.bytes + 1, 1);
    return source.bytes ? memcpy(string, source.start, source.bytes) : string;
}

struct pending_file {
    arena *memory;
    const char *path, *temporary;
    FILE *stream;
    bool provisional;  /* it is in its place, but is to be taken back */
    const char *older; /* a second name of the file that it replaces, or NULL */
};

static void discard(void *resource) {
    const pending_file *file = resource;
    if (file->stream) (void)fclose(file->stream);
    if (file->temporary) unlink(file->temporary);
    if (file->provisional && !file->older) unlink(file->path);
    if (file->older && !(file->provisional && rename(file->older, file->path))) unlink(file->older);
}

static frit_status status_of(int cause) {
    return cause == ENOMEM ? FRIT_NO_MEMORY : FRIT_SYSTEM_ERROR;
}

static void check(const pending_file *file, bool ok) {
    if (!ok)
        fail(file->memory, status_of(errno), "cannot write \"%s\": %s", file->path,
             strerror(errno));
}

size_t pieces_bytes(piece_list pieces) {
    size_t bytes = 0;
    EACH (piece, pieces) bytes += piece->bytes;
    return bytes;
}

/* Passing the process's limit would raise a signal. */
static void check_size(const pending_file *file, size_t bytes) {
    struct rlimit limit;
    check(file, !getrlimit(RLIMIT_FSIZE, &limit));
    errno = EFBIG;
    check(file, bytes <= limit.rlim_cur);
}

/* Not by the process's id, which a killed one in another container may have had too. */
static const char *name_beside(const pending_file *file) {
    return arena_format(file->memory, "%s.%08x.part", file->path, (unsigned)platform_entropy());
}

pending_file *file_prepare(arena *memory, const char *path, piece_list pieces, file_use use) {
    pending_file *file = NEW(memory, pending_file);
    *file = (pending_file){memory, path};
    arena_defer(memory, discard, file);
    struct stat old;
    bool exists = !stat(path, &old);
    if (exists && (!S_ISREG(old.st_mode) || platform_names_a_descriptor(path)))
        fail(memory, FRIT_SYSTEM_ERROR, "cannot write \"%s\": it is not a regular file", path);
    check_size(file, pieces_bytes(pieces));
    const char *temporary = name_beside(file);
    bool lasts = use == FILE_LASTING;
    int descriptor = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                          lasts ? DEFFILEMODE : S_IRUSR | S_IWUSR);
    check(file, descriptor >= 0);
    file->temporary = temporary;
    file->stream = fdopen(descriptor, "w");
    if (!file->stream) close(descriptor);
    check(file, file->stream);
    if (exists && lasts) check(file, !fchmod(descriptor, old.st_mode & ALLPERMS));
    EACH (piece, pieces)
        check(file, !piece->bytes || fwrite(piece->start, piece->bytes, 1, file->stream) == 1);
    check(file, !fflush(file->stream) && (!lasts || !fsync(descriptor)));
    return file;
}

void file_commit(pending_file *file) {
    check(file, !rename(file->temporary, file->path));
    file->temporary = NULL;
}

void file_commit_both(pending_file *first, pending_file *second) {
    const char *older = name_beside(first);
    if (!link(first->path, older)) first->older = older;
    bool can_be_undone = first->older || errno == ENOENT;
    file_commit(first);
    first->provisional = can_be_undone;
    file_commit(second);
    first->provisional = false;
}

static const char no_room[] = "out of memory";

void fail_to_read(arena *memory, const char *path, const char *cause) {
    fail(memory, cause == no_room ? FRIT_NO_MEMORY : FRIT_SYSTEM_ERROR, "cannot read \"%s\": %s",
         path, cause);
}

/* Gives what went wrong, or NULL. */
static const char *map_descriptor(int descriptor, span *out) {
    struct stat facts;
    if (fstat(descriptor, &facts)) return strerror(errno);
    if (S_ISDIR(facts.st_mode)) return "it is a folder";
    if (!S_ISREG(facts.st_mode)) return "it is not a regular file";
    if (!facts.st_size) return NULL;
    void *start = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start == MAP_FAILED) return errno == ENOMEM ? no_room : strerror(errno);
    *out = (span){start, (size_t)facts.st_size};
    return NULL;
}

void file_unmap(span *mapping) {
    if (mapping->start) munmap((void *)mapping->start, mapping->bytes);
    *mapping = (span){0};
}

static void unmap(void *mapping) { file_unmap(mapping); }

span *file_map(arena *memory, const char *path) {
    span *mapping = NEW(memory, span);
    arena_defer(memory, unmap, mapping);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) fail_to_read(memory, path, strerror(errno));
    const char *cause = map_descriptor(descriptor, mapping);
    close(descriptor);
    if (cause) fail_to_read(memory, path, cause);
    return mapping;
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
    int cause = outcome == GLOB_NOSPACE ? ENOMEM : errno;
    arena_defer(memory, free_listing, listing);
    if (outcome && cause != ENOENT)
        fail(memory, status_of(cause), "cannot list \"%s\": %s", folder, strerror(cause));
    string_list paths = {(const char **)listing->gl_pathv, (int)listing->gl_pathc};
    sort_names(paths);
    return paths;
}

const void *library_symbol(arena *memory, const char *path, const char *name) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) fail(memory, FRIT_SYSTEM_ERROR, "cannot load \"%s\": %s", path, dlerror());
    return dlsym(library, name);
}

void folder_make(arena *memory, const char *folder, unsigned permissions) {
    const char *parent = dirname(arena_string(memory, folder));
    if (!access(folder, F_OK) || !strcmp(parent, folder)) return;
    folder_make(memory, parent, permissions);
    mkdir(folder, permissions);
}
