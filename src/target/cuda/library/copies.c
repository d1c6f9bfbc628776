/* Storing an operand that a library cannot read where it lies. Fusion then puts its producers into
 * the copy, and moves a copy of constants to the init step. */
#include "target/cuda/library/matcher.h"

/* The value of the copy at each point of its open stage. */
static expr copied_value(const stage *copy, expr value, const tensor_loops *loops,
                         tensor_layout layout) {
    routine *r = copy->owner;
    rewriter own = {0};
    const expr *index = copy->index.at;
    for (int i = 0; i < loops->rank - !!layout.pitch; i++)
        EACH (range, loops->axes[layout.order[i]]) rewriter_replace(&own, range->axis, *index++);
    if (!layout.pitch) return rewrite(&own, value);
    loop_list fastest = loops->axes[layout.order[loops->rank - 1]];
    replace_loops(r, &own, fastest, *index);
    value = rewrite(&own, value);
    expr inside = less(*index, loops_extent(r, fastest));
    return zero_outside(inside, value);
}

static bool stores_the_same(const stage *earlier, const result *wanted) {
    const result *out = &earlier->results.at[0];
    return out->target->dtype == wanted->target->dtype &&
           same_dims(&out->target->shape, &wanted->target->shape) &&
           result_at(out, wanted->index) == wanted->value;
}

strided_view stored_view(matcher *m, expr value, frit_dtype dtype, const tensor_loops *loops,
                         tensor_layout layout) {
    routine *r = m->r;
    expr element;
    strided_view view = view_new(r, dtype, loops, layout, &element);
    stage *copy = stage_begin(r, view.tensor->shape);
    result out = {view.tensor, copy->index, copied_value(copy, value, loops, layout)};
    expr_list loads = loads_of(out.value);
    stage_list *similar = stages_for(
        r->memory, &m->copies, loads.count ? (const void *)loaded_buffer(loads.at[0]) : (void *)r);
    EACH (earlier, *similar) {
        if ((*earlier)->home != m->at->home || !stores_the_same(*earlier, &out)) continue;
        view.tensor = (*earlier)->results.at[0].target;
        return view;
    }
    view.tensor->writer = copy;
    PUSH(r->memory, copy->results, out);
    PUSH(r->memory, *similar, copy);
    matcher_add(m, copy);
    return view;
}

static bool copies_to_output(const stage *s, const buffer *source) {
    const result *out = &s->results.at[0];
    if (!stage_is_map(s) || s->results.count != 1 || out->target->role != BUFFER_OUTPUT ||
        out->target->strides || out->target->dtype != source->dtype || out->value->op != OP_LOAD)
        return false;
    dims index = loaded_index(out->value);
    return loaded_buffer(out->value) == source && is_true(out->value->args[0]) &&
           is_point_of(s, index) &&
           element_count(s->owner, source->shape) == loops_extent(s->owner, s->axes);
}

expr from_output(matcher *m, expr value) {
    if (!map_behind(value) || !is_plain_load(value) || has_op(value, OP_CHECK) ||
        loaded_buffer(value)->kept)
        return value;
    const buffer *source = loaded_buffer(value);
    stage_list readers = readers_of(&m->readers, source);
    EACH (s, readers) {
        if ((*s)->home != m->at->home || !copies_to_output(*s, source)) continue;
        const result *out = &(*s)->results.at[0];
        if (!map_get(&m->passed, *s)) matcher_add(m, *s);
        result inverse = {.index = loaded_index(out->value), load(out->target, out->index)};
        return result_at(&inverse, loaded_index(value));
    }
    return value;
}
