/* From tensors to flat memory. */
#include "kernel/schedule.h"
#include "loop/build.h"

enum { FEWEST_COLUMNS = 8 };

expr flat_load(const buffer *flat, expr guard, expr offset, int lanes_in_a_row) {
    return expr_make(offset->pool, (struct expr_node){OP_LOAD,
                                                      flat->dtype,
                                                      lanes_in_a_row,
                                                      2,
                                                      {.i = lanes_in_a_row},
                                                      flat,
                                                      (expr[]){guard, offset}});
}

expr flat_element(const buffer *flat, expr offset) {
    return flat_load(flat, bool_constant(offset->pool, true), offset, 0);
}

expr element_beside(expr access, int64_t distance) {
    return flat_element(loaded_buffer(access), plus(access->args[1], distance));
}

buffer *local_argument(routine *r, argument_list *arguments, frit_dtype dtype, expr count) {
    buffer *flat = NEW(r->memory, buffer);
    *flat = (buffer){r, arguments->count, .dtype = dtype, .shape = {1, {count}}, .local = true};
    PUSH(r->memory, *arguments, (argument){flat});
    return flat;
}

expr_list stage_accesses(stage *s) {
    expr_list accesses = stage_loads(s);
    EACH (out, s->results)
        PUSH(s->owner->memory, accesses, flat_element(out->target, out->index.at[0]));
    return accesses;
}

typedef struct flattener {
    schedule *whole;
    const group *source;
    rewriter *assumptions;
    map flats; /* by storage */
} flattener;

/* `index` with the axes of a local buffer that are shared left out, or set to `with`. */
static dims without_shared(const flattener *self, const buffer *tensor, dims index, int with) {
    const dims *written = &stage_result_for(tensor->writer, tensor)->index;
    for (int d = 0; d < index.rank; d++)
        if (find_loop(self->source->shared, written->at[d]))
            index.at[d] = size_of(tensor->owner, with);
    return index;
}

static buffer *flat_buffer(flattener *self, buffer *tensor) {
    routine *r = tensor->owner;
    buffer *storage = buffer_storage(tensor), *flat = map_get(&self->flats, storage);
    if (flat) return flat;
    dims shape = tensor->local ? without_shared(self, tensor, tensor->shape, 1) : storage->shape;
    flat = NEW(r->memory, buffer);
    *flat = (buffer){r,
                     self->whole->arguments.count,
                     storage->role,
                     dtype_stored(tensor->dtype),
                     {1, {rewrite(self->assumptions, element_count(r, shape))}},
                     .local = tensor->local};
    map_put(r->memory, &self->flats, storage, flat);
    PUSH(r->memory, self->whole->arguments, (argument){flat, tensor->local ? NULL : storage});
    return flat;
}

static expr flat_offset(const flattener *self, const buffer *tensor, dims index) {
    if (!tensor->local) return buffer_offset(tensor, index);
    return flatten_index(tensor->owner, without_shared(self, tensor, tensor->shape, 1),
                         without_shared(self, tensor, index, 0));
}

static expr flatten_load(rewriter *change, expr e) {
    if (e->op != OP_LOAD) return e;
    buffer *tensor = loaded_buffer(e);
    expr bits = flat_load(flat_buffer(change->context, tensor), e->args[0],
                          flat_offset(change->context, tensor, loaded_index(e)), 0);
    expr value = from_stored(bits, tensor->dtype);
    /* A load whose guard fails is 0, which e8m0 has no bits for. */
    return tensor->dtype == FRIT_F8E8M0 ? choose(e->args[0], value, number(value, 0)) : value;
}

static stage *flatten_stage(flattener *self, const stage *source) {
    stage *s = stage_clone(source);
    stage_rewrite(s, &(rewriter){flatten_load, self, OP_BIT(OP_LOAD)});
    EACH (out, s->results) {
        buffer *tensor = out->target;
        out->target = flat_buffer(self, tensor);
        out->index = (dims){1, {flat_offset(self, tensor, out->index)}};
        out->value = to_stored(out->value, tensor->dtype);
    }
    stage_rewrite(s, self->assumptions);
    EACH (range, s->axes) range->end = rewrite(self->assumptions, range->end);
    return s;
}

