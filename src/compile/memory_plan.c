/* Sharing the arena and the segments' blocks. Storages are placed for typical sizes, the largest
 * first, each in the lowest gap that is free whenever it may be in use. The program keeps only
 * which lies above which, so the plan holds for all sizes. A task waits for memory only if that
 * saves much, and it fills all threads. */
#include "compile/assembly.h"
#include "loop/estimate.h"
#include "program/task_sets.h"

#include <math.h>
#include <stdlib.h>

/* A storage that outlives the births of this many others shares with none, which bounds the work.
 */
enum { REACH = 2 * MOST_SEGMENT_TASKS, ALIGNMENT = 64 };
enum { ATTEMPTS = 12, FEW_TENANTS = 1000 };
static const double tolerated_waste = 1.03, most_units = 0x1p36;

/* Segments go by the id of their first task. */
typedef struct tenant {
    int storage;
    int first_task, first_segment, last_segment;
    task_set later; /* the tasks of its last segment that start after all its uses */
    int last_task;
    bool can_wait, can_be_awaited;
    double bytes, offset;
    double urgency, best_offset;
    bool placed, alone;
    int position; /* from the bottom */
} tenant;

typedef LIST(tenant *) tenant_list;

typedef struct planner {
    assembly *a;
    LIST(tenant) tenants; /* by birth */
    tenant_list found;
    bool adds_waits;
    double best_top;
} planner;

static void find_later_tasks(const assembly *a, tenant *own, map *orders) {
    const usage *use = &a->usages.at[own->storage];
    if (use->held_until > LAST(use->users)) return;
    int start = own->last_segment;
    const task *tasks = a->tasks.at[start];
    if (!map_get(orders, tasks)) {
        int count = 1;
        while (start + count < a->tasks.count && a->first_tasks.at[start + count] == start) count++;
        map_put(a->source->memory, orders, tasks, later_tasks(a->source->memory, tasks, count));
    }
    const task_set *later = map_get(orders, tasks);
    own->later = later[LAST(use->users) - start];
    EACH (user, use->users)
        if (*user >= start) task_set_narrow(&own->later, &later[*user - start]);
}

static tenant tenant_new(const assembly *a, int index, const task_size sizes[]) {
    const usage *use = &a->usages.at[index];
    bool held = use->held_until > LAST(use->users);
    int first = use->users.at[0], last = held ? use->held_until - 1 : LAST(use->users);
    tenant made = {index,
                   first,
                   a->first_tasks.at[first],
                   a->first_tasks.at[last],
                   .last_task = last,
                   sizes[first] == TASK_FILLS_THREADS,
                   !held,
                   fmax(estimate(buffer_bytes(use->tensor)), 1)};
    EACH (user, use->users) made.can_be_awaited &= sizes[*user] != TASK_LONG_AND_LONE;
    return made;
}

/* Offsets are doubles, in which a small storage on top of a vast one would seem to take no room.
 * So all take whole units, few enough for their sums to be exact. */
static void round_to_units(planner *p) {
    double unit = ALIGNMENT;
    EACH (own, p->tenants)
        while (own->bytes > unit * most_units) unit *= 2;
    EACH (own, p->tenants) own->bytes = unit * ceil(own->bytes / unit);
}

/* Every other use of a storage waits for its first. */
static bool may_meet(const tenant *a, const tenant *b) {
    if (a > b) return may_meet(b, a);
    return a->last_segment > b->first_segment ||
           (a->last_segment == b->first_segment &&
            !task_set_has(&a->later, b->first_task - b->first_segment));
}

static bool could_take_turns(const tenant *a, const tenant *b) {
    return a > b ? could_take_turns(b, a)
                 : a->can_be_awaited && b->can_wait && a->last_task < b->first_task;
}

static int by_offset(const void *a, const void *b) {
    const tenant *first = *(tenant *const *)a, *second = *(tenant *const *)b;
    if (first->offset != second->offset) return first->offset < second->offset ? -1 : 1;
    return first < second ? -1 : 1;
}

