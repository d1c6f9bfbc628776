/* Gathering stages into kernels by the outer axes that they can share. Stages are taken in order,
 * and each joins a group that it reads from, or failing that, one that reads the same data. */
#include "loop/build.h"
#include "loop/contraction.h"
#include "loop/estimate.h"
#include "loop/fusion.h"

#include <math.h>

enum {
    MOST_STAGES = 48,
    TYPICAL_LANES = 8,
    TYPICAL_PANEL = 64,
    SMALL_CYCLES = 16000, /* work that one thread does alone anyway */
    FEWEST_POINTS = 4,
    FEWEST_BLOCKS = 64,
    SMALL_SIZE = 8,
    BLOCK_CYCLES = 64000, /* what a block does in the time of a launch */
    MANY_PRODUCTS = 16,
    FEW_ROWS = 64,
    SLIGHT_SHARE = 8,
};

group *group_new(stage *s) {
    group *alone = NEW(s->owner->memory, group);
    PUSH(s->owner->memory, alone->stages, s);
    alone->shared = s->axes;
    DETACH(s->owner->memory, alone->shared);
    return alone;
}

void group_singly(routine *r) {
    segment_list segments = routine_segments(r);
    EACH (part, segments)
        EACH (s, (*part)->stages) PUSH(r->memory, (*part)->groups, group_new(*s));
}

typedef struct placed_group {
    group *kernel;
    int position;
    bool has_dependents;
    double cycles;
    int instructions;
} placed_group;

typedef struct grouper {
    arena *memory;
    double cache_bytes;
    bool for_blocks;
    LIST(placed_group *) order; /* NULL where a group has moved on */
    map writers;                /* by storage: the group that last wrote it */
    map readers;                /* by buffer: the latest `reading` */
} grouper;

typedef struct reading {
    placed_group *by;
    expr read;
} reading;

/* How a stage's axes line up with a group's. */
typedef struct pairing {
    loop_list shared; /* those of the group that would remain */
    expr_list own;    /* the stage's axis for each, or NULL while it is open */
} pairing;

/* Keeps the shared axes for which `used`, an index of the stage, has an axis of its own just where
 * `known`, an index of the group, has the shared one. */
static void pair_indices(pairing *pairs, const stage *s, dims known, dims used) {
    int kept = 0;
    for (int i = 0; i < pairs->shared.count; i++) {
        loop shared = pairs->shared.at[i];
        const loop *own = NULL;
        for (int d = 0; d < known.rank; d++)
            if (known.at[d] == shared.axis) own = find_loop(s->axes, used.at[d]);
        bool fits =
            own && own->end == shared.end && (!pairs->own.at[i] || pairs->own.at[i] == own->axis);
        for (int j = 0; fits && j < kept; j++) fits = pairs->own.at[j] != own->axis;
        if (!fits) continue;
        pairs->shared.at[kept] = shared;
        pairs->own.at[kept++] = own->axis;
    }
    pairs->shared.count = pairs->own.count = kept;
}

static placed_group *writer_of(const grouper *self, buffer *tensor) {
    return map_get(&self->writers, buffer_storage(tensor));
}

/* The axis of a long reduction's parts stands alone in no index, so it is paired by position. */
static bool splits_alike(const group *kernel, const stage *s) {
    bool alike = LAST(kernel->stages)->partial && kernel->shared.count == s->axes.count;
    for (int i = 0; alike && i < s->axes.count; i++)
        alike = kernel->shared.at[i].end == s->axes.at[i].end;
    return alike;
}

