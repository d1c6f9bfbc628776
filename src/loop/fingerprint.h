/* All that a routine's compilation can depend on. */
#pragma once

#include "base/codec.h"
#include "loop/form.h"

/* What the routine refers to without describing it, each once, in an order that the rest decides.
 */
typedef struct routine_links {
    LIST(blob *) constants;
    LIST(frit_kernel *) kernels;
    map constant_numbers, kernel_numbers;
} routine_links;

/* Writes a routine that has just been built. Of a constant it has only the elements that are known,
 * so no later pass may read a blob. */
routine_links routine_fingerprint(const routine *r, codec *out);
