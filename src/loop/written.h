/* What sessions need from the public loop builder. */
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