static pairing pair_axes(const grouper *self, const placed_group *host, const stage *s,
                         expr_list loads) {
    pairing pairs = {host->kernel->shared};
    DETACH(self->memory, pairs.shared);
    pairs.own = (expr_list){NEW_ARRAY(self->memory, expr, pairs.shared.count), pairs.shared.count};
    bool reads_results = false;
    EACH (read, loads) {
        buffer *source = loaded_buffer(*read);
        if (writer_of(self, source) != host) continue;
        reads_results = true;
        pair_indices(&pairs, s, stage_result_for(source->writer, source)->index,
                     loaded_index(*read));
    }
    if (reads_results) return pairs;
    /* Siblings may pair in any way; the way that shares the most of one input saves the most. */
    if (s->partial && splits_alike(host->kernel, s)) {
        for (int i = 0; i < s->axes.count; i++) pairs.own.at[i] = s->axes.at[i].axis;
        return pairs;
    }
    pairing best = {0};
    EACH (read, loads) {
        const reading *other = map_get(&self->readers, loaded_buffer(*read));
        if (!other || other->by != host) continue;
        pairing tried = pairs;
        DETACH(self->memory, tried.shared);
        DETACH(self->memory, tried.own);
        pair_indices(&tried, s, loaded_index(other->read), loaded_index(*read));
        if (tried.shared.count > best.shared.count) best = tried;
    }
    return best;
}

/* Why the stage cannot join, or NULL. */
static const char *illegal(const grouper *self, const placed_group *host, const stage *s,
                           expr_list loads, int latest_producer) {
    EACH (read, loads)
        if (loaded_buffer(*read)->pieced_in && writer_of(self, loaded_buffer(*read)) == host)
            return "it reads a whole that is written piece by piece";
    if (s->call || host->kernel->stages.at[0]->call)
        return "a library's kernel takes whole tensors";
    if (s->scatters || host->kernel->stages.at[0]->scatters)
        return "a scatter writes anywhere, so it starts and ends a kernel";
    if (host->position < latest_producer && host->has_dependents)
        return "another kernel has to run between the two";
    return NULL;
}

/* In training they are no constants. Keys and values differ by head, or are as many as the rows. */
static bool is_weights(const stage *s, const contraction *product) {
    expr right = product->right;
    if (right->op != OP_LOAD || loaded_buffer(right)->role == BUFFER_CONSTANT) return true;
    EACH (range, s->axes)
        if (range != product->columns && depends_on(right, range->axis)) return false;
    return product->rows && product->rows->end != product->columns->end &&
           product->rows->end != LAST(s->reduce).end;
}

/* The bytes of its right operand that a contraction reads again for each band of rows. They do not
 * count if they are no weights and the rows keep more than that from memory, as attention's do. */
static double reread_bytes(const stage *s, loop_list shared, double held_a_row) {
    contraction product;
    if (!as_contraction(s, &product) || find_loop(shared, product.columns->axis)) return 0;
    /* Weights have fixed sizes; an operand that has none is taken for an activation, and small. */
    if (!is_constant(product.columns->end) && !is_constant(LAST(s->reduce).end)) return 0;
    double bytes = estimate_loop(product.columns) * estimate_loops(s->reduce) *
                   dtype_size(product.right->type);
    bool weights = is_weights(s, &product);
    return !weights && product.rows && estimate_loop(product.rows) * held_a_row >= 2 * bytes
               ? 0
               : bytes;
}

static double held_bytes(const stage *s, double points) {
    double bytes = 0;
    EACH (out, s->results) bytes += estimate(buffer_bytes(out->target));
    return bytes / points;
}

/* How many parts of a kernel of `cycles` the stage lets threads share. A contraction's columns go
 * a panel at a time, and a long one cannot count on a symbolic size: a batch is often 1. */
static double parallel_points(const stage *s, loop_list shared, double cycles) {
    double typical = estimate_loops(shared), fewest = 1;
    contraction product;
    if (!as_contraction(s, &product) || !product.rows) return typical;
    /* Without fixed sizes, a row's work is only a guess. */
    if (find_loop(shared, product.rows->axis) && !is_constant(product.columns->end) &&
        !is_constant(LAST(s->reduce).end))
        return typical;
    EACH (range, shared) fewest *= fmax((double)range->end->low, 1);
    double panel = find_loop(shared, product.columns->axis) ? TYPICAL_PANEL : 1;
    bool may_be_few = fewest / panel < FEWEST_POINTS && cycles * panel > typical * SMALL_CYCLES;
    return (may_be_few ? fewest : typical) / panel;
}

/* With many small products of few rows, each with an operand of its own, the copies are much of the
 * work, and need not leave the cache. */
