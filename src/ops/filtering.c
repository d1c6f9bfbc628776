/* Operators whose sizes depend on data. */
#include "ops/common.h"

const op_def filtering_ops[] = {
    {0},
};
