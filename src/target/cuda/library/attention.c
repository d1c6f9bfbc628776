/* Giving an attention the four axes and the layouts that cuDNN takes. */
#include "target/cuda/library/attention.h"

#include "expr/polynomial.h"
#include "loop/estimate.h"

#include <math.h>

enum { BATCH, HEAD, TOKEN, FEATURE, AXES };
enum { MOST_FEATURES = 128, HOPPER = 90, MOST_SPLITS = 2 };

/* As the projections before an attention give their results, and the one after it takes them. */
static const tensor_layout heads_side_by_side = {{BATCH, TOKEN, HEAD, FEATURE}};

/* An attention whose values are seen through their views, and whose loops have their roles. */
typedef struct sorted {
    attention of;
    product_sum mix;
    epilogue tail;
    loop_list batch, heads, key_heads, queries, width;
    rewriter unsplit; /* gives back the axes of the second product */
} sorted;

/* Exporters scale queries and keys apart. The library's scores are too wide to overflow. */
static expr without_scale(expr factor, double *scale, stage *user) {
    expr seen = through_views(factor, user);
    const stage *scaling = map_behind(seen);
    if (!scaling || !is_plain_load(seen) || loaded_buffer(seen)->kept) return seen;
    expr value = value_behind(seen);
    if (value->op != OP_MUL || !is_constant(value->args[1]) || !(value->args[1]->value.f > 0))
        return seen;
    expr plain = through_views(value->args[0], user);
    if (!is_half(held_type(plain))) return seen;
    if (user) stage_adopt_nodes(user, scaling);
    *scale *= value->args[1]->value.f;
    return plain;
}

/* Splits an axis that the load divides, such as one for both batch and head. */
static bool split_divided(sorted *self, loop_list *outer, expr read) {
    if (read->op != OP_LOAD) return false;
    expr_walk divisions = {OP_BIT(OP_FLOOR_DIV) | OP_BIT(OP_MOD)};
    walk_add(&divisions, load_offset(read));
    EACH (division, divisions.nodes) {
        const loop *whole = find_loop(*outer, (*division)->args[0]);
        expr size = (*division)->args[1], count, rest;
        if (!whole || !is_size(size)) continue;
        polynomial_divide(whole->end, size, &count, &rest);
        if (!is_number(rest, 0) || count->low < 0) continue;
        loop high = loop_over(count), low = loop_over(size);
        rewriter split = {0};
        rewriter_replace(&split, whole->axis, add(mul(high.axis, size), low.axis));
        expr *values[] = {&self->of.queries, &self->of.keys, &self->of.values, &self->of.mask};
        for (int i = 0; i < COUNT_OF(values); i++) *values[i] = rewrite(&split, *values[i]);
        expr original = rewrite(&self->unsplit, whole->axis);
        rewriter_replace(&self->unsplit, high.axis, floor_div(original, size));
        rewriter_replace(&self->unsplit, low.axis, mod(original, size));
        loop_list finer = {0};
        EACH (range, *outer) {
            if (range == whole) PUSH(expr_arena(size), finer, high);
            PUSH(expr_arena(size), finer, range == whole ? low : *range);
        }
        *outer = finer;
        return true;
    }
    return false;
}

static bool has_own_keys(const attention *found, expr axis) {
    return depends_on(found->keys, axis) || depends_on(found->values, axis);
}

static void sort_loops_of(sorted *self) {
    const attention *found = &self->of;
    arena *memory = found->mix->owner->memory;
    loop_list outer = {0};
    EACH (range, found->mix->axes) {
        bool scored = depends_on(found->queries, range->axis) ||
                      depends_on(found->keys, range->axis) || depends_on(found->mask, range->axis);
        loop_list *kind = scored || !depends_on(found->values, range->axis) ? &outer : &self->width;
        PUSH(memory, *kind, *range);
    }
    if (outer.count && !has_own_keys(found, LAST(outer).axis))
        self->queries = one_loop(outer.at[--outer.count]);
    for (int i = 0; i < MOST_SPLITS; i++)
        if (!split_divided(self, &outer, found->queries)) split_divided(self, &outer, found->keys);
    bool shared = outer.count && !has_own_keys(found, LAST(outer).axis);
    int heads = shared && outer.count > 2 ? 2 : outer.count > 0;
    self->batch = (loop_list){outer.at, outer.count - heads};
    if (!heads) return;
    self->heads = (loop_list){outer.at + self->batch.count, heads};
    self->key_heads = (loop_list){self->heads.at, heads - shared};
}

static bool fits_tiles(const matcher *m, loop_list features, frit_dtype dtype) {
    expr size = loops_extent(m->r, features);
    int most = m->options.architecture == HOPPER ? 2 * MOST_FEATURES : MOST_FEATURES;
    return size->low > 0 && size->high <= most && is_aligned(size, dtype);
}

/* `user` may be NULL, or adopts the nodes that are seen through. */
static bool sort_attention(matcher *m, const attention *found, stage *user, sorted *out) {
    *out = (sorted){*found};
    attention *of = &out->of;
    of->queries = without_scale(of->queries, &of->scale, user);
    of->keys = without_scale(of->keys, &of->scale, user);
    of->values = through_views(of->values, user);
    of->mask = through_views(of->mask, NULL);
    frit_dtype type = held_type(of->values);
    if (!is_half(type) || held_type(of->queries) != type || held_type(of->keys) != type ||
        !isnormal((float)of->scale) || !as_product_sum(m, of->mix, &out->mix))
        return false;
    out->mix.type = type;
    out->tail = find_epilogue(m, &out->mix, (epilogue_limits){0});
    sort_loops_of(out);
    return out->tail.dtype == type && fits_tiles(m, of->depth, type) &&
           fits_tiles(m, out->width, type);
}

