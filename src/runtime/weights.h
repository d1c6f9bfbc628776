/* The weights that a loaded program holds, known by how they were made, so that the other programs
 * of its model need not make them again. */
#pragma once

#include "runtime/frame.h"

/* By storage: for a constant, a hash of its source or of the tasks that compute it. */
const void **weight_keys(const frame *run, arena *memory);
/* What a sibling holds under this key, or NULL. */
const held_weight *find_weight(executable_list siblings, const void *key);
