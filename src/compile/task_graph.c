/* Which task waits for which. */
#include "compile/assembly.h"

static void insert_sorted(arena *memory, int_list *list, int value) {
    int position = list->count;
    while (position && list->at[position - 1] > value) position--;
    if (position && list->at[position - 1] == value) return;
    PUSH(memory, *list, value);
    for (int i = list->count - 1; i > position; i--) list->at[i] = list->at[i - 1];
    list->at[position] = value;
}

void order_after(assembly *a, int id, int earlier) {
    int first = a->first_tasks.at[id];
    if (earlier < first || earlier == id) return;
    insert_sorted(a->owner, &a->tasks.at[id]->after, earlier - first);
    insert_sorted(a->owner, &a->tasks.at[earlier]->before, id - first);
}

void order_access(assembly *a, int index, bool writes) {
    usage *use = &a->usages.at[index];
    int id = a->tasks.count - 1;
    order_after(a, id, use->last_writer);
    insert_sorted(a->source->memory, &use->users, id);
    insert_sorted(a->owner, writes ? &a->tasks.at[id]->writes : &a->tasks.at[id]->reads, index);
    if (!writes) {
        insert_sorted(a->source->memory, &use->readers, id);
        return;
    }
    EACH (reader, use->readers) order_after(a, id, *reader);
    use->readers.count = 0;
    use->last_writer = id;
}

const task_size *find_task_sizes(const assembly *a) {
    enum { SMALL_SIZE = 8, SOME_THREADS = 4, LONG_CYCLES = 16000 };
    const routine *r = a->source;
    int64_t *symbols = NEW_ARRAY(r->memory, int64_t, r->symbols.count);
    EACH (size, r->symbols) {
        expr leaf = size->leaf;
        symbols[leaf->value.i] = leaf->low > SMALL_SIZE    ? leaf->low
                                 : leaf->high < SMALL_SIZE ? leaf->high
                                                           : SMALL_SIZE;
    }
    symbols[a->made->threads_slot] = SOME_THREADS;
    tape_frame at = {symbols, .registers = NEW_ARRAY(r->memory, scalar, a->made->most_registers)};
    task_size *sizes = NEW_ARRAY(r->memory, task_size, a->tasks.count);
    for (int id = 0; id < a->tasks.count; id++) {
        scalar found[VARIANT_FORMULAS] = {0};
        EACH (way, a->tasks.at[id]->variants)
            if (!found[VARIANT_APPLIES].i) tape_run(way->formulas, &at, found);
        if (found[VARIANT_CYCLES].i >= LONG_CYCLES)
            sizes[id] =
                found[VARIANT_TILES].i >= SOME_THREADS ? TASK_FILLS_THREADS : TASK_LONG_AND_LONE;
    }
    return sizes;
}
