/* Reads a .npy file, and checks that what the command would write of it reads back alike. */
#include "npy.h"
#include "support.h"

#include <stdlib.h>
#include <string.h>

static void write_and_read(const frit_tensor *tensor) {
    char room[NPY_HEADER_ROOM];
    bytes header = npy_header(tensor, room), file = {.size = header.size + tensor->bytes};
    file.data = malloc(file.size);
    if (!file.data) return;
    memcpy(mempcpy(file.data, header.data, header.size), tensor->data, tensor->bytes);
    frit_tensor again;
    if (npy_parse(file, tensor->dtype, &again) || again.dtype != tensor->dtype ||
        again.rank != tensor->rank || memcmp(again.shape, tensor->shape, sizeof again.shape) != 0 ||
        memcmp(again.data, tensor->data, tensor->bytes) != 0)
        abort();
    free(file.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bytes file = {malloc(size), size};
    if (!file.data) return 0;
    memcpy(file.data, data, size);
    frit_tensor tensor;
    char *fault = npy_parse(file, FRIT_I4, &tensor);
    if (!fault) {
        int64_t count = frit_tensor_count(&tensor);
        if (count) frit_tensor_get(&tensor, count - 1);
        write_and_read(&tensor);
    }
    free(fault);
    free(file.data);
    return 0;
}
