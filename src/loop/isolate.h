/* A group apart from its routine, so that equal groups are compiled once, and side by side. */
#pragma once

#include "loop/form.h"

typedef struct outline {
    const group *source;
    const char *key;     /* the same for groups that differ only in their buffers and symbols */
    expr_list symbols;   /* in an order that equal keys share */
    buffer_list buffers; /* likewise */
    expr_list nodes;     /* each after those that it is made from */
    map numbers;         /* of the nodes and the buffers: their positions */
} outline;

/* `first` is the first symbol, whether or not the group uses it. */
outline outline_group(const group *source, expr first);

/* A copy in the empty routine `into`, whose symbols and buffers then have the outline's order. It
 * only reads the source's routine, so many threads may do it at once. */
group *isolate_group(const outline *traced, routine *into);
