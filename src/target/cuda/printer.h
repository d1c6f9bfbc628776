/* Writing a kernel as CUDA C. Each value is computed once, where it is first needed. */
#pragma once

#include "target/cuda/schedule.h"

typedef struct printer {
    routine *r;
    int architecture;
    kernel *code; /* gets its sizes and messages as they are met */
    text body;
    int depth;   /* of the loops around */
    int counter; /* of names */
    map leaves, values;
    expr_list known; /* the keys of `values`, the latest last */
    map vector_types;
    text types;
} printer;

/* In a function of the printer `self`. */
#define TEXT(...) arena_format(self->r->memory, __VA_ARGS__)

/* The place is a load from flat memory, whose guard says whether to store. */
typedef struct store {
    expr place, value;
} store;

typedef LIST(store) store_list;

/* ---- print_kernel.c ---- */

void print_line(printer *self, const char *format, ...) PRINTF_LIKE(2);
/* A register for a leaf, which starts as `value`. */
expr print_register(printer *self, expr leaf, const char *value);
/* A new leaf that holds the value. */
expr print_held(printer *self, expr value);
/* Drops the values after the first `kept`. */
void forget_values(printer *self, int kept);

typedef struct printed_loop {
    expr counter;
    int known_before;
} printed_loop;

printed_loop print_loop(printer *self, expr count);
void print_loop_end(printer *self, printed_loop opened);
/* The whole text, around the body. */
const char *print_kernel(printer *self, const char *declarations);

/* ---- print_values.c ---- */

const char *type_text(frit_dtype type);
/* An index has 32 bits where its bounds allow. */
const char *type_of(expr e);
/* A name or a literal. */
const char *print_value(printer *self, expr e);
void name_value(printer *self, expr e, const char *name);
const char *fresh_name(printer *self);

/* ---- print_memory.c ---- */

/* Starts all the loads of these values, so that they are in flight together. Neighbours in memory
 * become one vector. */
void print_loads(printer *self, expr_list values);
void print_stores(printer *self, store_list stores);
