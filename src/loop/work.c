/* Counting a group's operations and bytes, as sizes. */
#include "loop/work.h"

#include "loop/build.h"
#include "loop/estimate.h"

typedef struct access {
    const buffer *tensor;
    expr elements; /* as often as the loops come to them */
} access;

typedef LIST(access *) access_list;

typedef struct counter {
    group_work found;
    access_list accesses;
    map reads, writes; /* by buffer */
} counter;

/* A function counts as the instructions of its polynomial. Conversions and choices are free. */
static int operations_in(expr e) {
    if (e->type == DTYPE_INDEX || !e->count || e->args[0]->type == DTYPE_INDEX) return 0;
    if (e->op == OP_FMA) return 2;
    if (e->op >= OP_EXP && e->op <= OP_COS) return primitives[e->op].cost;
    return (e->op >= OP_ADD && e->op <= OP_LE && e->op != OP_DOT) ||
           (e->op >= OP_FLOOR && e->op <= OP_SQRT) || e->op == OP_CALL;
}

static void count_access(counter *self, map *known, const buffer *tensor, expr turns) {
    arena *memory = tensor->owner->memory;
    if (tensor->local) return;
    access *seen = map_get(known, tensor);
    if (seen) {
        seen->elements = add(seen->elements, turns);
        return;
    }
    PUSH(memory, self->accesses, arena_copy(memory, &(access){tensor, turns}, 1, sizeof(access)));
    map_put(memory, known, tensor, LAST(self->accesses));
}

/* What is evaluated `turns` times: at each step of the stage, or else at each of its points. */
static void count_phase(counter *self, const stage *s, bool each_step, expr turns) {
    expr_walk walk = {ALL_OPS, .seen = BRIEF_MAP};
    EACH (total, s->accumulators) walk_add(&walk, each_step ? total->step : total->init);
    EACH (out, s->results) {
        if (out->each_step != each_step) continue;
        walk_add(&walk, out->value);
        count_access(self, &self->writes, out->target, turns);
    }
    int64_t operations = 0;
    EACH (node, walk.nodes) {
        expr e = *node;
        if (e->op == OP_LOAD) count_access(self, &self->reads, loaded_buffer(e), turns);
        operations += e->op == OP_DOT ? 8 / dtype_size((frit_dtype)e->value.i) : operations_in(e);
        if (e->op == OP_DOT) self->found.arithmetic = e->value.i == FRIT_BF16 ? "bf16" : "int8";
        if (e->op == OP_FMA && e->type == FRIT_F64) self->found.arithmetic = "f64";
    }
    self->found.operations = add(self->found.operations, times(turns, operations));
}

static void count_call(counter *self, const kernel_call *call) {
    if (call->operations) self->found.operations = call->operations;
    EACH (tensor, call->inputs)
        if (*tensor) count_access(self, &self->reads, *tensor, buffer_bytes(*tensor));
    EACH (tensor, call->outputs) count_access(self, &self->writes, *tensor, buffer_bytes(*tensor));
}

group_work work_of(const group *kernel) {
    routine *r = kernel->stages.at[0]->owner;
    expr none = size_of(r, 0);
    counter self = {{none, none, none, "f32"}, .reads = BRIEF_MAP, BRIEF_MAP};
    EACH (s, kernel->stages) {
        if ((*s)->call) {
            count_call(&self, (*s)->call);
            continue;
        }
        count_phase(&self, *s, true, stage_steps(*s, (loop_list){0}));
        count_phase(&self, *s, false, loops_extent(r, (*s)->axes));
    }
    group_work all = self.found;
    EACH (item, self.accesses) {
        const buffer *tensor = (*item)->tensor;
        /* A gather reads less than its table, and a product reads its operands many times. */
        expr bytes =
            minimum(buffer_bytes(tensor), times((*item)->elements, dtype_size(tensor->dtype)));
        all.bytes = add(all.bytes, bytes);
        if (tensor->role == BUFFER_CONSTANT) all.weight_bytes = add(all.weight_bytes, bytes);
    }
    if (!kernel->special) return all;
    group_work special = work_of(kernel->special);
    expr applies = kernel->special->when;
    return (group_work){choose(applies, special.operations, all.operations),
                        choose(applies, special.bytes, all.bytes),
                        choose(applies, special.weight_bytes, all.weight_bytes), all.arithmetic};
}
