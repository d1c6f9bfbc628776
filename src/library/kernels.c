/* The list of them. */
#include "library/kernels.h"

#include "base/containers.h"
#include "library/coupling.h"
#include "library/determinant.h"
#include "library/forest.h"
#include "library/suppression.h"
#include "library/top_k.h"
#include "library/unique.h"

#define NAMED(kernel) {#kernel, kernel}

static const struct {
    const char *name;
    frit_kernel *kernel;
} kernels[] = {NAMED(coupled_probabilities), NAMED(determinants), NAMED(forest_scores),
               NAMED(suppress_boxes),        NAMED(top_k),        NAMED(unique_rows)};

const char *library_kernel_name(frit_kernel *kernel) {
    for (int i = 0; i < COUNT_OF(kernels); i++)
        if (kernels[i].kernel == kernel) return kernels[i].name;
    return NULL;
}

frit_kernel *library_kernel(const char *name) {
    for (int i = 0; i < COUNT_OF(kernels); i++)
        if (same_string(kernels[i].name, name)) return kernels[i].kernel;
    return NULL;
}
