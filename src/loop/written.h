/* What sessions and graphs need from the public loop builder. */
#pragma once

#include "loop/form.h"

#include <frit/loops.h>

/* Fails with the builder's first error, if it had one. Each size is a named_size. */
void loops_lower(const frit_loops *loops, routine *r);

/* How the sizes of a loop graph follow from the shapes of its inputs. */
typedef struct size_rules size_rules;

/* The rules live in `owner` and do not refer to `loops`. */
size_rules *loops_size_rules(const frit_loops *loops, arena *owner);
int size_rules_count(const size_rules *rules);
/* Fills `out` with every size: those `given`, and the rest deduced from `inputs`, which are valid
 * tensors in port order. Thread-safe, and allocates nothing unless it fails. */
frit_error *size_rules_apply(const size_rules *rules, const frit_size *given, int given_count,
                             const frit_tensor *const inputs[], frit_size out[]);

/* A loop graph that can be part of any routine. Many threads may use it at once. */
typedef struct loop_operator loop_operator;

typedef struct loop_port {
    const char *name;
    frit_dtype dtype;
} loop_port;

typedef LIST(loop_port) loop_ports;

/* It lives in `owner` and does not refer to `loops`. */
const loop_operator *loop_operator_new(const frit_loops *loops, arena *owner);
loop_ports loop_operator_inputs(const loop_operator *op, arena *memory);
loop_ports loop_operator_outputs(const loop_operator *op, arena *memory);
/* Adds its stages to `r` and gives its outputs. `operands` have the dtypes of the inputs. Sizes are
 * found as by size_rules_apply; what cannot be checked now is checked by each run. */
buffer_list loop_operator_apply(const loop_operator *op, routine *r, const frit_size *given,
                                int given_count, buffer *const operands[]);
