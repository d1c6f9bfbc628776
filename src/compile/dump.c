/* The names and the order of a dump's files. */
#include "compile/dump.h"

#include "onnx/writer.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_NAME = 100, ANYONE = 0777 /* as far as the umask allows */ };

struct stage_dump {
    const char *folder;
    int graphs, programs, steps;
    saved_weights weights;
};

stage_dump *dump_new(const char *folder, arena *owner) {
    if (!folder) return NULL;
    if (!*folder) fail(owner, FRIT_BAD_INPUT, "the folder to dump into has an empty name");
    folder_make(owner, folder, ANYONE);
    return arena_copy(owner, &(stage_dump){arena_string(owner, folder), .weights = {owner}}, 1,
                      sizeof(stage_dump));
}

/* Users name their own passes. */
static const char *as_file_name(const char *name, arena *memory) {
    char *plain = arena_format(memory, "%.*s", LONGEST_NAME, name);
    for (char *at = plain; *at; at++)
        if (!isascii(*at) || !isalnum(*at)) *at = '_';
    return plain;
}

void dump_graph(void *dump, frit_graph *root, const char *stage_name) {
    stage_dump *self = dump;
    if (!self) return;
    const char *path = arena_format(root->memory, "%s/%02d-%s.onnx", self->folder, self->graphs++,
                                    as_file_name(stage_name, root->memory));
    graph_save_beside(root, path, &self->weights);
}

static const char *program_folder(const stage_dump *self, arena *memory) {
    return arena_format(memory, "%s/program-%d", self->folder, self->programs - 1);
}

void dump_begin_program(stage_dump *dump, arena *memory) {
    if (!dump) return;
    dump->programs++;
    dump->steps = 0;
    folder_make(memory, program_folder(dump, memory), ANYONE);
}

static void write_in_program(const stage_dump *self, const char *name, span content,
                             arena *memory) {
    const char *path = arena_format(memory, "%s/%s", program_folder(self, memory), name);
    file_commit(file_prepare(memory, path, (piece_list){&content, 1}, FILE_LASTING));
}

void dump_routine(stage_dump *dump, const routine *r, const char *step) {
    if (!dump) return;
    const char *name =
        arena_format(r->memory, "%02d-%.*s.txt", dump->steps++, (int)strcspn(step, "("), step);
    write_in_program(dump, name, string_span(routine_text(r)), r->memory);
}

void dump_kernel(stage_dump *dump, int number, const char *suffix, span content, arena *memory) {
    write_in_program(dump, arena_format(memory, "kernel-%d.%s", number, suffix), content, memory);
}
