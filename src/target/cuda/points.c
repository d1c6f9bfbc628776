/* A stage's expressions at one point of one thread. A load of what the same thread has stored at
 * the same place becomes that value, which is how a row stays in registers. */
#include "expr/polynomial.h"
#include "kernel/schedule.h"
#include "loop/build.h"
#include "target/cuda/lowering.h"

expr member_of(const gpu_lowering *self, const spread *over) {
    expr thread = self->thread;
    return mod(floor_div(thread, integer(thread, over->stride)), integer(thread, over->threads));
}

point point_with(arena *memory, point start, expr axis, expr value) {
    DETACH(memory, start.from);
    DETACH(memory, start.to);
    PUSH(memory, start.from, axis);
    PUSH(memory, start.to, value);
    return start;
}

point point_in(const routine *r, point start, loop_list loops, expr first, int lane, int vector) {
    expr count = loops_count(r, loops);
    rewriter digits = {0};
    replace_loops(r, &digits, loops, plus(first, lane));
    EACH (range, loops)
        start = point_with(r->memory, start, range->axis, rewrite(&digits, range->axis));
    start.valid =
        both(start.valid, less(plus(first, is_multiple(count, vector) ? 0 : lane), count));
    return start;
}

/* 4 i + 1 < 32 is i < 8, and so the same for each lane of a vector. */
static expr in_lowest_terms(expr comparison) {
    expr gap = plus(sub(comparison->args[0], comparison->args[1]), -(comparison->op == OP_LE));
    int count = term_count(gap);
    term terms[count];
    terms_of(gap, terms);
    int64_t unit = 0;
    for (int i = 0; i < count; i++)
        if (terms[i].product) unit = unit_of(unit, terms[i].coefficient).size;
    if (unit <= 1 || has_op(gap, OP_LOAD)) return comparison;
    return less(floor_div(gap, integer(gap, unit)), integer(gap, 0));
}

/* Neighbouring threads are neighbours in a local buffer too. */
static expr place_of(const instance *at, const buffer *flat, expr offset) {
    const gpu_schedule *whole = at->lowering->whole;
    if (flat->local) {
        bool in_scratch = at->lowering->uses[flat->id].home == IN_SCRATCH;
        expr row = in_scratch ? at->where.row : at->where.row_in_block;
        expr rows = in_scratch ? loops_count(whole->owner, whole->rows.loops)
                               : integer(row, (int64_t)whole->rows.threads * whole->rows.vector);
        offset = whole->rows.stride == 1 ? add(mul(offset, rows), row)
                                         : add(mul(row, flat->shape.at[0]), offset);
    }
    return flat_element(flat, offset);
}

static bool implies(expr known, expr wanted) {
    if (is_true(wanted) || is_false(known) || known == wanted) return true;
    if (wanted->op == OP_AND)
        return implies(known, wanted->args[0]) && implies(known, wanted->args[1]);
    return known->op == OP_AND &&
           (implies(known->args[0], wanted) || implies(known->args[1], wanted));
}

static expr settle_node(rewriter *self, expr e) {
    const instance *at = self->context;
    if ((e->op == OP_LT || e->op == OP_LE) && e->args[0]->type == DTYPE_INDEX)
        return in_lowest_terms(e);
    if (e->op == OP_CHECK) return guard_node(e, at->where.valid);
    if (e->op != OP_LOAD) return e;
    memory_use *use = &at->lowering->uses[loaded_buffer(e)->id];
    expr place = place_of(at, loaded_buffer(e), e->args[1]),
         guard = both(e->args[0], at->where.valid);
    const held_value *held = map_get(&use->held, place);
    if (held && implies(guard, held->valid))
        return choose(e->args[0], held->value, number(held->value, 0));
    use->loaded = use->read = true;
    return guard_node(place, guard);
}

instance *gpu_instance_at(gpu_lowering *self, point where) {
    instance *at = NEW(self->out.r->memory, instance);
    *at =
        (instance){self, where,
                   .settle = {settle_node, at,
                              OP_BIT(OP_LT) | OP_BIT(OP_LE) | OP_BIT(OP_LOAD) | OP_BIT(OP_CHECK)}};
    for (int i = 0; i < where.from.count; i++)
        rewriter_replace(&at->place, where.from.at[i], where.to.at[i]);
    return at;
}

expr gpu_value_at(instance *at, expr e) { return rewrite(&at->settle, rewrite(&at->place, e)); }

void add_store(instance *at, const result *out, expr value, expr only_if, store_list *stores) {
    printer *code = &at->lowering->out;
    memory_use *use = &at->lowering->uses[out->target->id];
    expr place = place_of(at, out->target, gpu_value_at(at, out->index.at[0]));
    /* What a loop computes is gone after it. */
    if (!code->depth)
        PUSH(code->r->memory, use->about_to_be, (held_value){place, value, at->where.valid});
    if (out->target->local && use->home == IN_REGISTERS) return;
    expr guard = both(at->where.valid, only_if);
    if (is_false(guard)) return;
    use->written = true;
    PUSH(code->r->memory, *stores, (store){guard_node(place, guard), value});
}
