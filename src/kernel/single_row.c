/* Packing pays only if enough rows read the panels, and with symbolic sizes the run decides that. A
 * decoder's step has one row against a long cache, so there a second version of the kernel reads
 * the operand where it lies, and the copy is not made. */
#include "kernel/pack.h"
#include "loop/build.h"
#include "loop/contraction.h"
#include "loop/estimate.h"
#include "loop/uses.h"

enum {
    FEWEST_ELEMENTS = 4096, /* copying fewer costs less than compiling the second version */
    COPY_COST = 4,
};

typedef struct shortcut {
    expr_list extents;  /* of the rows, which are taken to be 1 */
    stage_list packers; /* that are then not needed */
} shortcut;

typedef struct census {
    map readers;
    map homes; /* by stage: its group */
} census;

/* Whether a task does nothing but pack, copy or scale into `tensor`, for one reader. */
static bool can_be_skipped(const census *all, const buffer *tensor, const stage *reader) {
    const stage *copy = tensor->writer;
    const group *home = copy ? map_get(&all->homes, copy) : NULL;
    if (!home || home->stages.count > 1 || !stage_is_map(copy) || copy->results.count != 1 ||
        copy->home != reader->home)
        return false;
    bool plain = (copy->packs || stage_step_cost(copy) <= COPY_COST) &&
                 readers_of(&all->readers, tensor).count == 1 && !tensor->kept && !tensor->shares;
    for (int d = 0; d < tensor->shape.rank; d++) plain &= !copy->results.at[0].index.at[d]->count;
    return plain;
}

/* An operand may be rounded by one copy and laid out by the next. */
static void add_packers(const census *all, stage *packer, shortcut *way) {
    PUSH(packer->owner->memory, way->packers, packer);
    expr_list loads = stage_loads(packer);
    EACH (read, loads) {
        stage *earlier = loaded_buffer(*read)->writer;
        if (can_be_skipped(all, loaded_buffer(*read), packer) && !CONTAINS(way->packers, earlier))
            PUSH(packer->owner->memory, way->packers, earlier);
    }
}

static void consider(const census *all, const stage *s, shortcut *way) {
    arena *memory = s->owner->memory;
    contraction product;
    if (!as_contraction(s, &product) || product.right->op != OP_LOAD) return;
    stage *packer = loaded_buffer(product.right)->writer;
    if (!can_be_skipped(all, loaded_buffer(product.right), s)) return;
    expr_list extents = way->extents;
    DETACH(memory, extents);
    rewriter single = {0};
    int64_t rows = 1;
    EACH (range, s->axes) {
        if (depends_on(product.right, range->axis)) continue;
        if (is_constant(range->end)) {
            rows *= range->end->value.i;
        } else {
            rewriter_replace(&single, range->end, size_of(s->owner, 1));
            PUSH(memory, extents, range->end);
        }
    }
    expr elements = mul(product.columns->end, stage_steps(s, s->axes));
    if (extents.count == way->extents.count || rows >= PAYING_ROWS ||
        estimate(rewrite(&single, elements)) < FEWEST_ELEMENTS)
        return;
    way->extents = extents;
    add_packers(all, packer, way);
}

static expr unpack(rewriter *self, expr e) {
    const shortcut *way = self->context;
    if (!CONTAINS(way->packers, map_behind(e))) return e;
    expr value = rewrite(self, guarded(value_behind(e), e->args[0]));
    return cast(value->op == OP_LOAD ? value : choose(e->args[0], value, number(value, 0)),
                e->type);
}

static void drop_rows(const shortcut *way, loop_list *loops, rewriter *first) {
    int kept = 0;
    EACH (range, *loops)
        if (CONTAINS(way->extents, range->end))
            rewriter_replace(first, range->axis, range->begin);
        else
            loops->at[kept++] = *range;
    loops->count = kept;
}

static group *take_shortcut(const group *kernel, shortcut *way) {
    routine *r = kernel->stages.at[0]->owner;
    group *made = NEW(r->memory, group);
    *made = (group){.shared = kernel->shared, .when = bool_constant(r->pool, true)};
    DETACH(r->memory, made->shared);
    drop_rows(way, &made->shared, &(rewriter){0});
    EACH (extent, way->extents) made->when = both(made->when, equal(*extent, size_of(r, 1)));
    EACH (s, kernel->stages) {
        stage *copy = stage_clone(*s);
        rewriter change = {unpack, way, OP_BIT(OP_LOAD)};
        drop_rows(way, &copy->axes, &change);
        stage_rewrite(copy, &change);
        PUSH(r->memory, made->stages, copy);
    }
    return made;
}

void spare_single_rows_packing(routine *r) {
    group_list groups = routine_groups(r);
    census all = {find_readers(r)};
    EACH (kernel, groups)
        EACH (s, (*kernel)->stages) map_put(r->memory, &all.homes, *s, *kernel);
    EACH (kernel, groups) {
        shortcut way = {0};
        EACH (s, (*kernel)->stages) consider(&all, *s, &way);
        if (!way.packers.count) continue;
        (*kernel)->special = take_shortcut(*kernel, &way);
        EACH (packer, way.packers)
            ((group *)map_get(&all.homes, *packer))->when = invert((*kernel)->special->when);
    }
}
