/* Gaussian elimination, with the largest element of each column as its pivot. */
#include "library/determinant.h"

#include <math.h>
#include <string.h>

enum { RUN = 4 }; /* a loop of a fixed length vectorises at any level of optimisation */

static void subtract_multiple(double *restrict row, const double *restrict pivot_row, double factor,
                              int64_t length) {
    int64_t at = 0;
    for (; at + RUN <= length; at += RUN)
        for (int i = 0; i < RUN; i++) row[at + i] -= factor * pivot_row[at + i];
    for (; at < length; at++) row[at] -= factor * pivot_row[at];
}

/* Of the `rest` rows from `corner` down. A NaN wins, so that it reaches the result. */
static double *pivot_below(double *corner, int64_t rest, int64_t n) {
    double *best = corner;
    for (int64_t i = 1; i < rest; i++)
        if (fabs(corner[i * n]) > fabs(*best) || isnan(corner[i * n])) best = corner + i * n;
    return best;
}

static double eliminate(double *matrix, int64_t n) {
    long double product = 1; /* for its range: large pivots may come before the small ones */
    for (int64_t k = 0; k < n; k++) {
        double *corner = matrix + k * n + k, *best = pivot_below(corner, n - k, n);
        product *= best == corner ? *best : -*best;
        if (*best == 0) continue;
        for (int64_t j = 0; best != corner && j < n - k; j++) {
            double moved = corner[j];
            corner[j] = best[j];
            best[j] = moved;
        }
        for (int64_t i = 1; i < n - k; i++)
            subtract_multiple(corner + i * n + 1, corner + 1, corner[i * n] / *corner, n - k - 1);
    }
    return product == 0 ? 0 : (double)product;
}

const char *determinants(const frit_kernel_run *run) {
    const frit_tensor *x = run->inputs;
    int64_t n = x->shape[x->rank - 1];
    double *results = run->outputs[0].data;
    for (int64_t part = run->begin; part < run->end; part++) {
        /* The first part's scratch serves the others too, and so stays in cache. */
        double *matrix = n ? (double *)run->outputs[1].data + run->begin * n * n : NULL;
        if (n) memcpy(matrix, (double *)x->data + part * n * n, (size_t)(n * n) * sizeof(double));
        results[part] = eliminate(matrix, n);
    }
    return NULL;
}
