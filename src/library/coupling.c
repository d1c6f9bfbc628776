/* The second method of Wu, Lin and Weng, "Probability Estimates for Multi-class Classification by
 * Pairwise Coupling": a descent on one class at a time. */
#include "library/coupling.h"

#include <math.h>
#include <stdbool.h>

/* Other tools stop this early, and the exact minimum differs from theirs in the third digit. */
enum { MOST_SWEEPS = 100 };
static const double TOLERANCE = 0.005;

static double dot(const double a[], const double b[], int64_t length) {
    double sum = 0;
    for (int64_t i = 0; i < length; i++) sum += a[i] * b[i];
    return sum;
}

static double cost_of(const double q[], const double p[], int64_t classes) {
    double cost = 0;
    for (int64_t c = 0; c < classes; c++) cost += p[c] * dot(q + c * classes, p, classes);
    return cost;
}

/* At the minimum, each element of Qp equals the cost. */
static bool is_settled(const double q[], const double p[], int64_t classes, double cost) {
    for (int64_t c = 0; c < classes; c++)
        if (!(fabs(dot(q + c * classes, p, classes) - cost) < TOLERANCE / (double)classes))
            return false;
    return true;
}

/* The sum of p drifts from 1 on the way, and is divided out at the end. */
static void sweep(const double q[], double p[], int64_t classes, double cost) {
    double sum = 1;
    for (int64_t c = 0; c < classes; c++) {
        const double *row = q + c * classes;
        double slope = dot(row, p, classes), step = (cost / sum - slope) / row[c];
        cost += step * (2 * slope + step * row[c]);
        sum += step;
        p[c] += step;
    }
    for (int64_t c = 0; c < classes; c++) p[c] /= sum;
}

const char *coupled_probabilities(const frit_kernel_run *run) {
    int64_t classes = run->inputs->shape[1];
    for (int64_t part = run->begin; part < run->end; part++) {
        const double *q = (const double *)run->inputs->data + part * classes * classes;
        double *p = (double *)run->outputs->data + part * classes;
        for (int64_t c = 0; c < classes; c++) p[c] = 1 / (double)classes;
        for (int done = 0; done < MOST_SWEEPS; done++) {
            double cost = cost_of(q, p, classes);
            if (is_settled(q, p, classes, cost)) break;
            sweep(q, p, classes, cost);
        }
    }
    return NULL;
}
