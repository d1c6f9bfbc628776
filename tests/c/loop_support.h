/* Short ways to write loop graphs in tests. */
#pragma once

#include "support.h"

typedef struct nodes {
    int count;
    const frit_loop_node *at;
} nodes;

#define NODES(...)                                                                                 \
    ((nodes){(int)(sizeof((frit_loop_node[]){__VA_ARGS__}) / sizeof(frit_loop_node)),              \
             (frit_loop_node[]){__VA_ARGS__}})
#define DATA(name, dtype)                                                                          \
    {                                                                                              \
        name, "data", .tensor = { dtype }                                                          \
    }
/* The input x as the value "a", of n by m. */
#define MATRIX_A DATA("x", FRIT_F32), {"a", "load", {"x"}, "i,j"}
#define GIVE(value)                                                                                \
    {"stored", "store", {value}}, { "y", "output", {"stored"} }

/* A size that no node uses needs no value, but one that an axis uses does. */
static inline frit_loops *with_axes(const char *i, const char *j, const char *k) {
    frit_loops *loops = frit_loops_new("test");
    frit_loops_size(loops, "n");
    frit_loops_size(loops, "m");
    frit_loops_size(loops, "p");
    frit_loops_axis(loops, "i", i);
    frit_loops_axis(loops, "j", j);
    frit_loops_axis(loops, "k", k);
    return loops;
}

static inline frit_loops *n_by_m(void) { return with_axes("n", "m", "n*m"); }

static inline frit_loops *with_nodes(frit_loops *loops, nodes list) {
    for (int i = 0; i < list.count; i++) frit_loops_add(loops, &list.at[i]);
    return loops;
}
