/* Folding the rows of a tensor, its members, into segments. */
#pragma once

#include "ops/common.h"

typedef struct segments {
    expr count;
    buffer *starts; /* of runs of members, and then the last one's end; NULL if they lie anywhere */
    buffer *ids;    /* the segment of each member, along one axis */
    const char *id_name; /* for errors */
    bool drops_negative; /* a member with a negative id is in no segment */
} segments;

/* Checks the ids. Without a `count`, there is a segment for each up to the last. */
segments sorted_segments(buffer *ids, expr count);

expr is_member(const segments *by, expr position);
/* The element of `values`, which has a row for each segment, that the member at `index` sees. It
 * is 0 for a member that is dropped. */
expr load_for_member(const segments *by, const buffer *values, dims index);
/* The element at `index` of the rows of `table` that `indices` picks; all of them if it is NULL. */
expr load_picked(const buffer *table, const buffer *indices, dims index);

/* An open stage that goes through the elements of all members. */
typedef struct segment_walk {
    const segments *by;
    stage *s;
    dims shape;  /* of the result */
    dims member; /* the index of the element */
    dims place;  /* where in the result it goes */
} segment_walk;

/* The result has a row for each segment, like the rows of `shape`. */
segment_walk segments_begin(const segments *by, dims shape);
/* Folds `term`, where `counts` holds or if that is NULL, with OP_ADD, OP_MUL, OP_MAX or OP_MIN. */
buffer *segments_end(const segment_walk *walk, primitive op, expr term, expr counts);
/* The sum of each segment's rows, in the computed type. */
buffer *segment_sums(const segments *by, const buffer *members);
/* How many members each has, as i64. */
buffer *segment_sizes(const segments *by);
/* The rows, with the constant `empty` in those of empty segments. */
buffer *unless_empty(const buffer *rows, const buffer *sizes, expr empty);
/* Each row divided by its segment's size, or by the root of that; an empty one by 1. */
buffer *per_member(const buffer *rows, const buffer *sizes, bool root);
