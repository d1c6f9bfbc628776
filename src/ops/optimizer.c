/* Optimiser steps. */
#include "ops/common.h"

const op_def optimizer_ops[] = {
    {0},
};