/* Two loops, and the one that would stand for both. */
typedef struct fusion_of_loops {
    loop outer, inner, both;
    rewriter into, back;
    rewriter dividing; /* as `into`, for any use of the two */
} fusion_of_loops;

static bool begin_fusion(fusion_of_loops *f, loop outer, loop inner) {
    if (!is_plain_loop(&outer) || !is_plain_loop(&inner) || outer.end->low < 0 ||
        inner.end->low < 0)
        return false;
    *f = (fusion_of_loops){outer, inner, loop_over(mul(outer.end, inner.end))};
    rewriter_replace(&f->into, outer.axis, outer.begin);
    rewriter_replace(&f->into, inner.axis, f->both.axis);
    rewriter_replace(&f->dividing, outer.axis, floor_div(f->both.axis, inner.end));
    rewriter_replace(&f->dividing, inner.axis, mod(f->both.axis, inner.end));
    rewriter_replace(&f->back, f->both.axis, add(mul(outer.axis, inner.end), inner.axis));
    return true;
}

/* The step of a contraction of which both loops are rows, or NULL. It finds each row once for a
 * whole sum, and so can afford to divide. */
static expr *step_over_rows(const stage *s, const fusion_of_loops *f) {
    contraction product;
    bool rows = as_contraction(s, &product) && product.columns->end->high >= FEWEST_COLUMNS &&
                find_loop(s->axes, f->inner.axis) && !depends_on(product.right, f->outer.axis) &&
                !depends_on(product.right, f->inner.axis);
    return rows ? &s->accumulators.at[0].step : NULL;
}

/* Whether the stage sees the two axes only as outer * extent + inner. */
static bool allows_fusion(stage *s, fusion_of_loops *f) {
    expr_slots slots = stage_slots(s);
    EACH (slot, slots)
        if (rewrite(&f->back, rewrite(&f->into, **slot)) != **slot && *slot != step_over_rows(s, f))
            return false;
    return true;
}

static void put_merged_loop(loop_list *loops, const fusion_of_loops *f) {
    int kept = 0;
    EACH (range, *loops)
        if (range->axis != f->outer.axis)
            loops->at[kept++] = range->axis == f->inner.axis ? f->both : *range;
    loops->count = kept;
}

/* Merges neighbours in `loops`, which all of `stages` have, unless they are among `apart`. */
static void merge_loops(loop_list *loops, stage_list stages, loop_list apart) {
    for (int i = loops->count - 2; i >= 0; i--) {
        fusion_of_loops f;
        bool allowed = !find_loop(apart, loops->at[i].axis) &&
                       !find_loop(apart, loops->at[i + 1].axis) &&
                       begin_fusion(&f, loops->at[i], loops->at[i + 1]);
        EACH (s, stages) allowed = allowed && allows_fusion(*s, &f);
        if (!allowed) continue;
        EACH (s, stages) {
            expr *step = step_over_rows(*s, &f);
            if (step && rewrite(&f.back, rewrite(&f.into, *step)) != *step)
                *step = rewrite(&f.dividing, *step);
            put_merged_loop(&(*s)->axes, &f);
            put_merged_loop(&(*s)->reduce, &f);
            stage_rewrite(*s, &f.into);
        }
        put_merged_loop(loops, &f);
    }
}

schedule flatten_group(const group *source, const machine *target, rewriter *assumptions) {
    routine *r = source->stages.at[0]->owner;
    schedule whole = {r, target, .scratch_bytes = size_of(r, 0)};
    flattener self = {&whole, source, assumptions};
    stage_list stages = {0};
    EACH (s, source->stages) PUSH(r->memory, stages, flatten_stage(&self, *s));
    loop_list shared = {0};
    EACH (range, source->shared)
        PUSH(r->memory, shared,
             (loop){range->axis, range->begin, rewrite(assumptions, range->end)});
    merge_loops(&shared, stages, (loop_list){0});
    EACH (s, stages) {
        merge_loops(&(*s)->axes, (stage_list){s, 1}, shared);
        merge_loops(&(*s)->reduce, (stage_list){s, 1}, shared);
        PUSH(r->memory, whole.stages, (stage_schedule){*s});
    }
    EACH (range, shared)
        PUSH(r->memory, whole.tiled,
             (tiled_axis){*range, axis_new(range->end),
                          symbol_new(r->pool, "tile", -1, 1, INT32_MAX)});
    return whole;
}
