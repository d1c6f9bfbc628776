/* Listing the files of external data that a model names. */
#include "onnx/reader.h"

#include <frit/copies.h>

static void read_for_files(void *context) {
    reader *self = context;
    self->model = map_file(self, self->path);
    arena_set_context(self->memory, self->path);
    if (!is_archive(self->model)) read_model(self);
}

frit_error *frit_data_files(const char *path, void (*found)(const char *location, void *context),
                            void *context) {
    reader source = {arena_new(), path ? path : "", .borrows = true};
    frit_error *error = arena_try(source.memory, read_for_files, &source);
    const map *files = &source.external_files;
    for (size_t i = 0; !error && found && i < files->capacity; i++)
        if (files->entries[i].key) found(files->entries[i].key, context);
    arena_free(source.memory);
    return error;
}
