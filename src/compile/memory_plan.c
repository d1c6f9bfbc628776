/* Sharing the arena. Sizes may be symbolic, so storages take turns in slots, whose offsets the
 * runtime adds up. Two share a slot only if the task graph orders all their uses. */
#include "compile/assembly.h"
#include "loop/estimate.h"

#include <math.h>

enum {
    WINDOW = 64,        /* tasks whose order is tracked; waiting for older ones costs nothing */
    SLOTS_SEARCHED = 64 /* of the free ones, the latest */
};

typedef struct slot {
    const usage *tenant;
    double bytes;
} slot;

typedef struct planner {
    assembly *a;
    uint64_t *ancestors; /* by task: bit k says that it runs after the task k + 1 before it */
    LIST(slot) slots;
    int_list free_slots;
} planner;

static void find_ancestors(planner *p, int id) {
    int first = p->a->first_tasks.at[id];
    EACH (position, p->a->tasks.at[id]->after) {
        int gap = id - (first + *position);
        if (gap <= WINDOW) p->ancestors[id] |= (p->ancestors[id - gap] << 1 | 1) << (gap - 1);
    }
}

static bool may_overlap(const planner *p, int id, int earlier) {
    int gap = id - earlier;
    return earlier >= p->a->first_tasks.at[id] && gap <= WINDOW &&
           !(p->ancestors[id] >> (gap - 1) & 1);
}

/* The free slot nearest in size that task `id` can take without waiting longer; or -1. */
static int best_free_slot(const planner *p, int id, double bytes) {
    int best = -1;
    double least_misfit = INFINITY;
    for (int i = p->free_slots.count - 1; i >= 0 && i >= p->free_slots.count - SLOTS_SEARCHED;
         i--) {
        const slot *candidate = &p->slots.at[p->free_slots.at[i]];
        bool usable = true;
        EACH (user, candidate->tenant->users) usable &= !may_overlap(p, id, *user);
        double misfit = fabs(candidate->bytes - bytes);
        if (usable && misfit < least_misfit) {
            least_misfit = misfit;
            best = i;
        }
    }
    return best;
}

static int take_slot(planner *p, const usage *use) {
    double bytes = estimate(buffer_bytes(use->tensor));
    int id = use->users.at[0], position = best_free_slot(p, id, bytes);
    if (position < 0) {
        PUSH(p->a->source->memory, p->slots, (slot){use, bytes});
        return p->slots.count - 1;
    }
    int index = p->free_slots.at[position];
    for (p->free_slots.count--; position < p->free_slots.count; position++)
        p->free_slots.at[position] = p->free_slots.at[position + 1];
    slot *taken = &p->slots.at[index];
    EACH (user, taken->tenant->users)
        if (id - *user > WINDOW) order_after(p->a, id, *user);
    *taken = (slot){use, fmax(bytes, taken->bytes)};
    return index;
}

void plan_memory(assembly *a) {
    arena *memory = a->source->memory;
    program *made = a->made;
    planner p = {a, NEW_ARRAY(memory, uint64_t, a->tasks.count)};
    int_list *born = NEW_ARRAY(memory, int_list, a->tasks.count);
    int_list *freed = NEW_ARRAY(memory, int_list, a->tasks.count + 1);
    for (int i = 0; i < made->storages.count; i++) {
        if (made->storages.at[i].where != PLACE_ARENA) continue;
        PUSH(a->owner, made->arena_storages, i);
        PUSH(memory, born[a->usages.at[i].users.at[0]], i);
    }
    for (int id = 0; id < a->tasks.count; id++) {
        find_ancestors(&p, id);
        EACH (index, freed[id]) PUSH(memory, p.free_slots, *index);
        EACH (index, born[id]) {
            const usage *use = &a->usages.at[*index];
            int taken = made->storages.at[*index].index = take_slot(&p, use);
            int end = LAST(use->users) < use->held_until ? use->held_until : LAST(use->users) + 1;
            PUSH(memory, freed[end], taken);
        }
    }
    made->slot_count = p.slots.count;
}