static bool packs_in_scratch(const grouper *self, const group *kernel, const stage *s,
                             const pairing *pairs) {
    contraction product;
    double points = 1;
    EACH (range, pairs->shared) points *= (double)range->end->low;
    return kernel->stages.count == 1 && points >= MANY_PRODUCTS && as_contraction(s, &product) &&
           product.rows && product.right->op == OP_LOAD &&
           loaded_buffer(product.right)->writer == kernel->stages.at[0] &&
           estimate_loops(s->axes) <= points * FEW_ROWS * estimate_loop(product.columns) &&
           held_bytes(kernel->stages.at[0], points) <= self->cache_bytes / 8;
}

/* A symbolic size cannot be counted on, since a batch is often 1. */
static bool leaves_few_blocks(loop_list shared, double cycles) {
    double blocks = 1;
    EACH (range, shared)
        blocks *= fmax((double)range->end->low, is_constant(range->end) ? 1 : SMALL_SIZE);
    return blocks < FEWEST_BLOCKS && cycles > estimate_loops(shared) * BLOCK_CYCLES;
}

/* Why joining would be slower, or NULL. */
static const char *unprofitable(const grouper *self, const placed_group *host, const stage *s,
                                const pairing *pairs, bool reads_results) {
    const group *kernel = host->kernel;
    if (s->joins == JOINS_ALWAYS && reads_results && host->kernel->stages.at[0]->joins) return NULL;
    if (s->joins || kernel->stages.at[0]->joins)
        return "a transform's tiles lie across the axes around it";
    if (kernel->stages.count >= MOST_STAGES || host->instructions > MOST_KERNEL_INSTRUCTIONS)
        return "the kernel is long enough";
    if (s->packs || (LAST(kernel->stages)->packs && !packs_in_scratch(self, kernel, s, pairs)))
        return "a packed operand is made once for all rows";
    loop_list own = {0};
    EACH (axis, pairs->own) PUSH(self->memory, own, *find_loop(s->axes, *axis));
    bool keeps_axes = pairs->shared.count == kernel->shared.count;
    bool same_axes = keeps_axes && own.count == s->axes.count;
    if (!same_axes && (s->partial || LAST(kernel->stages)->partial))
        return "a long reduction is split among threads, and all its parts come first";
    contraction product;
    /* What reads a sibling of a product would also have to wait for the product. */
    bool multiplies = as_contraction(s, &product);
    EACH (member, kernel->stages)
        multiplies = multiplies || (!reads_results && as_contraction(*member, &product));
    if (!reads_results && (!own.count || multiplies)) return "they have no loop to share";
    double cycles = host->cycles + estimate(stage_cycles(s, TYPICAL_LANES));
    if (same_axes || cycles <= SMALL_CYCLES) return NULL;
    if (s->axes.count > own.count && find_loop(own, LAST(s->axes).axis) &&
        host->cycles * SLIGHT_SHARE < estimate(stage_cycles(s, TYPICAL_LANES)))
        return "walking columns would cost more than sharing so little saves";
    double points = estimate_loops(pairs->shared), held = 0;
    EACH (member, kernel->stages) held += held_bytes(*member, points);

    double widest = points;
    EACH (member, kernel->stages)
        points = fmin(points, parallel_points(*member, pairs->shared, cycles));
    points = fmin(points, parallel_points(s, own, cycles));
    widest = fmin(widest / points, TYPICAL_PANEL);
    if (self->for_blocks ? leaves_few_blocks(pairs->shared, cycles) : points < FEWEST_POINTS)
        return "too few shared rows would be left for threads";
    double reread = reread_bytes(s, own, held);
    EACH (member, kernel->stages) reread += reread_bytes(*member, pairs->shared, held);
    if (reread > self->cache_bytes / 4)
        return "a contraction would read its large operand again for every few rows";
    if (!keeps_axes && held * widest > self->cache_bytes / 2)
        return "a row would not stay in the cache";
    return NULL;
}

static void move_to_end(grouper *self, placed_group *placed) {
    if (placed->position >= 0) self->order.at[placed->position] = NULL;
    placed->position = self->order.count;
    PUSH(self->memory, self->order, placed);
}

