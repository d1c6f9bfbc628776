/* Building a routine: its ports, sizes, buffers and stages.
 *
 *     stage *s = stage_begin(r, (dims){1, {rows}});
 *     expr k = stage_reduce(s, columns);
 *     expr total = stage_sum(s, load(x, (dims){2, {s->index.at[0], k}}));
 *     buffer *y = stage_end(s, x->dtype, total);
 *
 * Make a stage for each small step: fusion removes what need not be stored. */
#pragma once

#include "loop/form.h"

routine *routine_new(arena *memory);

/* ---- Ports. Declare all inputs and outputs first, then call routine_ports_done. ---- */

/* Gives a name, before any input has it, a range; a single value makes it a constant. */
void routine_limit_size(routine *r, const char *name, int64_t low, int64_t high);
/* Sizes of the same name are one symbol. */
void routine_add_input(routine *r, const frit_port *declared);
/* An input that no run feeds, since it is this constant. */
void routine_add_fixed_input(routine *r, const frit_port *declared, buffer *value);
/* An input of any shape, seen as one row; its length is `tensor->shape.at[0]`. */
void routine_add_flat_input(routine *r, const char *name, frit_dtype dtype);
/* The dtype and shape are what users are told until the routine says better; they may be unknown.
 */
void routine_add_output(routine *r, const frit_port *declared);
/* Afterwards `r->inputs.at[i].tensor` are set. */
void routine_ports_done(routine *r);
/* `strides` is NULL for a dense output. */
void routine_set_output(routine *r, int index, buffer *value, const expr *strides);

buffer *routine_variable(routine *r, const char *name, const frit_tensor *form, blob *initial);
/* `next`, in the shape of `current`, which it is required to have. `what` is that in an error. */
buffer *buffer_fitted(const char *what, const buffer *current, buffer *next);
buffer *routine_fit_variable(routine *r, const char *name, const buffer *current, buffer *next);
/* `next` has that shape. */
void routine_assign(routine *r, buffer *current, buffer *next);

/* ---- Sizes ---- */

static inline expr size_of(const routine *r, int64_t value) {
    return index_constant(r->pool, value);
}
/* A new symbol; `name` may be NULL. */
expr routine_symbol(routine *r, const char *name, int64_t low, int64_t high, bool varies);
/* Counts one more node that draws random numbers. */
draw_symbols routine_draw(routine *r);
/* The size of this name, which the inputs or the caller give at the start of a run. */
expr named_size(routine *r, const char *name);
bool size_has_name(const routine *r, expr size);
/* What a port declares, with the sizes of its names and a new symbol for each of the others. */
dims declared_shape(routine *r, const frit_port *declared);
/* Fails now if `ok` is known to be false, and otherwise the run fails if it is. */
void require(routine *r, expr ok, const char *message, details found);

expr element_count(const routine *r, dims shape);
/* The position of `index` in a dense tensor, and back. */
expr flatten_index(const routine *r, dims shape, dims index);
dims unflatten_index(const routine *r, dims shape, expr position);
/* "batch,4" and "f32[batch,4]" */
const char *dims_text(arena *memory, dims all);
const char *buffer_text(const buffer *tensor);

/* ---- Buffers ---- */

buffer *buffer_new(routine *r, frit_dtype dtype, dims shape);
/* `form` gives dtype and shape. The routine shares the blob. */
buffer *constant_buffer(routine *r, const frit_tensor *form, blob *data);
/* A small tensor of the given values, last axis fastest; each is cast to `dtype`. */
buffer *buffer_of(routine *r, frit_dtype dtype, dims shape, const expr values[]);

/* The index must be in range: `checked` and `guarded` see to that where it may not be. */
expr load(const buffer *source, dims index);
/* `value` where `condition` holds. Elsewhere it is 0, and its loads may be out of range. */
expr zero_unless(expr condition, expr value);
/* The same, but a load stays one. */
expr zero_outside(expr condition, expr value);

/* The elements of a small integer or bool tensor, as sizes. Those that are not known now are
 * measured during the run and may have any sign. Do not call it while a stage is open. */
expr_list buffer_sizes(buffer *source);
/* The same, for values that decide structure, such as axes: all are constants. If they come from
 * inputs, this leaves, and the session compiles again for the values of each run. */
expr_list buffer_constants(buffer *source);

/* ---- Stages ---- */

/* Opens a stage with an axis for each size of `shape`; `s->index` is the point. */
stage *stage_begin(routine *r, dims shape);
/* Adds a reduction loop inside those already there, and gives its index. */
expr stage_reduce(stage *s, expr extent);
expr stage_reduce_range(stage *s, expr begin, expr end);

/* An open stage that computes a part of another, whose loops `own` turns into its own. The other
 * finds the result at `index`. */
typedef struct projection {
    stage *s;
    rewriter own;
    dims index;
} projection;

/* It has an axis for each of the loops that `part` depends on. */
projection stage_project(routine *r, loop_list loops, expr part);
/* Adds a reduction loop that stands for `range`. */
void projection_reduce(projection *over, loop range);

/* Adds accumulators; the caller sets each one's `step` and perhaps `merge`. The pointer to the
 * first is good until more are added. */
accumulator *stage_accumulators(stage *s, int count, const expr inits[]);
/* Accumulates `term` with OP_ADD, OP_MUL, OP_MIN, OP_MAX, OP_AND or OP_OR; gives the total. */
expr stage_fold(stage *s, primitive op, expr term);
static inline expr stage_sum(stage *s, expr part) { return stage_fold(s, OP_ADD, part); }
/* The sum of `a * b`, which floats round once a step. Contractions are found by this. */
expr stage_dot(stage *s, expr a, expr b);

/* A buffer of the stage's shape that gets `value`, which has the type dtype_computed(dtype). */
buffer *stage_result(stage *s, frit_dtype dtype, expr value);
/* A buffer that gets `value` at `index` on each step; the steps must fill it. */
buffer *stage_step_result(stage *s, frit_dtype dtype, dims shape, dims index, expr value);
/* A copy of `base` for stage_scatter to update. Loads of it in this stage see earlier steps. */
buffer *stage_scatter_target(stage *s, buffer *base);
/* Each step stores `value` at `index`. Different points of the stage must not meet. */
void stage_scatter(stage *s, buffer *target, dims index, expr value);

void stage_close(stage *s);
/* Instead of stage_close, for a pass: it becomes the next of `stages`, and works for `user`. */
void stage_insert(stage *s, const stage *user, stage_list *stages);
/* Inserts a map over `loops` that stores `value`, and gives the load that stands for that. */
expr store_over(const stage *user, loop_list loops, expr value, stage_list *stages);
/* Leaves the outermost reduction one part of `length` steps, and gives the loop over the parts. If
 * it is `padded`, the last part is as long as the others, and loads zeros past the end. */
loop stage_cut_steps(stage *s, int64_t length, bool padded);
/* `parts` is a clone of `s` with `over` among its axes. It comes to store its totals, and `s` to
 * merge those. */
void stage_merge_parts(stage *s, stage *parts, loop over);
/* A stage that makes the call, whose outputs are new buffers. It sets the call's reads. */
void stage_call(routine *r, kernel_call call);
/* The same stage, left open. */
stage *stage_begin_call(routine *r, kernel_call call);
/* stage_result, then stage_close. */
buffer *stage_end(stage *s, frit_dtype dtype, expr value);
buffer *buffer_copy(buffer *source);
