/* Pooling over regions of images. */
#include "ops/common.h"

const op_def regions_ops[] = {
    {0},
};
