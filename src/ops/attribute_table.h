/* Tables of numbers that a node has as attributes, and finding a key in one. */
#pragma once

#include "ops/common.h"

typedef struct table {
    const char *name;
    const weight *tensor; /* NULL if the attribute is not set */
    int count;
} table;

/* A list of numbers, or a tensor as one row. */
table table_attribute(const op_call *call, const char *name);
/* Whichever of the two has values. */
table either_table(const op_call *call, table a, table b);
/* Gives the table, if it has this many values. */
table table_of_length(const op_call *call, table given, int64_t count);
/* Leaves with FRIT_UNSUPPORTED if the attribute lists any. */
void refuse_strings(const op_call *call, const char *name);

scalar table_value(table source, int position, frit_dtype dtype);
static inline int64_t table_int(table source, int position) {
    return table_value(source, position, FRIT_I64).i;
}
static inline double table_float(table source, int position) {
    return table_value(source, position, FRIT_F64).f;
}
/* A value that has to be at least 0 and below `end`. */
int table_index(const op_call *call, table source, int position, int64_t end);
/* It has one axis. */
buffer *table_buffer(routine *r, table source);
buffer *list_buffer(routine *r, frit_dtype dtype, int count, const void *values);

static inline expr load_item(const buffer *list, expr position) {
    return load(list, (dims){1, {cast(position, DTYPE_INDEX)}});
}

/* Of equal keys, a search finds the last. */
typedef struct key_set {
    struct placed_key *sorted;
    int count;
} key_set;

key_set key_set_of(arena *memory, int count, const int64_t keys[]);
/* Where the key was listed, or -1. */
int key_position(key_set set, int64_t key);
/* The same for each element of an i64 tensor, as i32. */
buffer *key_positions(key_set set, const buffer *keys);
