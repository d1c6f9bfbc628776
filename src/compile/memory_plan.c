/* Sharing the arena. Storages are placed for typical sizes, the largest first, each in the lowest
 * gap that is free whenever it may be in use. The program keeps only which lies above which, so the
 * plan holds for all sizes, and it never makes a task wait for another. */
#include "compile/assembly.h"
#include "loop/estimate.h"
#include "program/task_sets.h"

#include <math.h>
#include <stdlib.h>

/* A storage that outlives the births of this many others shares with none, which bounds the work.
 */
enum { REACH = 2 * MOST_SEGMENT_TASKS, ALIGNMENT = 64 };

/* Segments go by the id of their first task. */
typedef struct tenant {
    int storage;
    int first_task, first_segment, last_segment;
    task_set later; /* the tasks of its last segment that start after all its uses */
    double bytes, offset;
    bool placed, alone;
    int position; /* from the bottom */
} tenant;

typedef LIST(tenant *) tenant_list;

typedef struct planner {
    assembly *a;
    LIST(tenant) tenants; /* by birth */
    tenant_list found;
} planner;

static tenant tenant_new(const assembly *a, int index, map *orders) {
    const usage *use = &a->usages.at[index];
    bool held = use->held_until > LAST(use->users);
    int first = use->users.at[0],
        last = a->first_tasks.at[held ? use->held_until - 1 : LAST(use->users)];
    tenant made = {index, first, a->first_tasks.at[first], last,
                   .bytes =
                       ALIGNMENT * ceil(fmax(estimate(buffer_bytes(use->tensor)), 1) / ALIGNMENT)};
    if (held) return made;
    const task *tasks = a->tasks.at[last];
    if (!map_get(orders, tasks)) {
        int count = 1;
        while (last + count < a->tasks.count && a->first_tasks.at[last + count] == last) count++;
        map_put(a->source->memory, orders, tasks, later_tasks(a->source->memory, tasks, count));
    }
    const task_set *later = map_get(orders, tasks);
    made.later = later[LAST(use->users) - last];
    EACH (user, use->users)
        if (*user >= last) task_set_narrow(&made.later, &later[*user - last]);
    return made;
}

/* Every other use of a storage waits for its first. */
static bool may_meet(const tenant *a, const tenant *b) {
    if (a > b) return may_meet(b, a);
    return a->last_segment > b->first_segment ||
           (a->last_segment == b->first_segment &&
            !task_set_has(&a->later, b->first_task - b->first_segment));
}

static int by_offset(const void *a, const void *b) {
    const tenant *first = *(tenant *const *)a, *second = *(tenant *const *)b;
    if (first->offset != second->offset) return first->offset < second->offset ? -1 : 1;
    return first < second ? -1 : 1;
}

static int by_size(const void *a, const void *b) {
    const tenant *first = *(tenant *const *)a, *second = *(tenant *const *)b;
    if (first->alone != second->alone) return first->alone ? -1 : 1;
    if (first->bytes != second->bytes) return first->bytes > second->bytes ? -1 : 1;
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
        if (other->placed && !other->alone && other != own && may_meet(own, other))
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

void plan_memory(assembly *a) {
    arena *memory = a->source->memory;
    program *made = a->made;
    planner p = {a};
    map orders = {0};
    for (int i = 0; i < made->storages.count; i++)
        if (made->storages.at[i].where == PLACE_ARENA)
            PUSH(memory, p.tenants, tenant_new(a, i, &orders));
    tenant_list all = {0};
    EACH (own, p.tenants) {
        own->alone = own - p.tenants.at + REACH < p.tenants.count &&
                     own[REACH].first_segment <= own->last_segment;
        PUSH(memory, all, own);
    }
    sort(all, by_size);
    EACH (own, all) {
        if ((*own)->alone)
            (*own)->offset = -1 - made->lone_storages++;
        else
            place(&p, *own);
        (*own)->placed = true;
    }
    sort(all, by_offset);
    for (int i = 0; i < all.count; i++)
        made->storages.at[all.at[i]->storage].index = all.at[i]->position = i;
    EACH (own, all) {
        PUSH(a->owner, made->arena_storages, (*own)->storage);
        if (!(*own)->alone) made->storages.at[(*own)->storage].below = directly_below(&p, *own);
    }
}
