/* How the examples check themselves: whatever is not as expected ends the program with status 1. */
#pragma once

#include <frit/frit.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline void expect(bool holds, const char *claim) {
    if (holds) return;
    (void)fprintf(stderr, "expected %s\n", claim);
    exit(1);
}

static inline void expect_success(frit_error *error) {
    if (error) (void)fprintf(stderr, "%s\n", frit_error_message(error));
    expect(!error, "no error");
}

static inline void expect_error(frit_error *error, const char *words) {
    expect(error, "an error");
    printf("refused: %s\n", frit_error_message(error));
    expect(strstr(frit_error_message(error), words), words);
    frit_error_free(error);
}

static inline void expect_matrix(const frit_tensor *tensor, frit_dtype dtype, int64_t rows,
                                 int64_t columns) {
    expect(tensor->dtype == dtype, "the dtype of the input");
    expect(tensor->rank == 2 && tensor->shape[0] == rows && tensor->shape[1] == columns,
           "another shape");
}

/* `tolerance` is relative. */
static inline void expect_element(const frit_tensor *tensor, int64_t position, double wanted,
                                  double tolerance) {
    double found = frit_tensor_get(tensor, position);
    bool close = fabs(found - wanted) <= tolerance * fabs(wanted);
    if (!close) (void)fprintf(stderr, "element %ld is %.9g, not %.9g\n", position, found, wanted);
    expect(close, "other values");
}
