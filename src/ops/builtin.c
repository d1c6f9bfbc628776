/* The registry of Frit's own operators. */
#include "ops/builtin.h"

#include "ops/families.h"

const op_registry *builtin_operators(void) {
#define X(family) family##_ops,
    static const op_def *const families[] = {FAMILIES(X) NULL};
#undef X
    static const op_registry operators = {families};
    return &operators;
}
