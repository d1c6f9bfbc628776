/* Sequences. */
#include "ops/common.h"

const op_def sequence_ops[] = {
    {0},
};
