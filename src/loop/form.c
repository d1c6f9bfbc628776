/* Reading and rewriting routines and their stages. */
#include "expr/polynomial.h"
#include "loop/build.h"

void block_segments(const block *outer, arena *memory, segment_list *out) {
    EACH (part, outer->segments) {
        PUSH(memory, *out, *part);
        if ((*part)->then.body) block_segments((*part)->then.body, memory, out);
    }
}

segment_list routine_segments(const routine *r) {
    segment_list all = {0};
    PUSH(r->memory, all, r->init);
    block_segments(r->root, r->memory, &all);
    return all;
}

stage_list routine_stages(const routine *r) {
    stage_list all = {0};
    segment_list segments = routine_segments(r);
    EACH (part, segments)
        EACH (s, (*part)->stages) PUSH(r->memory, all, *s);
    return all;
}

group_list routine_groups(const routine *r) {
    group_list all = {0};
    segment_list segments = routine_segments(r);
    EACH (part, segments)
        EACH (kernel, (*part)->groups) PUSH(r->memory, all, *kernel);
    return all;
}

void routine_expand(routine *r, void (*visit)(stage *s, stage_list *before, const void *context),
                    const void *context) {
    segment_list segments = routine_segments(r);
    EACH (part, segments) {
        stage_list stages = {0};
        EACH (s, (*part)->stages) {
            visit(*s, &stages, context);
            if ((*s)->results.count) PUSH(r->memory, stages, *s);
        }
        (*part)->stages = stages;
    }
}

static expr_slots slots_after(stage *s, expr_slots slots) {
    arena *memory = s->owner->memory;
    EACH (range, s->reduce) {
        PUSH(memory, slots, &range->begin);
        PUSH(memory, slots, &range->end);
    }
    EACH (total, s->accumulators) {
        PUSH(memory, slots, &total->init);
        PUSH(memory, slots, &total->step);
        if (total->merge) PUSH(memory, slots, &total->merge);
    }
    EACH (out, s->results) {
        for (int d = 0; d < out->index.rank; d++) PUSH(memory, slots, &out->index.at[d]);
        PUSH(memory, slots, &out->value);
    }
    return slots;
}

expr_slots stage_slots(stage *s) { return slots_after(s, (expr_slots){0}); }

/* Passes look at each stage many times, and that should leave nothing behind. */
#define BRIEF_SLOTS ((expr_slots){.at = (expr *[32]){0}, .capacity = 32})

void stage_rewrite(stage *s, rewriter *change) {
    expr_slots slots = slots_after(s, BRIEF_SLOTS);
    EACH (slot, slots) **slot = rewrite(change, **slot);
}

expr_list stage_nodes(stage *s, uint64_t ops) {
    expr_search walk = search_begin(s->owner->pool, ops);
    expr_slots slots = slots_after(s, BRIEF_SLOTS);
    EACH (slot, slots) search_add(&walk, **slot);
    if (s->call)
        EACH (read, s->call->reads) search_add(&walk, *read);
    return walk.nodes;
}

stage *stage_clone(const stage *s) {
    arena *memory = s->owner->memory;
    stage *copy = arena_copy(memory, s, 1, sizeof *s);
    DETACH(memory, copy->axes);
    DETACH(memory, copy->reduce);
    DETACH(memory, copy->accumulators);
    DETACH(memory, copy->results);
    copy->nodes.capacity = copy->nodes.count;
    return copy;
}

void stage_adopt_nodes(stage *s, const stage *other) {
    string_list all = other->nodes;
    all.capacity = all.count;
    EACH (name, s->nodes)
        if (!CONTAINS(other->nodes, *name)) PUSH(s->owner->memory, all, *name);
    s->nodes = all;
}

bool stage_computes_any(const stage *s, const map *names) {
    EACH (name, s->nodes)
        if (map_get_name(names, *name)) return true;
    return false;
}

bool stage_stores_steps(const stage *s) {
    EACH (out, s->results)
        if (out->each_step) return true;
    return false;
}

bool stage_merges(const stage *s) {
    EACH (total, s->accumulators)
        if (!total->merge) return false;
    return true;
}

bool stage_is_in_order(const stage *s) {
    EACH (out, s->results) {
        if (!out->each_step) continue;
        if (has_op(out->value, OP_VARIABLE)) return true;
        for (int d = 0; d < out->index.rank; d++)
            if (has_op(out->index.at[d], OP_VARIABLE)) return true;
    }
    return s->scatters || !stage_merges(s);
}

bool stage_reorders(const stage *s) {
    EACH (range, s->reduce)
        if (!is_size(range->begin) || !is_size(range->end)) return false;
    return s->accumulators.count && stage_merges(s) && !stage_stores_steps(s);
}

loop_list stage_loops(const stage *s) { return joined_loops(s->owner->memory, s->axes, s->reduce); }

void stage_rename(stage *s, rewriter *names) {
    EACH (range, s->axes) range->axis = rewrite(names, range->axis);
    EACH (range, s->reduce) range->axis = rewrite(names, range->axis);
    stage_rewrite(s, names);
}

static expr resolve_load(rewriter *self, expr e) {
    (void)self;
    return e->op == OP_LOAD ? same_place_in(loaded_buffer(e), e) : e;
}

int invert_index(const stage *s, expr index, expr element, expr extent, rewriter *digits) {
    expr unit = integer(index, 1);
    int count = 0;
    for (; !is_number(index, 0); count++) {
        const loop *digit = NULL;
        EACH (range, s->axes)
            if (stride_along(index, range->axis) == unit) digit = range;
        if (!digit) return -1;
        rewriter_replace(digits, digit->axis, mod(floor_div(element, unit), digit->end));
        index = sub(index, mul(digit->axis, unit));
        unit = mul(unit, digit->end);
    }
    return is_true(less_equal(extent, unit)) ? count : -1;
}

expr result_at(const result *out, dims index) {
    rewriter at = {resolve_load, .ops = OP_BIT(OP_LOAD), .done = BRIEF_MAP};
    for (int d = 0; d < index.rank; d++) {
        expr own = out->index.at[d];
        if (own->op == OP_AXIS)
            rewriter_replace(&at, own, index.at[d]);
        else if (!is_constant(own))
            invert_index(out->target->writer, own, index.at[d], out->target->shape.at[d], &at);
    }
    return rewrite(&at, out->value);
}

result *stage_result_for(const stage *s, const buffer *target) {
    EACH (out, s->results)
        if (out->target == target) return out;
    return NULL;
}

bool stage_slides(const stage *s, dims index) {
    EACH (tap, s->reduce)
        EACH (range, s->axes)
            if (last_position(index, tap->axis) >= 0 &&
                last_position(index, tap->axis) == last_position(index, range->axis))
                return true;
    return false;
}

stage *map_behind(expr e) {
    stage *writer = e->op == OP_LOAD ? loaded_buffer(e)->writer : NULL;
    return writer && stage_is_map(writer) ? writer : NULL;
}

expr value_behind(expr read) {
    const buffer *source = loaded_buffer(read);
    return result_at(stage_result_for(source->writer, source), loaded_index(read));
}
