/* Recomputing against storing. Going from the outputs back, each map sees exactly where it would be
 * evaluated, since all its consumers are settled by then. */
#include "loop/build.h"
#include "loop/constants.h"
#include "loop/contraction.h"
#include "loop/estimate.h"
#include "loop/fusion.h"
#include "loop/known.h"

enum {
    WRITTEN_OUT_STEPS = 4,    /* a reduction this short is arithmetic */
    REPEAT_BUDGET = 4,        /* instructions an element: about what storing and loading it costs */
    DEEPEST = 100,            /* bounds recursion over expressions, and the work of building them */
    MOST_INLINED_COST = 2000, /* in one stage */
    MOST_SITES = 64,
    MANY_USES = 4,
    LARGE_SIDE = 32,
    MOST_COPIED_COST = 400,
    CHEAP_SCALAR_COST = 100,
};

/* A load as it will stand in a stage that is stored. */
typedef struct site {
    stage *root;
    expr read;
    double evaluations;
    int depth;
    double repeated; /* instructions an element that consumers on the way already compute again */
} site;

typedef LIST(site) site_list;

typedef struct inliner {
    routine *r;
    const bool *constant;
    site_list *sites;  /* by buffer */
    bool *inlined;     /* by buffer */
    int *inlined_cost; /* by the first buffer of a stage that is stored */
    map latest_root;   /* by load */
    const stage *
        *epilogue_of; /* by buffer: the contraction that could store it instead of its sums */
} inliner;

static void add_sites(inliner *self, expr_list loads, site where) {
    EACH (read, loads) {
        if (map_get(&self->latest_root, *read) == where.root) continue;
        map_put(self->r->memory, &self->latest_root, *read, where.root);
        where.read = *read;
        PUSH(self->r->memory, self->sites[loaded_buffer(*read)->id], where);
    }
}

/* What storing would not cost too: the arithmetic, and each large operand after the first. */
static int extra_cost(stage *s, double points) {
    expr value = s->results.at[0].value;
    expr_list loads = loads_of(value);
    int large = 0;
    EACH (read, loads)
        large += is_true((*read)->args[0]) &&
                 2 * estimate(element_count(s->owner, loaded_buffer(*read)->shape)) > points;
    return expressions_cost(1, &value) - loads.count +
           (large > 1 ? (large - 1) * REPEAT_BUDGET : 0);
}

/* Storing it would move several times the bytes that it reads. */
static bool widens_bytes(const result *out) {
    expr_list loads = loads_of(out->value);
    EACH (read, loads)
        if (dtype_size((*read)->type) > 1 || (*read)->type == FRIT_BOOL) return false;
    return loads.count && dtype_size(out->target->dtype) >= 4;
}

static bool transposes(const stage *s) {
    expr value = s->results.at[0].value;
    expr stride = value->op == OP_LOAD && s->axes.count > 1
                      ? stride_of_load(value, LAST(s->axes).axis)
                      : NULL;
    return stride && stride->low > 1;
}

/* Whether the stage could run in the init step, though this use of it could not. */
static bool runs_ahead(const inliner *self, const stage *s, const site *use) {
    return self->constant[s->results.at[0].target->id] &&
           !self->constant[use->root->results.at[0].target->id];
}

/* A transposing view is stored if it is of constants, or is known to be read many times over. A
 * contraction lays its operands out anyway. */
static bool is_transposed_once(const inliner *self, const stage *s, site_list sites) {
    if (!transposes(s)) return false;
    double evaluations = 0;
    bool ahead = false;
    EACH (use, sites) {
        contraction product;
        if (use->root->packs || as_contraction(use->root, &product)) return false;
        ahead |= runs_ahead(self, s, use);
        if (loads_of(use->read).count == 1) evaluations += use->evaluations;
    }
    return ahead || evaluations >= MANY_USES * estimate_loops(s->axes);
}

/* Negative if it is to be stored; else the instructions an element that inlining repeats. */
static double repeated_work(const inliner *self, stage *s) {
    if (!stage_is_map(s) || s->packs || s->results.count != 1) return -1;
    const result *out = &s->results.at[0];
    site_list sites = self->sites[out->target->id];
    if (out->target->kept || out->target->shares || sites.count > MOST_SITES) return -1;
    double points = estimate_loops(s->axes), evaluations = 0, repeated = 0;
    int cost = extra_cost(s, points);
    if (is_transposed_once(self, s, sites)) return -1;
    EACH (use, sites) {
        if (use->depth + out->value->depth > DEEPEST ||
            (cost && self->inlined_cost[use->root->results.at[0].target->id] > MOST_INLINED_COST))
            return -1;
        bool elsewhere = use->root->home->home != s->home->home;
        bool ahead = runs_ahead(self, s, use);
        const stage *product = self->epilogue_of[out->target->id];
        bool leaves_product =
            product && self->epilogue_of[use->root->results.at[0].target->id] != product;
        if (cost && (elsewhere || ahead || leaves_product)) return -1;
        /* A copy that transposes should have one load to turn, and not each of a formula's. */
        if (use->root->packs && transposes(use->root) && loads_of(out->value).count > 2) return -1;
        evaluations += use->evaluations;
        if (use->repeated > repeated) repeated = use->repeated;
    }

    /* A scalar is computed outside its consumers' loops. */
    if (!cost ||
        (!s->axes.count && cost < CHEAP_SCALAR_COST && sites.count * cost < MOST_COPIED_COST))
        return repeated;
    if (sites.count > 1 && sites.count * cost > MOST_COPIED_COST) return -1;
    if (evaluations <= points) return repeated;
    repeated += cost * (evaluations - points) / points;
    return repeated <= REPEAT_BUDGET * (widens_bytes(out) ? 2 : 1) ? repeated : -1;
}

