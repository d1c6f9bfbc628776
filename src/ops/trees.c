/* Ensembles of decision trees. */
#include "ops/common.h"

const op_def trees_ops[] = {
    {0},
};
