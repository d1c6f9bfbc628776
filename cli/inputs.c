/* Values for a model's inputs, from files or made up. */
#include "files.h"
#include "job.h"
#include "npy.h"
#include "report.h"
#include "types.h"

#include <stdlib.h>
#include <string.h>

static _Noreturn void die_of_unknown_name(const job *work, const char *assignment) {
    char *expected = format_text("%s", frit_model_input_count(work->model) ? "" : " no inputs");
    for (int i = 0; i < frit_model_input_count(work->model); i++) {
        const frit_port *port = job_input(work, i);
        char *before = expected, *type = port_type(port);
        expected = format_text("%s%s \"%s\" %s", before, i ? "," : "", port->name, type);
        free(before);
        free(type);
    }
    die(EXIT_BAD_INPUT, "the model has no input \"%.*s\"; it expects%s",
        (int)strcspn(assignment, "="), assignment, expected);
}

/* The input with the longest name that stands before an = sign. */
static int assigned_input(const job *work, const char *assignment, const char **out_value) {
    int found = -1;
    *out_value = assignment;
    for (int i = 0; i < work->input_count; i++) {
        const char *name = job_input(work, i)->name;
        size_t length = strlen(name);
        if (strncmp(assignment, name, length) != 0 || assignment[length] != '=') continue;
        if (assignment + length < *out_value) continue;
        found = i;
        *out_value = assignment + length + 1;
    }
    if (found < 0) die_of_unknown_name(work, assignment);
    return found;
}

/* The value given for each input, or NULL. */
static const char **values_by_input(const job *work, assignments list) {
    const char **values = allocate((size_t)work->input_count, sizeof *values);
    for (int i = 0; i < list.count; i++) {
        const char *value;
        int input = assigned_input(work, list.items[i], &value);
        if (values[input])
            die(EXIT_BAD_USAGE, "input \"%s\" is given twice", job_input(work, input)->name);
        values[input] = value;
    }
    return values;
}

/* The size that an input whose shape is settled gives to a symbol, or -1. */
static int64_t symbol_size(const job *work, const char *symbol) {
    for (int i = 0; symbol && i < work->input_count; i++) {
        const frit_port *port = job_input(work, i);
        for (int axis = 0; axis < port->rank && axis < work->inputs[i].rank; axis++)
            if (port->symbols[axis] && !strcmp(port->symbols[axis], symbol))
                return work->inputs[i].shape[axis];
    }
    return -1;
}

/* Settles the dtype, and the shape unless --shape has. `open_size` < 0 refuses to guess. */
static void settle_type(job *work, int input, int64_t open_size) {
    const frit_port *port = job_input(work, input);
    frit_tensor *tensor = &work->inputs[input];
    if (tensor->dtype) return;
    bool known = port->rank >= 0;
    for (int axis = 0; axis < port->rank; axis++) {
        int64_t size = port->shape[axis];
        if (size < 0) size = symbol_size(work, port->symbols[axis]);
        if (size < 0 && open_size >= 0)
            size = port->least[axis] > open_size ? port->least[axis] : open_size;
        tensor->shape[axis] = size;
        known = known && tensor->shape[axis] >= 0;
    }
    if (!known)
        die(EXIT_BAD_INPUT, "input \"%s\" is %s; give its sizes with --shape %s=AxB", port->name,
            port_type(port), port->name);
    tensor->rank = port->rank;
    tensor->dtype = port->dtype;
}

/* An input stays in the memory that its file was read into. */
static void take_memory(frit_tensor *tensor, frit_tensor *content) {
    tensor->data = content->data;
    tensor->bytes = content->bytes;
    tensor->owned = true;
    content->owned = false;
}

static void read_raw(job *work, int input, const char *path) {
    frit_tensor content = file_read(path);
    size_t size = (size_t)*content.shape;
    settle_type(work, input, -1);
    frit_tensor *tensor = &work->inputs[input];
    double needed = tensor_bytes(tensor);
    if ((double)size != needed)
        die(EXIT_BAD_INPUT, "%s has %zu bytes, but input \"%s\" is %s, which takes %.0f", path,
            size, job_input(work, input)->name, tensor_type(tensor), needed);
    take_memory(tensor, &content);
}

