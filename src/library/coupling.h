/* A probability for each class, from those of the pairs of classes. */
#pragma once

#include <frit/kernel.h>

/* Each matrix Q of the input, f64 [rows, classes, classes], is a part. Its row of the output,
 * f64 [rows, classes], is the p with a sum of 1 that makes p'Qp least. */
const char *coupled_probabilities(const frit_kernel_run *run);
