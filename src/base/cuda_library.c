/* The folder that FRIT_CUDA_LIBRARIES names comes before the system's. */
#include "base/cuda_library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void *open_cuda_library(const char *soname) {
    const char *folder = secure_getenv("FRIT_CUDA_LIBRARIES");
    char path[PATH_MAX] = "";
    if (folder && *folder) snprintf(path, sizeof path, "%s/%s", folder, soname);
    /* A program that is linked statically has none, and naming it would make that link warn. */
    __typeof__(dlopen) *load = (__typeof__(dlopen) *)dlsym(RTLD_DEFAULT, "dlopen");
    if (!load) return NULL;
    return load(access(path, F_OK) == 0 ? path : soname, RTLD_NOW | RTLD_LOCAL);
}
