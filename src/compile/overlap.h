/* Giving a kernel that works in the background other work to overlap with. */
#pragma once

#include "loop/form.h"

/* Whether the group starts or finishes such a kernel. */
bool works_in_background(const group *kernel);
/* A segment's groups in the order of their tasks, with a finish added for each start. Kernels with
 * effects keep their order. */
group_list order_for_overlap(group_list groups, bool on_gpu, arena *memory);
