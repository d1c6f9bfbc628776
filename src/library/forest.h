/* Walking decision trees. */
#pragma once

#include <frit/kernel.h>

enum { FOREST_ROWS = 8 }; /* in a part; few, so that small batches use several threads */

typedef enum forest_way { WAY_OUTSIDE, WAY_INSIDE, WAY_MISSING, WAY_COUNT } forest_way;

/* Every comparison is a test for an interval, ends included. The leaves come first among the
 * nodes, and lead to themselves. */
typedef struct forest_node {
    double low, high;
    int32_t feature, next[WAY_COUNT];
} forest_node;

/* Those of a leaf follow one another. */
typedef struct forest_vote {
    double weight;
    int64_t target;
} forest_vote;

/* Numbered as TreeEnsemble has them. */
typedef enum forest_aggregate { VOTES_MEAN, VOTES_SUM, VOTES_MIN, VOTES_MAX } forest_aggregate;

enum { FOREST_X, FOREST_NODES, FOREST_ROOTS, FOREST_FIRST_VOTES, FOREST_VOTES, FOREST_INPUTS };

/* The inputs are f64 [rows, features], the nodes, the roots as i32, the first vote of each leaf and
 * then their number as i32, and the votes. The caller has checked them. The parameter is a
 * forest_aggregate. The output is f64 [rows, targets], with 0 where there is no vote. */
const char *forest_scores(const frit_kernel_run *run);
