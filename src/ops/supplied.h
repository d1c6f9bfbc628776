/* Operators that packages supply. */
#pragma once

#include "graph/operator.h"

/* Its definition, in `owner`. `namesake` is another of the same name and domain, whose signature it
 * has to have, or NULL. It fails if the operator is not valid. */
const op_def *supplied_operator(arena *owner, const frit_operator *source, const char *package,
                                const op_def *namesake);
/* The `lower` of such a definition. */
void lower_supplied(op_call *inner);

typedef struct supplied_def {
    op_def def; /* first, so that a call's `def` leads back here */
    const frit_operator *source;
} supplied_def;
