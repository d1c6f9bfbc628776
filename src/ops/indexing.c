/* One-hot, diagonal and other placements. */
#include "ops/common.h"

const op_def indexing_ops[] = {
    {0},
};
