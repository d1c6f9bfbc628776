/* The transitive closure of a task graph. */
#include "program/task_sets.h"

task_set *later_tasks(arena *memory, const task tasks[], int count) {
    task_set *later = NEW_ARRAY(memory, task_set, count);
    for (int i = count - 1; i >= 0; i--)
        EACH (next, tasks[i].before) {
            later[i].words[*next / 64] |= UINT64_C(1) << *next % 64;
            for (int w = 0; w < COUNT_OF(later->words); w++)
                later[i].words[w] |= later[*next].words[w];
        }
    return later;
}

void task_set_narrow(task_set *set, const task_set *other) {
    for (int w = 0; w < COUNT_OF(set->words); w++) set->words[w] &= other->words[w];
}
