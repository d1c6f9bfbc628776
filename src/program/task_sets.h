/* Sets of the tasks of one segment, by position. */
#pragma once

#include "program/program.h"

typedef struct task_set {
    uint64_t words[MOST_SEGMENT_TASKS / 64];
} task_set;

static inline bool task_set_has(const task_set *set, int position) {
    return set->words[position / 64] >> position % 64 & 1;
}

/* For each task of a segment other than the init step, those that cannot start before it ends. */
task_set *later_tasks(arena *memory, const task tasks[], int count);
/* Leaves in `set` what `other` has too. */
void task_set_narrow(task_set *set, const task_set *other);
