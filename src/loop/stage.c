/* Building stages. */
#include "loop/build.h"
#include "loop/known.h"

stage *stage_begin(routine *r, dims shape) {
    stage *s = NEW(r->memory, stage);
    *s = (stage){r, .shape = shape, .index = {shape.rank}};
    for (int d = 0; d < shape.rank; d++) {
        bool single = is_number(shape.at[d], 1);
        s->index.at[d] = single ? size_of(r, 0) : axis_new(shape.at[d]);
        if (!single) PUSH(r->memory, s->axes, (loop){s->index.at[d], size_of(r, 0), shape.at[d]});
    }
    if (r->node) PUSH(r->memory, s->nodes, r->node);
    return s;
}

expr stage_reduce_range(stage *s, expr begin, expr end) {
    expr axis = axis_new(end);
    PUSH(s->owner->memory, s->reduce, (loop){axis, begin, end});
    return is_number(sub(end, begin), 1) ? begin : axis;
}

expr stage_reduce(stage *s, expr extent) {
    return stage_reduce_range(s, size_of(s->owner, 0), extent);
}

static projection project_onto(routine *r, loop_list loops) {
    projection made = {stage_begin(r, loops_shape(loops)), .index = loops_index(loops)};
    for (int d = 0; d < loops.count; d++)
        rewriter_replace(&made.own, made.index.at[d], made.s->index.at[d]);
    return made;
}

projection stage_project(routine *r, loop_list loops, expr part) {
    return project_onto(r, loops_in(part, loops));
}

void projection_reduce(projection *over, loop range) {
    rewriter_replace(&over->own, range.axis, stage_reduce(over->s, range.end));
}

accumulator *stage_accumulators(stage *s, int count, const expr inits[]) {
    expr_pool *pool = s->owner->pool;
    for (int i = 0; i < count; i++)
        PUSH(s->owner->memory, s->accumulators,
             (accumulator){.value = variable_new(pool, inits[i]->type, 1),
                           .init = inits[i],
                           .other = variable_new(pool, inits[i]->type, 1)});
    return &s->accumulators.at[s->accumulators.count - count];
}

static expr identity_of(primitive op, expr like) {
    switch (op) {
    case OP_MUL: return number(like, 1);
    case OP_MIN: return constant(like->pool, like->type, scalar_highest(like->type));
    case OP_MAX: return constant(like->pool, like->type, scalar_lowest(like->type));
    case OP_AND: return invert(number(like, 0));
    default: return number(like, 0);
    }
}

expr stage_fold(stage *s, primitive op, expr term) {
    accumulator *total = stage_accumulators(s, 1, (expr[]){identity_of(op, term)});
    total->step = expr_apply(op, total->value, term, NULL);
    total->merge = expr_apply(op, total->value, total->other, NULL);
    return total->value;
}

expr stage_dot(stage *s, expr a, expr b) {
    expr total = stage_sum(s, a);
    LAST(s->accumulators).step = multiply_add(a, b, total);
    return total;
}

static buffer *add_result(stage *s, result out) {
    out.target->writer = s;
    if (out.value->type != dtype_computed(out.target->dtype))
        fail(s->owner->memory, FRIT_INTERNAL, "a value of %s is stored in %s",
             dtype_name(out.value->type), buffer_text(out.target));
    PUSH(s->owner->memory, s->results, out);
    return out.target;
}

buffer *stage_result(stage *s, frit_dtype dtype, expr value) {
    return add_result(s, (result){buffer_new(s->owner, dtype, s->shape), s->index, value});
}

buffer *stage_step_result(stage *s, frit_dtype dtype, dims shape, dims index, expr value) {
    return add_result(s, (result){buffer_new(s->owner, dtype, shape), index, value, true});
}

buffer *stage_scatter_target(stage *s, buffer *base) {
    buffer *copy = buffer_copy(base);
    copy->shares = buffer_new(s->owner, base->dtype, base->shape);
    s->scatters = true;
    return copy->shares;
}

void stage_scatter(stage *s, buffer *target, dims index, expr value) {
    add_result(s, (result){target, index, value, true});
}

