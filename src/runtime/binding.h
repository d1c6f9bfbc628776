/* Giving a run the caller's inputs, safely beside the buffers that it brings for outputs. */
#pragma once

#include "runtime/frame.h"

/* Points the storages of inputs at the caller's memory, or at copies where they need one. */
frit_error *frame_bind_inputs(frame *run);
/* Finds memory for an output that was asked for and has its dtype and shape. */
frit_error *frame_provide_output(frame *run, int index, size_t bytes);