static void decide(inliner *self, stage *s) {
    double repeated = repeated_work(self, s);
    if (repeated < 0) {
        double points = estimate_loops(s->axes);
        expr_walk once = {OP_BIT(OP_LOAD)};
        EACH (out, s->results)
            if (!out->each_step) walk_add(&once, out->value);
        expr_walk often = {OP_BIT(OP_LOAD)};
        EACH (total, s->accumulators) walk_add(&often, total->step);
        add_sites(self, often.nodes, (site){s, .evaluations = points * estimate_loops(s->reduce)});
        add_sites(self, once.nodes, (site){s, .evaluations = points});
        add_sites(self, stage_loads(s),
                  (site){s, .evaluations = points * estimate_loops(s->reduce)});
        return;
    }
    const result *out = &s->results.at[0];
    self->inlined[out->target->id] = true;
    int cost = expressions_cost(1, &out->value);
    EACH (use, self->sites[out->target->id])
        self->inlined_cost[use->root->results.at[0].target->id] += cost;
    EACH (use, self->sites[out->target->id])
        add_sites(self, loads_of(result_at(out, loaded_index(use->read))),
                  (site){use->root, NULL, use->evaluations, use->depth + out->value->depth + 1,
                         repeated});
}

typedef struct expansion {
    const bool *inlined;
    stage *into;
} expansion;

/* An index is checked even if the value turns out not to depend on it. */
static expr with_checks_of(expr read, expr value) {
    if (!has_op(read, OP_CHECK)) return value;
    expr_walk checks = {OP_BIT(OP_CHECK)};
    walk_add(&checks, value);
    int present = checks.nodes.count;
    walk_add(&checks, read);
    for (int i = present; i < checks.nodes.count; i++) {
        struct expr_node check = *checks.nodes.at[i];
        expr args[2 + MAX_DETAILS];
        for (int j = 0; j < check.count; j++) args[j] = j == 1 ? value : check.args[j];
        check.type = value->type;
        check.args = args;
        value = expr_make(value->pool, check);
    }
    return value;
}

static expr expand_load(rewriter *self, expr e) {
    const expansion *work = self->context;
    if (e->op != OP_LOAD || !work->inlined[loaded_buffer(e)->id]) return e;
    const stage *writer = loaded_buffer(e)->writer;
    stage_adopt_nodes(work->into, writer);
    return with_checks_of(e, zero_outside(e->args[0], value_behind(e)));
}

/* An epilogue is a map with a point for each sum, all of whose other operands are ready earlier. */
static const stage **find_epilogues(const routine *r, stage_list all) {
    const stage **products = NEW_ARRAY(r->memory, const stage *, r->buffers.count);
    int *ready_after = NEW_ARRAY(r->memory, int, r->buffers.count);
    for (int i = 0; i < all.count; i++) {
        stage *s = all.at[i];
        contraction product;
        const stage *host = as_contraction(s, &product) && product.rows ? s : NULL;
        int latest = stage_is_map(s) && !s->packs ? 0 : i + 1;
        expr_list loads = latest ? (expr_list){0} : stage_loads(s);
        EACH (read, loads) {
            const buffer *source = loaded_buffer(*read);
            if (ready_after[source->id] < latest || (ready_after[source->id] == latest && host))
                continue;
            latest = ready_after[source->id];
            bool one_each = is_true((*read)->args[0]) &&
                            element_count(r, source->shape) == stage_steps(s, (loop_list){0});
            /* What is made from bytes takes more room than they do. */
            host = one_each && dtype_size(source->dtype) > 1 ? products[source->id] : NULL;
        }
        EACH (out, s->results) {
            ready_after[out->target->id] = latest;
            products[out->target->id] = host;
        }
    }
    return products;
}

/* However short its sum, a large product is better off with its columns side by side. */
static bool wants_packing(const stage *s) {
    contraction product;
    return as_contraction(s, &product) && product.rows && has_factors(s, &product) &&
           estimate_loops(s->reduce) > 1 && estimate_loop(product.rows) >= LARGE_SIDE &&
           estimate_loop(product.columns) >= LARGE_SIDE;
}

void inline_maps(routine *r) {
    stage_list all = routine_stages(r);
    EACH (s, all)
        if (!wants_packing(*s)) stage_write_out_steps(*s, WRITTEN_OUT_STEPS);
    inliner self = {r,
                    find_constant_buffers(r),
                    NEW_ARRAY(r->memory, site_list, r->buffers.count),
                    NEW_ARRAY(r->memory, bool, r->buffers.count),
                    NEW_ARRAY(r->memory, int, r->buffers.count),
                    .epilogue_of = find_epilogues(r, all)};
    for (int i = all.count - 1; i >= 0; i--) decide(&self, all.at[i]);
    EACH (s, all)
        stage_rewrite(*s,
                      &(rewriter){expand_load, &(expansion){self.inlined, *s}, OP_BIT(OP_LOAD)});
    routine_prune(r);
}
