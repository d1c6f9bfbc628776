/* Getting at the bytes of a model and of its external data. */
#include "onnx/reader.h"

#include "archive/impostor.h"
#include "base/platform.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

span map_file(reader *self, const char *path) {
    PUSH(self->memory, self->mappings, file_map(self->memory, path));
    return *LAST(self->mappings);
}

static const char *resolved(const reader *self, const char *path) {
    char real[PATH_MAX];
    if (!realpath(path, real)) fail_to_read(self->memory, path, strerror(errno));
    return arena_string(self->memory, real);
}

static const char *folder_of(const reader *self, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? arena_format(self->memory, "%.*s", (int)(slash - path + 1), path) : "./";
}

static bool lies_in(const reader *self, const char *real_path, const char *folder) {
    const char *real_folder = resolved(self, folder);
    size_t length = strlen(real_folder);
    return length == 1 || (!strncmp(real_path, real_folder, length) && real_path[length] == '/');
}

/* Hugging Face's cache links a model and its data into the repository's folder of blobs. Either of
 * those may link on, into a store that all repositories share and that has a marker. */
static bool lies_in_models_cache(const reader *self, const char *real_path) {
    char target[PATH_MAX] = "";
    if (readlink(self->path, target, sizeof target - 1) < 0) return false;
    const char *blobs =
        arena_format(self->memory, "%s%s", *target == '/' ? "" : folder_of(self, self->path),
                     folder_of(self, target));
    const char *marker =
        arena_format(self->memory, "%s../../blobs/.huggingface-shared-blobs", blobs);
    return lies_in(self, real_path, blobs) ||
           (!access(marker, F_OK) && lies_in(self, real_path, folder_of(self, marker)));
}

static _Noreturn void fail_outside(const reader *self, const char *location) {
    fail(self->memory, FRIT_BAD_MODEL, "its data file \"%s\" lies outside the model's folder",
         location);
}

span map_external_file(reader *self, const char *location) {
    const span *known = map_get_name(&self->external_files, location);
    if (known) return *known;
    if (!self->path)
        fail(self->memory, FRIT_BAD_MODEL,
             "its data is in the file \"%s\"; load the model from its path, not from bytes",
             location);
    if (*location == '/' || strstr(arena_format(self->memory, "/%s/", location), "/../"))
        fail_outside(self, location);
    const char *folder = folder_of(self, self->path);
    const char *path = resolved(self, arena_format(self->memory, "%s%s", folder, location));
    if (!lies_in(self, path, folder) &&
        !lies_in(self, path, folder_of(self, resolved(self, self->path))) &&
        !lies_in_models_cache(self, path))
        fail_outside(self, location);
    span file = map_file(self, path);
    const char *what = failed_download(file);
    if (what) fail(self->memory, FRIT_BAD_MODEL, "its data file \"%s\" is %s", location, what);
    map_put_name(self->memory, &self->external_files, location,
                 arena_copy(self->memory, &file, 1, sizeof file));
    return file;
}

typedef struct reading {
    reader source;
    graph_reading how;
    frit_graph *graph;
} reading;

static void read_all(void *context) {
    reading *job = context;
    reader *self = &job->source;
    if (self->path) {
        self->model = map_file(self, self->path);
        arena_set_context(self->memory, self->path);
    }
    if (is_archive(self->model)) {
        self->archive = archive_open(self->memory, arena_string(self->memory, self->path),
                                     self->model, job->how.pool, job->how.threads);
        self->model = self->archive->graph;
    }
    const char *what = impostor(self->memory, self->model);
    if (what) fail(self->memory, FRIT_BAD_MODEL, "this is not an ONNX model: it is %s", what);
    job->graph = read_model(self);
    job->graph->origin = self->archive;
}

frit_error *graph_read(graph_reading how, frit_graph **out_graph) {
    reading job = {{arena_new(), how.path, how.bytes, how.borrows}, how};
    frit_error *error = arena_try(job.source.memory, read_all, &job);
    EACH (mapping, job.source.mappings)
        if (how.borrows)
            platform_drop_file_pages((*mapping)->start, (*mapping)->bytes);
        else
            file_unmap(*mapping);
    if (error) arena_free(job.source.memory);
    *out_graph = job.graph;
    return error;
}

static frit_error *read_graph_from(const char *path, span bytes, bool borrows,
                                   frit_graph **out_graph) {
    return graph_read((graph_reading){path, bytes, borrows, .threads = 1}, out_graph);
}

frit_error *frit_graph_load(const char *path, frit_graph **out_graph) {
    return read_graph_from(path ? path : "", (span){0}, false, out_graph);
}

frit_error *frit_graph_parse(const void *bytes, size_t size, frit_graph **out_graph) {
    return read_graph_from(NULL, (span){bytes, bytes ? size : 0}, false, out_graph);
}

frit_error *frit_graph_open(const char *path, frit_graph **out_graph) {
    return read_graph_from(path ? path : "", (span){0}, true, out_graph);
}

frit_error *frit_graph_view(const void *bytes, size_t size, frit_graph **out_graph) {
    return read_graph_from(NULL, (span){bytes, bytes ? size : 0}, true, out_graph);
}