const attention *take_attention(matcher *m, stage *scores) {
    attention found;
    sorted trial;
    if (m->options.architecture < AMPERE || !find_attention(m, scores, &found) ||
        !sort_attention(m, &found, NULL, &trial))
        return NULL;
    EACH (s, found.earlier) map_put(m->r->memory, &m->taken, *s, *s);
    map_put(m->r->memory, &m->taken, found.mix, found.mix);
    return arena_copy(m->r->memory, &found, 1, sizeof found);
}

/* ---- The call ---- */

/* Gives axes of size 1 a stride past all the others. */
static bool fit_heads(strided_view *view) {
    frit_dtype dtype = view->tensor->dtype;
    if (!is_number(view->strides.at[FEATURE], 1) || !is_aligned(view->start, dtype)) return false;
    expr beyond = aligned_up(view->sizes.at[FEATURE], dtype);
    for (int d = TOKEN; d >= BATCH; d--) {
        expr *stride = &view->strides.at[d];
        if (is_number(view->sizes.at[d], 1)) *stride = beyond;
        if (is_number(*stride, 0) || !is_aligned(*stride, dtype)) return false;
        beyond = mul(*stride, view->sizes.at[d]);
    }
    return true;
}

static strided_view heads_view(matcher *m, expr value, frit_dtype dtype, tensor_loops loops,
                               tensor_layout layout) {
    strided_view view;
    return view_in_place(value, dtype, &loops, &view) && fit_heads(&view)
               ? view
               : stored_view(m, value, dtype, &loops, layout);
}

static loop_list if_moved_by(expr value, loop_list loops) {
    return varies_in(value, loops) ? loops : (loop_list){0};
}

static void add_mask(matcher *m, const sorted *self, vendor_call *call) {
    loop_list keys = self->of.mix->reduce;
    expr mask = self->of.mask;
    if (mask && self->queries.count && self->queries.at[0].end == keys.at[0].end)
        call->task.causal = take_causality(&mask, self->queries.at[0].axis, keys.at[0].axis,
                                           self->of.zeros_if_blind);
    if (mask && self->queries.count) mask = for_all_queries(mask, self->queries.at[0].axis);
    if (!mask || is_number(mask, 0)) return;
    frit_dtype dtype = mask_type(mask, self->mix.type);
    tensor_loops loops = {AXES,
                          {if_moved_by(mask, self->batch), if_moved_by(mask, self->heads),
                           if_moved_by(mask, self->queries), keys}};
    if (!self->of.zeros_if_blind) mask = with_nan_if_blind(m, mask, dtype, &loops);
    expr length = loops_extent(m->r, keys), pitch = aligned_up(length, self->mix.type);
    tensor_layout layout = {{BATCH, HEAD, TOKEN, FEATURE}, pitch == length ? NULL : pitch};
    call->views[VENDOR_ADDEND] =
        heads_view(m, dtype == FRIT_F16 ? mask : tamed_mask(mask), dtype, loops, layout);
}

static tensor_layout layout_like(const strided_view *view) {
    tensor_layout layout = heads_side_by_side;
    for (int i = 1; i < FEATURE; i++)
        for (int *at = &layout.order[i]; at > layout.order && estimate(view->strides.at[at[-1]]) <
                                                                  estimate(view->strides.at[at[0]]);
             at--) {
            int moved = at[0];
            at[0] = at[-1];
            at[-1] = moved;
        }
    return layout;
}

/* cuDNN compiles for each new size. */
static bool has_fixed_sizes(const strided_view views[]) {
    for (const strided_view *view = views; view < views + VENDOR_ROLES; view++)
        for (int d = 0; view->tensor && d < AXES; d++)
            if (!is_constant(view->sizes.at[d])) return false;
    return true;
}

void call_attention(matcher *m, const attention *found) {
    stage *named = stage_clone(found->mix);
    for (int i = found->earlier.count - 1; i >= 0; i--)
        stage_adopt_nodes(named, found->earlier.at[i]);
    sorted self;
    if (!sort_attention(m, found, named, &self))
        fail(m->r->memory, FRIT_INTERNAL, "an attention changed after it was recognised");
    const attention *of = &self.of;
    frit_dtype type = self.mix.type;
    loop_list keys = of->mix->reduce;
    vendor_call call = {{VENDOR_ATTENTION, .scale = of->scale}};
    strided_view *views = call.views;
    tensor_loops loops = {AXES, {self.batch, self.heads, self.queries, of->depth}};
    tensor_loops of_keys = {AXES, {self.batch, self.key_heads, keys, of->depth}};
    views[VENDOR_LEFT] = heads_view(m, of->queries, type, loops, heads_side_by_side);
    views[VENDOR_RIGHT] =
        heads_view(m, from_output(m, of->keys), type, of_keys, heads_side_by_side);
    loops.axes[FEATURE] = of_keys.axes[FEATURE] = self.width;
    views[VENDOR_VALUES] =
        heads_view(m, from_output(m, of->values), type, of_keys, heads_side_by_side);
    add_mask(m, &self, &call);
    expr element;
    views[VENDOR_RESULT] = view_new(m->r, type, &loops, layout_like(&views[VENDOR_LEFT]), &element);
    call.is_generated = !has_fixed_sizes(views);
    stage *made = add_call(m, call, loops_extent(m->r, keys), self.mix.may_be_empty);
    made->nodes = named->nodes;
    replace_sum(m, &self.mix, &self.tail, rewrite(&self.unsplit, element), made);
}