static int by_urgency(const void *a, const void *b) {
    const tenant *first = *(tenant *const *)a, *second = *(tenant *const *)b;
    if (first->alone != second->alone) return first->alone ? -1 : 1;
    if (first->urgency != second->urgency) return first->urgency > second->urgency ? -1 : 1;
    return first < second ? -1 : 1;
}

static void sort(tenant_list list, int (*order)(const void *, const void *)) {
    if (list.at) qsort((void *)list.at, (size_t)list.count, sizeof *list.at, order);
}

/* Those that have their places and may be in use with it, lowest first. */
static tenant_list neighbours(planner *p, const tenant *own) {
    int index = (int)(own - p->tenants.at);
    p->found.count = 0;
    for (int i = index > REACH ? index - REACH : 0; i < p->tenants.count; i++) {
        tenant *other = &p->tenants.at[i];
        if (other->first_segment > own->last_segment) break;
        if (other->placed && !other->alone && other != own && may_meet(own, other) &&
            !(p->adds_waits && could_take_turns(own, other)))
            PUSH(p->a->source->memory, p->found, other);
    }
    sort(p->found, by_offset);
    return p->found;
}

static void place(planner *p, tenant *own) {
    tenant_list others = neighbours(p, own);
    EACH (other, others) {
        if (own->offset + own->bytes <= (*other)->offset) break;
        own->offset = fmax(own->offset, (*other)->offset + (*other)->bytes);
    }
}

/* Of the neighbours below it, only those that no other of them lies above. */
static int_list directly_below(planner *p, const tenant *own) {
    tenant_list others = neighbours(p, own);
    int_list below = {0};
    int kept = others.count;
    for (int i = others.count - 1; i >= 0; i--) {
        tenant *other = others.at[i];
        bool covered = other->offset > own->offset;
        for (int j = kept; !covered && j < others.count; j++)
            covered = may_meet(other, others.at[j]);
        if (covered) continue;
        others.at[--kept] = other;
        PUSH(p->a->owner, below, other->position);
    }
    return below;
}

/* Gives the top of those that share. */
static double place_all(planner *p, tenant_list all) {
    double top = 0, lone = 0;
    sort(all, by_urgency);
    EACH (own, all) (*own)->placed = false;
    EACH (item, all) {
        tenant *own = *item;
        own->offset = own->alone ? --lone : 0;
        if (!own->alone) place(p, own);
        if (!own->alone) top = fmax(top, own->offset + own->bytes);
        own->placed = true;
    }
    return top;
}

/* What no plan can do with less than: the most that is in use while tasks run one at a time. */
static double peak_of_live_bytes(const planner *p) {
    int begin = p->a->tasks.count, end = 0;
    EACH (own, p->tenants) {
        if (own->first_task < begin) begin = own->first_task;
        if (own->last_task >= end) end = own->last_task + 1;
    }
    if (end <= begin) return 0;
    double *changes = NEW_ARRAY(p->a->source->memory, double, end - begin + 1), live = 0, peak = 0;
    EACH (own, p->tenants) {
        if (own->alone) continue;
        changes[own->first_task - begin] += own->bytes;
        changes[own->last_task + 1 - begin] -= own->bytes;
    }
    for (int i = 0; i < end - begin; i++) peak = fmax(peak, live += changes[i]);
    return peak;
}

/* Those that stick out above the goal are placed sooner in the next attempt. Keeps a plan whose top
 * is below `to_beat`, and tells whether it found one. */
static bool search(planner *p, tenant_list all, double goal, double to_beat) {
    bool found = false;
    int attempts = all.count < FEW_TENANTS ? ATTEMPTS : 1;
    EACH (own, p->tenants) own->urgency = own->bytes;
    while (attempts-- && p->best_top > goal) {
        double top = place_all(p, all);
        EACH (own, p->tenants) {
            if (top < to_beat) own->best_offset = own->offset;
            if (own->offset + own->bytes > goal) own->urgency *= 1.5;
        }
        found |= top < to_beat;
        if (top < to_beat) to_beat = p->best_top = top;
    }
    EACH (own, p->tenants) own->offset = own->best_offset;
    return found;
}

