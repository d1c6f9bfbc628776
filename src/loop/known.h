/* Working out small tensors, such as shapes, while the routine is built. */
#pragma once

#include "loop/form.h"

enum { MAX_KNOWN_ELEMENTS = 64 };

/* Sets `elements` on the stage's results if all that it reads is known. */
void stage_find_elements(stage *s);

/* For a stage whose one reduction is short, static and stores nothing on the way: replaces it with
 * its steps written out, and returns true. */
bool stage_write_out_steps(stage *s, int most_steps);
