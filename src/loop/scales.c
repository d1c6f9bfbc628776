/* Folding what follows a product with weights, such as a bias and a batch norm, into a sum and a
 * multiply-add for each column. Scaling the weights would save little more, and could take them out
 * of range or copy those that are shared. */
#include "loop/build.h"
#include "loop/constants.h"
#include "loop/fusion.h"
#include "loop/uses.h"

enum { LONGEST_CHAIN = 12 };

/* (sum + offset) * scale + shift, where the last three are constants or NULL. `sum` is NULL if it
 * is not so. */
typedef struct affine {
    expr sum, scale, shift;
    int operations;
    expr offset;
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
    if (!form.sum || form.scale) return (affine){0};
    /* Scaled apart, a sum and its bias could overflow to opposite infinities. Sums of quantised
     * integers are too small for that. */
    bool apart = form.shift &&
                 !dtype_is_float(loaded_buffer(form.sum)->writer->accumulators.at[0].value->type);
    return (affine){form.sum, factor, apart ? mul(form.shift, factor) : NULL, form.operations + 1,
                    apart ? NULL : form.shift};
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
        return affine_of(self, value_behind(e), depth + 1);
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

/* `value`, from a stage that is added to `before` and will run once; NULL if it cannot. */
static expr precomputed(const stage *s, expr value, stage_list *before) {
    loop_list along = loops_in(value, s->axes);
    if (along.count > 1 || (along.count && !is_constant(along.at->end))) return NULL;
    return store_over(s, along, value, before);
}

/* Gives the stages that compute the constants. */
static stage_list fold(folder *self, stage *s) {
    stage_list before = {0};
    if (!stage_is_map(s) || s->results.count != 1) return before;
    expr *value = &s->results.at[0].value;
    if ((*value)->op == OP_LOAD || !dtype_is_float((*value)->type)) return before;
    self->origin = stage_clone(s);
    affine form = affine_of(self, *value, 0);
    if (!form.sum || !form.scale || !form.shift || form.operations < (form.offset ? 3 : 2))
        return before;
    expr shift = precomputed(s, form.shift, &before);
    expr offset = form.offset ? precomputed(s, form.offset, &before) : NULL;
    if (!shift || (form.offset && !offset)) return (stage_list){0};
    s->nodes = self->origin->nodes;
    *value = multiply_add(offset ? add(form.sum, offset) : form.sum, form.scale, shift);
    return before;
}

void fold_scales(routine *r) {
    folder self = {find_constant_buffers(r), count_uses(r)};
    segment_list segments = routine_segments(r);
    EACH (part, segments) {
        stage_list old = (*part)->stages, stages = {0};
        stage_list *constants = NEW_ARRAY(r->memory, stage_list, old.count);
        /* The end of a chain comes first, and sees all of it as it was. */
        for (int i = old.count - 1; i >= 0; i--) constants[i] = fold(&self, old.at[i]);
        for (int i = 0; i < old.count; i++) {
            EACH (once, constants[i]) PUSH(r->memory, stages, *once);
            PUSH(r->memory, stages, old.at[i]);
        }
        (*part)->stages = stages;
    }
    routine_prune(r);
}
