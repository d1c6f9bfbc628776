/* A package for the Python tests. Its operators copy a vector: while they make a file in the folder
 * FLAGS, once that file is there, or on a GPU's stream. */
#include <frit/frit.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

enum { PATH_BYTES = 4096, MOST_NAPS = 60000 };

static void flag_shape(frit_call *call) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/%d", getenv("FLAGS"), (int)frit_call_int(call, "flag"));
    frit_call_keep(call, path, strlen(path) + 1);
    frit_call_give(call, FRIT_F32, 1, (frit_expr[]){frit_call_size(call, 0, 0)});
}

static bool copies_if_opened(const frit_kernel_run *run, const char *mode) {
    FILE *file = fopen(run->parameters, mode);
    if (!file) return false;
    memcpy(run->outputs->data, run->inputs->data, run->inputs->bytes);
    return !fclose(file);
}

static const char *raise_flag(const frit_kernel_run *run) {
    return copies_if_opened(run, "w") ? NULL : "the flag cannot be made";
}

static const char *await_flag(const frit_kernel_run *run) {
    for (int naps = 0; naps < MOST_NAPS; naps++) {
        if (copies_if_opened(run, "r")) return NULL;
        thrd_sleep(&(struct timespec){0, 1000000}, NULL);
    }
    return "the flag never came";
}

static void device_shape(frit_call *call) {
    flag_shape(call);
    frit_call_use_device(call);
}

static const char *device_copy(const frit_kernel_run *run) {
    if (!run->inputs->on_device || !run->outputs->on_device) return "it is not on a GPU";
    int (*copy)(void *, const void *, size_t, void *) =
        (__typeof__(copy))dlsym(frit_open_cuda_library("libcuda.so.1"), "cuMemcpyDtoDAsync_v2");
    int status = copy(run->outputs->data, run->inputs->data, run->inputs->bytes, run->stream);
    return status ? "the copy failed" : NULL;
}

static const frit_operator operators[] = {
    {"RaiseFlag", "test", {{"X"}}, {"Y"}, 0, {{"flag"}}, .shape = flag_shape, raise_flag},
    {"AwaitFlag", "test", {{"X"}}, {"Y"}, 0, {{"flag"}}, .shape = flag_shape, await_flag},
    {"DeviceCopy", "test", {{"X"}}, {"Y"}, 0, {{"flag"}}, .shape = device_shape, device_copy},
    {0},
};

FRIT_PACKAGE("probe", operators, NULL);
