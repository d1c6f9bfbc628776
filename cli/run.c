/* frit run: one run, with each output written to a file. */
#include "job.h"
#include "npy.h"
#include "report.h"
#include "types.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* Distinct outputs get distinct names, none of which leaves the folder: /, % and control
 * characters become %XX, and a name that is too long ends in %~ and the output's index. */
static char *file_name(const char *output, int index, const char *suffix) {
    char stem[NAME_MAX], *end = stem, *limit = stem + NAME_MAX - sizeof "%XX%~2147483647.npy";
    const unsigned char *at = (const unsigned char *)output;
    for (; *at && end < limit; at++) {
        bool plain = *at >= ' ' && *at != 0x7F && *at != '/' && *at != '%';
        end += sprintf(end, plain ? "%c" : "%%%02X", *at);
    }
    *end = '\0';
    return *at ? format_text("%s%%~%d%s", stem, index, suffix) : format_text("%s%s", stem, suffix);
}

static void draft_output(const job *work, int index, const char *folder, json_object *written) {
    const frit_tensor *tensor = &work->outputs[index];
    const char *output = frit_model_output(work->model, index)->name;
    char *name = file_name(output, index, work->asked->raw ? ".bin" : ".npy");
    char room[NPY_HEADER_ROOM], *path = format_text("%s/%s", folder, name);
    size_t size = (size_t)frit_tensor_count(tensor) * frit_dtype_size(tensor->dtype);
    file_draft(folder, name, work->asked->raw ? (bytes){0} : npy_header(tensor, room),
               (bytes){tensor->data, size});
    put_string(put_tensor(written, output, tensor), "file", path);
    free(path);
    free(name);
}

static void say_written(const job *work, json_object *written) {
    EACH_ITEM (entry, written) {
        char *type = tensor_type(&work->outputs[entry_index]);
        say("%s %s -> %s\n", member_text(entry, "name"), type, member_text(entry, "file"));
        free(type);
    }
}

int command_run(job *work) {
    const char *folder = work->asked->output;
    if (!folder || !*folder) folder = ".";
    for (int i = 0; i < work->output_count; i++) {
        const frit_port *output = frit_model_output(work->model, i);
        if (output->sequence || output->optional)
            die_on(frit_error_new(
                FRIT_UNSUPPORTED,
                format_text("output \"%s\" is a sequence or an optional, which a file cannot hold",
                            output->name)));
    }
    inputs_read(work);
    die_on(job_run(work));
    folder_make(folder);
    /* A full disk must not leave the outputs of two runs side by side. */
    json_object *report = new_table(), *written = put_list(report, "outputs");
    for (int i = 0; i < work->output_count; i++) draft_output(work, i, folder, written);
    files_commit();
    if (work->asked->json)
        say_json(report);
    else
        say_written(work, written);
    json_object_put(report);
    return 0;
}
