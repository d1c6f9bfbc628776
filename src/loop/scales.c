/* Folding what follows a product with weights, such as a bias and a batch norm, into one
 * multiply-add for each column. That costs what a bias alone does. Scaling the weights would save
 * nothing more, and could take them out of range or copy those that are shared. */
#include "loop/build.h"
#include "loop/constants.h"
#include "loop/fusion.h"

enum { LONGEST_CHAIN = 12 };

/* sum * scale + shift, where the last two are constants or NULL. `sum` is NULL if it is not so. */
typedef struct affine {
    expr sum, scale, shift;
    int operations;
} affine;

typedef struct folder {
    const bool *constant;
    const int *uses;
    stage *origin; /* gathers the nodes on the way */
} folder;

static bool is_fixed(const folder *self, expr value) {
    return reads_only_constants(value, self->constant);
}

static bool weighs(const folder *self, const stage *s) {
    expr step = s->accumulators.count == 1 ? s->accumulators.at[0].step : NULL;
    return step && step->op == OP_FMA &&
           (is_fixed(self, step->args[0]) || is_fixed(self, step->args[1]));
}

static affine shifted(affine form, expr amount) {
    form.shift = form.shift ? add(form.shift, amount) : amount;
    form.operations++;
    return form;
}

/* The product of two scales could leave the range where each step stays within it. */
static affine scaled(affine form, expr factor) {
    if (form.scale) return (affine){0};
    return (affine){form.sum, factor, form.shift ? mul(form.shift, factor) : NULL,
                    form.operations + 1};
}

static affine affine_of(const folder *self, expr e, int depth) {
    if (depth > LONGEST_CHAIN) return (affine){0};
    if (e->op == OP_LOAD) {
        const buffer *source = loaded_buffer(e);
        const stage *writer = source->writer;
        if (!writer || writer->home != self->origin->home || !is_true(e->args[0]))
            return (affine){0};
        if (!stage_is_map(writer)) return (affine){weighs(self, writer) ? e : NULL};
        if (source->kept || self->uses[source->id] != 1) return (affine){0};
        stage_adopt_nodes(self->origin, writer);
        return affine_of(self, result_at(stage_result_for(writer, source), loaded_index(e)),
                         depth + 1);
    }
    if (e->op != OP_ADD && e->op != OP_SUB && e->op != OP_MUL && e->op != OP_FMA)
        return (affine){0};
    bool swapped = e->op != OP_SUB && is_fixed(self, e->args[0]);
    expr other = e->args[!swapped];
    if (!is_fixed(self, other) || (e->op == OP_FMA && !is_fixed(self, e->args[2])))
        return (affine){0};
    affine form = affine_of(self, e->args[swapped], depth + 1);
    if (e->op == OP_ADD || e->op == OP_SUB)
        return shifted(form, e->op == OP_SUB ? negate(other) : other);
    form = scaled(form, other);
    if (e->op == OP_FMA) form = shifted(form, e->args[2]);
    form.operations -= e->op == OP_FMA;
    return form;
}

/* The one axis that `value` varies along, as a shape and an index; false if there are more. */
static bool varies_along_one(const stage *s, expr value, dims *shape, dims *index) {
    EACH (range, s->axes) {
        if (!depends_on(value, range->axis)) continue;
        if (shape->rank || !is_constant(range->end)) return false;
        *shape = (dims){1, {range->end}};
        *index = (dims){1, {range->axis}};
    }
    return true;
}

/* Gives the stage that computes the shift, or NULL. */
static stage *fold(folder *self, stage *s) {
    if (!stage_is_map(s) || s->results.count != 1) return NULL;
    expr *value = &s->results.at[0].value;
    if ((*value)->op == OP_LOAD || !dtype_is_float((*value)->type)) return NULL;
    self->origin = stage_clone(s);
    affine form = affine_of(self, *value, 0);
    dims shape = {0}, index = {0};
    if (!form.sum || !form.scale || !form.shift || form.operations < 2 ||
        !varies_along_one(s, form.shift, &shape, &index))
        return NULL;
    s->nodes = self->origin->nodes;
    stage *once = stage_begin(s->owner, shape);
    expr shift = result_at(&(result){.index = index, .value = form.shift}, once->index);
    *value =
        multiply_add(form.sum, form.scale, load(stage_result(once, shift->type, shift), index));
    once->home = s->home;
    once->nodes = s->nodes;
    return once;
}

void fold_scales(routine *r) {
    folder self = {find_constant_buffers(r), count_uses(r)};
    segment_list segments = routine_segments(r);
    EACH (part, segments) {
        stage_list old = (*part)->stages, stages = {0};
        stage **shifts = NEW_ARRAY(r->memory, stage *, old.count);
        /* The end of a chain comes first, and sees all of it as it was. */
        for (int i = old.count - 1; i >= 0; i--) shifts[i] = fold(&self, old.at[i]);
        for (int i = 0; i < old.count; i++) {
            if (shifts[i]) PUSH(r->memory, stages, shifts[i]);
            PUSH(r->memory, stages, old.at[i]);
        }
        (*part)->stages = stages;
    }
    routine_prune(r);
}
