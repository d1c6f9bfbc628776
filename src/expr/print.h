/* Expressions as text. */
#pragma once

#include "expr/expr.h"

/* Numbers leaves in the order in which it meets them, so equal structures print equally. */
typedef struct expr_printer {
    text *out;
    bool anonymous; /* symbols are numbered too, and the messages of checks */
    void (*buffer_name)(struct expr_printer *self, const void *buffer); /* NULL: numbered */
    int indent;
    map names, leaves, buffers, messages;
} expr_printer;

/* Prints a line `t3 = ...` for each large or shared part, so that text stays linear in size. */
void print_parts(expr_printer *printer, int count, const expr roots[]);
void print_expr(expr_printer *printer, expr e);
void print_buffer(expr_printer *printer, const void *buffer);
/* One expression, for a message. */
const char *expr_text(expr e);
