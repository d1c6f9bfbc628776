/* The passes that turn one stage an operation into a few kernels, in the order in which they run.
 * None of them knows an operator: they read loops. */
#pragma once

#include "loop/form.h"

enum { MOST_KERNEL_INSTRUCTIONS = 2500 }; /* past this, LLVM takes ever longer for each */

/* What shares out a kernel's rows: the cores of a processor, or the blocks of a GPU. */
typedef struct row_workers {
    double cache_bytes; /* that each has to itself */
    bool are_blocks;
} row_workers;

/* Joins a product to the sum that is its only use. */
void place_multiply_adds(routine *r);
/* Makes sums of products of 8-bit operands, with their scales and zero points, sums of integers
 * whose factors are of type `part`. */
void factor_quantized_products(routine *r, frit_dtype part);
/* Has products decode their blocks of narrow weights as they go. `part` is as above. */
void decode_blocked_weights(routine *r, frit_dtype part);
typedef enum bf16_products { BF16_NONE, BF16_DECLARED, BF16_ALL } bf16_products;

/* Lets f32 products round their factors to bf16, but for those of the nodes named. */
void allow_bf16(routine *r, bf16_products which, string_list exact_nodes);
/* Orders loops and temporaries after the contractions that they follow. */
void choose_layouts(routine *r);
/* Gives each range of a map that picks by ranges, such as a concatenation, a stage of its own:
 * where its producers are costly or, once all maps are `stored`, where the ranges are long. */
void split_piecewise_maps(routine *r, bool stored);
/* Joins the constant scale and shifts that follow a product with weights. */
void fold_scales(routine *r);
/* Decides which maps are stored, and puts the others into their consumers. */
void inline_maps(routine *r);
/* Splits the axes that indices divide, so that a reshape leaves no division in a loop. */
void split_divided_axes(routine *r);
/* Lets vectors run across neighbouring rows that are each too short for one. */
void lengthen_short_rows(routine *r);
/* Splits long reductions that have too few rows to occupy threads, by size alone. */
void split_reductions(routine *r, row_workers workers);
/* Lets the parts of a split variance share the kernel of its mean's. It runs right after that. */
void centre_split_squares(routine *r);
/* Splits long running sums and products that have too few rows to occupy a GPU. */
void split_scans(routine *r);
/* Has a stage write straight into the output that only copies it. */
void forward_copies(routine *r);
/* Moves stages that read only constants to the init segment. */
void hoist_constants(routine *r);
/* Fills each segment's groups with stages that share outer axes. */
void group_stages(routine *r, row_workers workers);
/* Makes one stage of those in a group that have the same loops. */
void merge_stages(routine *r);
/* Turns division by a value of the row into multiplication. */
void use_reciprocals(routine *r);
/* Marks the buffers that stay within a group, and keeps narrow floats as f32 there. */
void localise_buffers(routine *r);

/* A group of this stage alone. */
group *group_new(stage *s);
/* Gives each stage a group of its own. */
void group_singly(routine *r);
/* Makes assigned values land in their variables. It needs the groups. */
void update_variables(routine *r);
/* Makes one kernel of the maps by which one node updates several variables in place. */
void batch_updates(routine *r);