/* Reads a file that states its own dtype and shape. */
static void read_typed(frit_tensor *tensor, frit_dtype expected, const char *path) {
    frit_tensor declared = *tensor, content = file_read(path);
    bytes file = {content.data, (size_t)*content.shape};
    if (has_suffix(path, ".pb")) {
        frit_error *error = frit_tensor_parse(file.data, file.size, tensor);
        if (error) die(EXIT_BAD_INPUT, "cannot read %s: %s", path, frit_error_message(error));
    } else if (has_suffix(path, ".npy") || npy_has_magic(file)) {
        char *fault = npy_parse(file, expected, tensor);
        if (fault) die(EXIT_BAD_INPUT, "cannot read %s: %s", path, fault);
        take_memory(tensor, &content);
    } else if (has_suffix(path, ".npz")) {
        die(EXIT_BAD_INPUT, "%s is an archive of arrays; unzip it, and name one of its .npy files",
            path);
    } else {
        die(EXIT_BAD_INPUT, "cannot tell the format of %s: name it .npy, .pb or .bin", path);
    }
    frit_tensor_free(&content);
    size_t shape_bytes = (size_t)declared.rank * sizeof *declared.shape;
    if (declared.dtype &&
        (declared.rank != tensor->rank || memcmp(declared.shape, tensor->shape, shape_bytes) != 0))
        die(EXIT_BAD_INPUT, "%s holds %s, but --shape asks for %s", path, tensor_type(tensor),
            tensor_type(&declared));
}

void inputs_read(job *work) {
    const char **paths = values_by_input(work, work->asked->files);
    const char **shapes = values_by_input(work, work->asked->shapes);
    for (int i = 0; i < work->input_count; i++) {
        if (shapes[i]) {
            parse_shape(shapes[i], &work->inputs[i]);
            work->inputs[i].dtype = job_input(work, i)->dtype;
        }
        if (paths[i] && !has_suffix(paths[i], ".bin"))
            read_typed(&work->inputs[i], job_input(work, i)->dtype, paths[i]);
    }
    /* Raw files come last, since the others may fix their symbolic sizes. */
    for (int i = 0; i < work->input_count; i++) {
        if (!paths[i]) continue;
        if (has_suffix(paths[i], ".bin")) read_raw(work, i, paths[i]);
        work->inputs[i].name = job_input(work, i)->name;
    }
    free(paths);
    free(shapes);
}

/* Floats are positive and far from zero, so that no operator meets NaN or subnormals. */
static void fill(frit_tensor *tensor, double integer) {
    bool floating = tensor->dtype == FRIT_BF16 || *frit_dtype_name(tensor->dtype) == 'f';
    for (int64_t i = 0, count = frit_tensor_count(tensor); i < count; i++)
        frit_tensor_set(tensor, i, floating ? 0.125 + (double)(i * 37 % 101) / 128 : integer);
}

void inputs_invent(job *work) {
    bool *invented = allocate((size_t)work->input_count, sizeof *invented);
    for (int i = 0; i < work->input_count; i++) {
        invented[i] = !work->inputs[i].name && i < frit_model_input_count(work->model);
        if (!invented[i]) continue;
        settle_type(work, i, 1);
        die_on(frit_tensor_allocate(&work->inputs[i]));
        work->inputs[i].name = job_input(work, i)->name;
    }
    /* 1 suits masks, token ids and divisors. Only 0 is an index into an axis of one element. */
    frit_error *error = NULL;
    for (int integer = 1; integer == 1 || (integer == 0 && error); integer--) {
        for (int i = 0; i < work->input_count; i++)
            if (invented[i]) fill(&work->inputs[i], integer);
        frit_error_free(error);
        error = job_run(work);
    }
    free(invented);
    die_on(error);
}

void say_inputs(const job *work) {
    for (int i = 0; i < work->input_count; i++) {
        if (!work->inputs[i].name) continue;
        char *type = tensor_type(&work->inputs[i]);
        say("input %s %s\n", work->inputs[i].name, type);
        free(type);
    }
}

void put_inputs(json_object *parent, const char *key, const job *work) {
    json_object *list = put_list(parent, key);
    for (int i = 0; i < work->input_count; i++)
        if (work->inputs[i].name) put_tensor(list, work->inputs[i].name, &work->inputs[i]);
}