void stage_close(stage *s) {
    routine *r = s->owner;
    /* Nothing uses the axis of a loop of one step. */
    int kept = 0;
    EACH (range, s->reduce)
        if (!is_number(sub(range->end, range->begin), 1)) s->reduce.at[kept++] = *range;
    s->reduce.count = kept;
    /* Accumulators and stores at each step are defined by a loop, if only of one step. */
    bool steps = s->accumulators.count || stage_stores_steps(s);
    if (steps && !s->reduce.count) stage_reduce(s, size_of(r, 1));
    s->home = LAST(r->current->segments);
    PUSH(r->memory, s->home->stages, s);
    stage_find_elements(s);
}

void stage_insert(stage *s, const stage *user, stage_list *stages) {
    s->home = user->home;
    s->nodes = user->nodes;
    PUSH(s->owner->memory, *stages, s);
}

expr store_over(const stage *user, loop_list loops, expr value, stage_list *stages) {
    projection copy = project_onto(user->owner, loops);
    buffer *stored = stage_result(copy.s, value->type, rewrite(&copy.own, value));
    stage_insert(copy.s, user, stages);
    return load(stored, copy.index);
}

loop stage_cut_steps(stage *s, int64_t length, bool padded) {
    loop whole = s->reduce.at[0];
    expr extent = loop_extent(&whole), full = integer(extent, length);
    loop parts = loop_over(ceil_div(maximum(extent, integer(extent, 0)), full));
    expr start = mul(parts.axis, full), rest = sub(extent, start);
    s->reduce.at[0] = loop_over(padded ? full : minimum(full, rest));
    expr step = s->reduce.at[0].axis;
    rewriter within = {0};
    rewriter_replace(&within, whole.axis, add(add(whole.begin, start), step));
    stage_rewrite(s, &within);
    if (padded)
        EACH (total, s->accumulators) total->step = guarded(total->step, less(step, rest));
    return parts;
}

void stage_merge_parts(stage *s, stage *parts, loop over) {
    routine *r = s->owner;
    dims shape = loops_shape(parts->axes), index = loops_index(parts->axes);
    parts->results.count = 0;
    rewriter totals = {0};
    EACH (total, s->accumulators) {
        frit_dtype type = total->value->type;
        buffer *partial = buffer_new(r, type == DTYPE_INDEX ? FRIT_I64 : type, shape);
        partial->writer = parts;
        PUSH(r->memory, parts->results,
             (result){partial, index, cast(total->value, partial->dtype)});
        rewriter_replace(&totals, total->other, cast(load(partial, index), type));
    }
    EACH (total, s->accumulators) total->step = rewrite(&totals, total->merge);
    s->reduce.count = 1;
    s->reduce.at[0] = over;
}

buffer *stage_end(stage *s, frit_dtype dtype, expr value) {
    buffer *out = stage_result(s, dtype, value);
    stage_close(s);
    return out;
}

buffer *buffer_copy(buffer *source) {
    stage *s = stage_begin(source->owner, source->shape);
    return stage_end(s, source->dtype, load(source, s->index));
}

static dims origin_of(const buffer *tensor) {
    dims index = {tensor->shape.rank};
    for (int d = 0; d < index.rank; d++) index.at[d] = size_of(tensor->owner, 0);
    return index;
}

stage *stage_begin_call(routine *r, kernel_call call) {
    stage *s = stage_begin(r, (dims){0});
    s->scatters = true;
    EACH (input, call.inputs) {
        if (!*input) continue;
        (*input)->kept = true;
        /* Or the load would fold to the element itself. */
        expr *known = (*input)->elements;
        (*input)->elements = NULL;
        PUSH(r->memory, call.reads, load(*input, origin_of(*input)));
        (*input)->elements = known;
    }
    /* A stage without results would be pruned. */
    buffer_list results = call.outputs.count
                              ? call.outputs
                              : (buffer_list){(buffer *[]){buffer_new(r, FRIT_U8, (dims){0})}, 1};
    EACH (output, results) {
        (*output)->kept = true;
        add_result(s, (result){*output, origin_of(*output),
                               constant(r->pool, (*output)->dtype, (scalar){0}), true});
    }
    s->call = arena_copy(r->memory, &call, 1, sizeof call);
    return s;
}

void stage_call(routine *r, kernel_call call) { stage_close(stage_begin_call(r, call)); }
