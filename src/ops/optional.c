/* Optionals. */
#include "ops/common.h"

const op_def optional_ops[] = {
    {0},
};
