/* A stage's expressions at one point of its loops, and the writes that they feed. */
#include "base/slab.h"
#include "kernel/lowering.h"

/* A tail has at least one lane in use, so what is the same in all lanes needs no mask. */
static expr mask_vectors(rewriter *self, expr e) {
    return e->lanes > 1 ? guard_node(e, self->context) : e;
}

instance instance_at(const point *where) {
    instance made = {.mask = {mask_vectors, (void *)where->mask,
                              where->mask ? OP_BIT(OP_LOAD) | OP_BIT(OP_CHECK) : 0}};
    for (int i = 0; i < where->from.count; i++)
        rewriter_replace(&made.place, where->from.at[i], where->to.at[i]);
    return made;
}

expr value_at(instance *at, expr e) { return rewrite(&at->mask, rewrite(&at->place, e)); }

statement *open_step(lowering *self) {
    PUSH(self->r->memory, *self->out, (statement){0});
    return &LAST(*self->out);
}

void prefetch(lowering *self, expr_list loads, point_list points) {
    statement *step = NULL;

    EACH (wanted, loads) {
        expr previous = NULL;
        EACH (where, points) {
            instance at = instance_at(where);
            expr offset = rewrite(&at.place, (*wanted)->args[1]);
            if (offset->lanes > 1)
                offset =
                    substitute(offset, lane_index(offset->pool, offset->lanes), integer(offset, 0));
            expr gap = previous ? sub(offset, previous) : NULL;
            bool same_line =
                gap && gap->low >= 0 && gap->high < SLAB_ALIGNMENT / dtype_size((*wanted)->type);
            if (same_line || offset->lanes > 1) continue;
            if (!step) step = open_step(self);
            PUSH(self->r->memory, step->writes,
                 (kernel_write){WRITE_PREFETCH,
                                flat_load(loaded_buffer(*wanted), (*wanted)->args[0], offset, 0)});
            previous = offset;
        }
    }
}

void assign(lowering *self, statement *step, expr variable_leaf, expr value) {
    PUSH(self->r->memory, step->writes, (kernel_write){WRITE_VARIABLE, variable_leaf, value});
}

void store_result(lowering *self, statement *step, instance *at, const result *out) {
    expr place = flat_element(out->target, out->index.at[0]);
    PUSH(self->r->memory, step->writes,
         (kernel_write){WRITE_MEMORY, value_at(at, place), value_at(at, out->value)});
}

void store_results(lowering *self, statement *step, instance *at, bool each_step) {
    EACH (out, self->plan->source->results)
        if (out->each_step == each_step) store_result(self, step, at, out);
}
