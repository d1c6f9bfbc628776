/* Fourier transforms, windows and filter banks. */
#include "ops/common.h"

const op_def signal_ops[] = {
    {0},
};