static const char *try_joining(grouper *self, placed_group *host, stage *s, expr_list loads,
                               int latest_producer, bool reads_results) {
    const char *refusal = illegal(self, host, s, loads, latest_producer);
    if (refusal) return refusal;
    pairing pairs = pair_axes(self, host, s, loads);
    refusal = unprofitable(self, host, s, &pairs, reads_results);
    if (refusal) return refusal;
    /* An axis that the stage happens to have in common with the group must not be taken for it. */
    rewriter names = {0};
    EACH (range, s->axes) rewriter_replace(&names, range->axis, axis_new(range->end));
    for (int i = 0; i < pairs.own.count; i++)
        rewriter_replace(&names, pairs.own.at[i], pairs.shared.at[i].axis);
    EACH (range, s->reduce) rewriter_replace(&names, range->axis, axis_new(range->end));
    stage_rename(s, &names);
    host->kernel->shared = pairs.shared;
    PUSH(self->memory, host->kernel->stages, s);
    if (host->position < latest_producer) move_to_end(self, host);
    return NULL;
}

typedef LIST(placed_group *) group_choices;

/* Keeps the latest first. */
static void add_choice(arena *memory, group_choices *choices, placed_group *choice) {
    if (!choice || CONTAINS(*choices, choice)) return;
    PUSH(memory, *choices, choice);
    for (int i = choices->count - 1; i > 0 && choices->at[i - 1]->position < choice->position;
         i--) {
        choices->at[i] = choices->at[i - 1];
        choices->at[i - 1] = choice;
    }
}

static void place_stage(grouper *self, stage *s) {
    expr_list loads = stage_loads(s);
    group_choices choices = {0}, siblings = {0};
    EACH (read, loads) add_choice(self->memory, &choices, writer_of(self, loaded_buffer(*read)));
    group_choices producers = choices;
    DETACH(self->memory, producers);
    EACH (out, s->results) add_choice(self->memory, &producers, writer_of(self, out->target));
    EACH (read, loads) {
        const reading *other = map_get(&self->readers, loaded_buffer(*read));
        if (other && !CONTAINS(choices, other->by)) add_choice(self->memory, &siblings, other->by);
    }
    int latest = producers.count ? producers.at[0]->position : -1;
    placed_group *home = NULL;
    const char *border = NULL;
    for (int i = 0; !home && i < choices.count + siblings.count; i++) {
        bool reads_results = i < choices.count;
        placed_group *host = reads_results ? choices.at[i] : siblings.at[i - choices.count];
        const char *refusal = try_joining(self, host, s, loads, latest, reads_results);
        if (!refusal) home = host;
        if (!border && reads_results) border = refusal;
    }
    if (!home) {
        home = NEW(self->memory, placed_group);
        *home = (placed_group){group_new(s), -1};
        move_to_end(self, home);
    }
    if (!home->kernel->border) home->kernel->border = border;
    home->instructions += stage_step_cost(s);
    home->cycles += estimate(stage_cycles(s, TYPICAL_LANES));
    EACH (producer, producers) (*producer)->has_dependents |= *producer != home;
    EACH (out, s->results) map_put(self->memory, &self->writers, buffer_storage(out->target), home);
    loads = stage_loads(s);
    EACH (read, loads)
        map_put(self->memory, &self->readers, loaded_buffer(*read),
                arena_copy(self->memory, &(reading){home, *read}, 1, sizeof(reading)));
}

void group_stages(routine *r, row_workers workers) {
    segment_list segments = routine_segments(r);
    EACH (item, segments) {
        segment *part = *item;
        grouper self = {r->memory, workers.cache_bytes, workers.are_blocks};
        EACH (s, part->stages) place_stage(&self, *s);
        part->stages.count = 0;
        EACH (placed, self.order) {
            if (!*placed) continue;
            PUSH(r->memory, part->groups, (*placed)->kernel);
            EACH (s, (*placed)->kernel->stages) PUSH(r->memory, part->stages, *s);
        }
    }
}