static void add_waits(planner *p) {
    EACH (own, p->tenants) {
        tenant_list others = own->can_wait && !own->alone ? neighbours(p, own) : (tenant_list){0};
        EACH (item, others) {
            const tenant *other = *item;
            if (other > own || other->offset >= own->offset + own->bytes ||
                own->offset >= other->offset + other->bytes)
                continue;
            EACH (user, p->a->usages.at[other->storage].users)
                order_after(p->a, own->first_task, *user);
        }
    }
}

static void find_orders(planner *p) {
    map orders = {0};
    EACH (own, p->tenants) find_later_tasks(p->a, own, &orders);
}

/* Lists the storages from the bottom up. Gives how many of the first share with none. */
static int plan_block(assembly *a, const task_size sizes[], int_list storages, int_list *out) {
    arena *memory = a->source->memory;
    program *made = a->made;
    planner p = {a, .best_top = INFINITY};
    EACH (index, storages) PUSH(memory, p.tenants, tenant_new(a, *index, sizes));
    round_to_units(&p);
    find_orders(&p);
    tenant_list all = {0};
    bool any_can_wait = false;
    int lone = 0;
    EACH (own, p.tenants) {
        own->alone = own - p.tenants.at + REACH < p.tenants.count &&
                     own[REACH].first_segment <= own->last_segment;
        lone += own->alone;
        any_can_wait |= own->can_wait;
        PUSH(memory, all, own);
    }
    double goal = tolerated_waste * peak_of_live_bytes(&p);
    search(&p, all, goal, INFINITY);
    p.adds_waits = true;
    bool waiting_pays = any_can_wait && search(&p, all, goal, p.best_top / tolerated_waste);
    p.adds_waits = false;
    if (waiting_pays) {
        add_waits(&p);
        find_orders(&p);
    }
    sort(all, by_offset);
    for (int i = 0; i < all.count; i++)
        made->storages.at[all.at[i]->storage].index = all.at[i]->position = i;
    EACH (own, all) {
        PUSH(a->owner, *out, (*own)->storage);
        if (!(*own)->alone) made->storages.at[(*own)->storage].below = directly_below(&p, *own);
    }
    return lone;
}

static bool stays_in_one_segment(const assembly *a, int index) {
    const usage *use = &a->usages.at[index];
    return use->tensor->role != BUFFER_CARRIED && !use->held_until &&
           a->first_tasks.at[use->users.at[0]] == a->first_tasks.at[LAST(use->users)];
}

/* Sizes that the run finds are fixed while a segment runs, so what only it uses can share. */
static void plan_segments(assembly *a, const task_size sizes[], program_block segments) {
    storage *storages = a->made->storages.at;
    EACH (part, segments) {
        plan_segments(a, sizes, part->body);
        int_list own = {0};
        EACH (wanted, part->allocations)
            if (storages[wanted->storage].where == PLACE_DYNAMIC && own.count < REACH &&
                stays_in_one_segment(a, wanted->storage))
                PUSH(a->source->memory, own, wanted->storage);
        if (own.count < 2) continue;
        EACH (index, own) storages[*index].where = PLACE_SEGMENT;
        plan_block(a, sizes, own, &part->own_storages);
    }
}

void plan_memory(assembly *a) {
    program *made = a->made;
    const task_size *sizes = find_task_sizes(a);
    plan_segments(a, sizes, made->root);
    int_list in_arena = {0};
    for (int i = 0; i < made->storages.count; i++)
        if (made->storages.at[i].where == PLACE_ARENA) PUSH(a->source->memory, in_arena, i);
    made->lone_storages = plan_block(a, sizes, in_arena, &made->arena_storages);
}
