/* Recurrent layers. */
#include "ops/common.h"

const op_def recurrent_ops[] = {
    {0},
};
