/* Evaluating expressions: one primitive, or many expressions laid out as a list of steps. */
#pragma once

#include "base/codec.h"
#include "expr/expr.h"

/* What a primitive other than a leaf, a load, a check or a shuffle gives. `from` is the type of
 * its last operand. With `wide`, f32 arithmetic is done in f64, and only casts round. Index
 * arithmetic saturates. */
scalar evaluate_primitive(primitive op, frit_dtype type, frit_dtype from, scalar value,
                          const scalar args[], bool wide);

/* It does not refer to the expressions that it was made from. */
typedef struct tape tape;

typedef struct tape_source {
    int output_count;
    const expr *outputs;
    /* The leaves other than symbols, and the buffers, in the order in which a run gives them.
     * Each load has a single index, which is an offset. */
    int leaf_count;
    const expr *leaves;
    int buffer_count;
    const void *const *buffers;
    bool wide;
    int steady_leaves; /* so many of the first are the same when a frame runs it `again` */
} tape_source;

typedef struct tape_buffer {
    frit_dtype dtype;
    void *data;
} tape_buffer;

typedef struct tape_frame {
    const int64_t *symbols; /* by slot */
    const scalar *leaves;
    const tape_buffer *buffers;
    scalar *registers; /* room for tape_registers() values */
    int64_t found[MAX_DETAILS];
    bool again; /* the registers are as this tape's last run left them */
} tape_frame;

tape *tape_new(arena *owner, tape_source source);
/* A copy that reads the symbol of each slot `i` from `slots[i]`. If `earlier`, another such copy or
 * NULL, would be the same, it gives that. */
const tape *tape_with_slots(arena *owner, const tape *source, const int slots[],
                            const tape *earlier);
const tape *code_tape(codec *c, const tape *steps);
/* Adds the slot of each symbol that it reads. */
void tape_symbols(const tape *steps, arena *memory, int_list *out);
int tape_registers(const tape *steps);
/* Returns NULL, or the message of a check that failed, with its details in the frame. */
const char *tape_run(const tape *steps, tape_frame *frame, scalar outputs[]);
/* The same for several points at once: each leaf, register and output is `count` in a row. */
const char *tape_run_points(const tape *steps, tape_frame *frame, int count, scalar outputs[]);
