/* Embedding bags and the gradients of lookups. */
#include "ops/common.h"

const op_def embedding_ops[] = {
    {0},
};
