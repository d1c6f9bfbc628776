/* The passes that turn one stage an operation into a few kernels, in the order in which they run.
 * None of them knows an operator: they read loops. */
#pragma once

#include "loop/form.h"

/* The machine, as far as fusion cares. */
typedef struct fusion_limits {
    int lanes; /* of f32 */
    double near_cache_bytes, far_cache_bytes;
} fusion_limits;

/* Joins a product to the sum that is its only use. */
void place_multiply_adds(routine *r);
/* Decides which maps are stored, and puts the others into their consumers. */
void inline_maps(routine *r);
/* Splits long reductions that have too few rows to occupy threads, by size alone. */
void split_reductions(routine *r);
/* Has a stage write straight into the output that only copies it. */
void forward_copies(routine *r);
/* Orders each temporary's axes in memory as its consumer walks them. */
void choose_layouts(routine *r);
/* Moves stages that read only constants to the init segment. */
void hoist_constants(routine *r);
/* Fills each segment's groups with stages that share outer axes. */
void group_stages(routine *r, fusion_limits limits);
/* Makes one stage of those in a group that have the same loops, and marks local buffers. */
void merge_stages(routine *r);

/* Gives each stage a group of its own. */
void group_singly(routine *r);
/* Makes assigned values land in their variables. It needs the groups. */
void update_variables(routine *r);
