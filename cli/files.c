/* Reading and writing whole files. */
#include "files.h"

#include "report.h"
#include "signals.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIPE_ROOM = 1 << 16 };

static _Noreturn void die_of_errno(const char *action, const char *path) {
    die(EXIT_BAD_INPUT, "cannot %s %s: %s", action, path, strerror(errno));
}

bool has_suffix(const char *path, const char *suffix) {
    const char *dot = strrchr(path, '.');
    return dot && !strcmp(dot, suffix);
}

frit_tensor file_read(const char *path) {
    FILE *file = fopen(path, "rb");
    struct stat facts;
    if (!file || fstat(fileno(file), &facts)) die_of_errno("read", path);
    frit_tensor content = {FRIT_U8, 1};
    for (int64_t room = facts.st_size + PIPE_ROOM; !feof(file); room *= 2) {
        frit_tensor larger = {FRIT_U8, 1, {room}};
        die_on(frit_tensor_allocate(&larger));
        size_t size = (size_t)*content.shape;
        if (size) memcpy(larger.data, content.data, size);
        frit_tensor_free(&content);
        content = larger;
        *content.shape =
            (int64_t)(size + fread((char *)content.data + size, 1, (size_t)room - size, file));
        if (ferror(file)) die_of_errno("read", path);
    }
    fclose(file);
    return content;
}

void folder_make(const char *path) {
    char *prefix = format_text("%s/", path);
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(prefix, 0777) && errno != EEXIST) die_of_errno("make the folder", prefix);
        *slash = '/';
    }
    free(prefix);
}

static bool write_all(int descriptor, bytes part) {
    for (size_t done = 0; done < part.size;) {
        ssize_t written = write(descriptor, part.data + done, part.size - done);
        if (written < 0) return false;
        done += (size_t)written;
    }
    return true;
}

typedef struct draft {
    struct draft *next;
    char *path, *temporary;
} draft;

/* The command may end at any failure, so these are where atexit finds them. */
static draft *drafts;

static void discard_drafts(void) {
    for (const draft *item = drafts; item; item = item->next) unlink(item->temporary);
}

/* A file that was private stays so. */
static mode_t permissions_for(const char *path) {
    struct stat old;
    if (!lstat(path, &old) && S_ISREG(old.st_mode)) return old.st_mode & ACCESSPERMS;
    mode_t mask = umask(0);
    umask(mask);
    return DEFFILEMODE & ~mask;
}

void file_draft(const char *folder, const char *name, bytes header, bytes body) {
    if (!drafts) {
        if (atexit(discard_drafts)) die_of_errno("write", name);
        signals_defer();
    }
    draft *made = allocate(1, sizeof *made);
    *made =
        (draft){drafts, format_text("%s/%s", folder, name), format_text("%s/.frit-XXXXXX", folder)};
    int descriptor = mkstemp(made->temporary);
    if (descriptor < 0) die_of_errno("write", made->path);
    drafts = made;
    if (!write_all(descriptor, header) || !write_all(descriptor, body) ||
        fchmod(descriptor, permissions_for(made->path)) || close(descriptor))
        die_of_errno("write", made->path);
}

/* Renaming also replaces a symbolic link at the path, where opening would follow it. */
void files_commit(void) {
    if (!drafts) return;
    for (draft *item; (item = drafts); free(item)) {
        if (rename(item->temporary, item->path)) die_of_errno("write", item->path);
        drafts = item->next;
        free(item->temporary);
        free(item->path);
    }
    signals_obey();
}

void file_write(const char *path, const char *text) {
    bytes content = {(char *)text, strlen(text)};
    struct stat facts;
    if (!stat(path, &facts) && !S_ISREG(facts.st_mode)) {
        int descriptor = open(path, O_WRONLY | O_CLOEXEC);
        if (descriptor < 0 || !write_all(descriptor, content) || close(descriptor))
            die_of_errno("write", path);
        return;
    }
    /* The user chose this name, so a link is followed: /dev/stdout is one. */
    char real[PATH_MAX];
    if (realpath(path, real)) path = real;
    char *folder = format_text("%s", path), *name = format_text("%s", path);
    file_draft(dirname(folder), basename(name), (bytes){0}, content);
    files_commit();
    free(folder);
    free(name);
}
