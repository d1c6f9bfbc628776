/* Reading a TensorProto that stands alone, as in the .pb files of ONNX's test data. */
#include "onnx/reader.h"

#include <string.h>

typedef struct reading {
    reader source;
    frit_tensor result;
} reading;

static void read_and_copy(void *context) {
    reading *job = context;
    arena *memory = job->source.memory;
    const weight *found = read_tensor(&job->source, job->source.model).tensor;
    if (found->unsupported)
        fail(memory, FRIT_UNSUPPORTED, "the tensor's element type, %s, is not supported",
             found->unsupported);
    job->result = found->form;
    fail_on(memory, frit_tensor_allocate(&job->result));
    if (found->data->bytes) memcpy(job->result.data, found->data->data, found->data->bytes);
}

frit_error *frit_tensor_parse(const void *bytes, size_t size, frit_tensor *out_tensor) {
    reading job = {{.memory = arena_new(), .model = {bytes, bytes ? size : 0}}};
    frit_error *error = arena_try(job.source.memory, read_and_copy, &job);
    arena_free(job.source.memory);
    if (!error) *out_tensor = job.result;
    return error;
}
