/* Sampling images at computed places. */
#include "ops/common.h"

const op_def sampling_ops[] = {
    {0},
};
