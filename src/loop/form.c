/* Reading and rewriting the loop form. */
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
            PUSH(r->memory, stages, *s);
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
    EACH (name, s->nodes) {
        bool known = false;
        EACH (earlier, other->nodes) known |= *earlier == *name;
        if (!known) PUSH(s->owner->memory, all, *name);
    }
    s->nodes = all;
}

bool stage_computes_any(const stage *s, const map *names) {
    EACH (name, s->nodes)
        if (map_get_name(names, *name)) return true;
    return false;
}

bool stage_reorders(const stage *s) {
    bool any = s->accumulators.count;
    EACH (total, s->accumulators) any &= total->merge != NULL;
    EACH (out, s->results) any &= !out->each_step;
    EACH (range, s->reduce) any &= is_size(range->begin) && is_size(range->end);
    return any;
}

loop *find_loop(loop_list loops, expr axis) {
    EACH (range, loops)
        if (range->axis == axis) return range;
    return NULL;
}

bool pair_loops(rewriter *names, loop_list from, loop_list to) {
    if (from.count != to.count) return false;
    for (int i = 0; i < from.count; i++) rewriter_replace(names, from.at[i].axis, to.at[i].axis);
    for (int i = 0; i < from.count; i++)
        if (rewrite(names, from.at[i].begin) != to.at[i].begin ||
            rewrite(names, from.at[i].end) != to.at[i].end)
            return false;
    return true;
}

dims loops_shape(loop_list loops) {
    dims shape = {0};
    EACH (range, loops) shape.at[shape.rank++] = range->end;
    return shape;
}

expr loops_extent(const routine *r, loop_list loops) {
    return element_count(r, loops_shape(loops));
}

dims loops_index(loop_list loops) {
    dims index = {0};
    EACH (range, loops) index.at[index.rank++] = range->axis;
    return index;
}

expr loops_position(const routine *r, loop_list loops) {
    return flatten_index(r, loops_shape(loops), loops_index(loops));
}

void replace_loops(const routine *r, rewriter *names, loop_list loops, expr position) {
    dims index = unflatten_index(r, loops_shape(loops), position);
    for (int i = 0; i < loops.count; i++) rewriter_replace(names, loops.at[i].axis, index.at[i]);
}

void stage_rename(stage *s, rewriter *names) {
    EACH (range, s->axes) range->axis = rewrite(names, range->axis);
    EACH (range, s->reduce) range->axis = rewrite(names, range->axis);
    stage_rewrite(s, names);
}

static expr resolve_load(rewriter *self, expr e) {
    (void)self;
    return e->op == OP_LOAD ? load_guarded(loaded_buffer(e), loaded_index(e), e->args[0]) : e;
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

expr loop_extent(const loop *range) {
    expr extent = sub(range->end, range->begin);
    return is_size(extent) ? extent : NULL;
}

dims loaded_index(expr load) {
    dims index = {load->count - 1};
    for (int d = 0; d < index.rank; d++) index.at[d] = load->args[1 + d];
    return index;
}

int last_position(dims index, expr axis) {
    int d = index.rank - 1;
    while (d >= 0 && !depends_on(index.at[d], axis)) d--;
    return d;
}

bool stage_slides(const stage *s, dims index) {
    EACH (tap, s->reduce)
        EACH (range, s->axes)
            if (last_position(index, tap->axis) >= 0 &&
                last_position(index, tap->axis) == last_position(index, range->axis))
                return true;
    return false;
}

/* Of the axes that share a position, the one that counts in ones is the innermost. */
static int nesting(dims index, expr axis) {
    int position = last_position(index, axis);
    expr stride = position < 0 ? NULL : stride_along(index.at[position], axis);
    return 2 * position + (stride && is_number(stride, 1));
}

void sort_loops(loop_list loops, dims index) {
    for (int i = 1; i < loops.count; i++)
        for (loop *at = &loops.at[i];
             at > loops.at && nesting(index, at[-1].axis) > nesting(index, at->axis); at--) {
            loop moved = at[0];
            at[0] = at[-1];
            at[-1] = moved;
        }
}

bool same_dims(const dims *a, const dims *b) {
    bool same = a->rank == b->rank;
    for (int d = 0; same && d < a->rank; d++) same = a->at[d] == b->at[d];
    return same;
}

buffer *buffer_storage(buffer *tensor) {
    while (tensor->shares) tensor = tensor->shares;
    return tensor;
}

expr buffer_offset(const buffer *tensor, dims index) {
    if (!tensor->strides) return flatten_index(tensor->owner, tensor->shape, index);
    expr offset = tensor->start ? tensor->start : size_of(tensor->owner, 0);
    for (int d = 0; d < index.rank; d++) offset = add(offset, mul(index.at[d], tensor->strides[d]));
    return offset;
}

expr stride_of_load(expr read, expr axis) {
    return stride_along(buffer_offset(loaded_buffer(read), loaded_index(read)), axis);
}

bool reads_neighbours(expr value, expr axis) {
    expr stride = value->op == OP_LOAD ? stride_of_load(value, axis) : NULL;
    return stride && is_number(stride, 1);
}

expr buffer_bytes(const buffer *tensor) {
    expr count = element_count(tensor->owner, tensor->shape);
    if (tensor->strides) {
        dims last = tensor->shape;
        for (int d = 0; d < last.rank; d++) last.at[d] = plus(last.at[d], -1);
        expr span = plus(buffer_offset(tensor, last), 1);
        if (span != count) count = choose(equal(count, integer(count, 0)), count, span);
    }
    return times(count, dtype_size(tensor->dtype));
}
