/* Running a frame's tasks on a GPU. */
#pragma once

#include "runtime/frame.h"

/* What all the programs of a model on a GPU have in common. It is freed with `owner`, after all
 * that the arena is given later. */
gpu_model *gpu_model_new(arena *owner, gpu *device);

/* Loads the kernels, which stay while `owner` lives, and gives each task its stream. */
gpu_code *gpu_load(arena *owner, gpu_queue *queue, const program *p);
/* Gives a new frame its `on_gpu`. */
void gpu_prepare_frame(frame *run);

/* Starts tasks `begin` to `end` of a segment, whose launches have their arguments. Earlier ones
 * have been settled. */
frit_error *gpu_launch(frame *run, const program_segment *part, int begin, int end);
/* Puts the queue's later work after all that a failed run has left in the background. */
frit_error *gpu_leave_background(frame *run);
/* Waits if the host has `asked` for something, or if a kernel had checks, and gives the error of
 * one that failed. */
frit_error *gpu_settle(frame *run, bool asked);
