/* What the files that put a program together share. */
#pragma once

#include "compile/compile.h"

/* One way to run a group, as an engine gives it. */
typedef struct recipe {
    buffer_list buffers;
    variant code; /* all but its buffers */
} recipe;

typedef LIST(recipe) recipe_list;

typedef struct engine {
    const char *name;
    recipe_list (*prepare)(void *context, group *kernel, const char **out_loops);
    void *context;
} engine;

/* Compiles the routine's groups on the threads that the options allow. */
engine generate_kernels(routine *r, const compile_options *options, program *made, arena *owner);
/* Whether the stage is a call that has no generated kernel. */
bool calls_out(const stage *s);
recipe call_recipe(const stage *s, program *whole, arena *owner);
/* The formulas of a variant in C that always applies. */
const tape *host_formulas(arena *owner, expr tiles, size_t scratch_bytes, expr cycles);
/* Its stages, for a plan. */
const char *group_text(const group *kernel, arena *owner);

/* When a storage is in use, in the ids of tasks. */
typedef struct usage {
    buffer *tensor;
    int last_writer;  /* -1 before the first */
    int_list readers; /* since then */
    int_list users;   /* all, in order */
    int held_until;   /* it is in use when tasks below this id start, though they do not use it */
} usage;

typedef struct assembly {
    routine *source;
    program *made;
    arena *owner;
    engine runs_on;
    map storages;         /* by buffer: its number */
    LIST(usage) usages;   /* by storage */
    LIST(task *) tasks;   /* by id */
    int_list first_tasks; /* by task: the id of the first in its segment */
    map operators;        /* by the name of a node: its type */
    int latest_effect;    /* one more than the id of the latest task with effects */
    int depth;            /* of the block at hand */
} assembly;

void assemble(assembly *a);
/* What plans and profiles say of the program's nodes, and then of each task. */
void describe_nodes(assembly *a);
void describe_task(assembly *a, task *made, const group *kernel);
void describe_work(assembly *a, task *made, const group *kernel);
/* Fills in the program's states. With `in_place`, it rewrites those that grow or do not change. */
void plan_states(routine *r, state_list states, bool in_place, program *made, arena *owner);
/* Makes variables of the inputs that outputs are computed over, and lists them in the program. */
void plan_overwrites(routine *r, name_pairs in_place, program *made, arena *owner);

/* A tape that the program's frames have room for. */
const tape *program_formulas(program *made, arena *owner, int count, const expr outputs[]);
/* Whether an action sets one of its sizes. */
bool has_varying_size(const buffer *tensor);

/* Makes the latest task wait for the earlier uses of storage `index`, which it reads or writes. */
void order_access(assembly *a, int index, bool writes);
/* Makes task `id` wait for task `earlier`, if they are in one segment. */
void order_after(assembly *a, int id, int earlier);
typedef enum task_size { TASK_SMALL, TASK_FILLS_THREADS, TASK_LONG_AND_LONE } task_size;

/* By task id: what it is even when symbolic sizes are small. */
const task_size *find_task_sizes(const assembly *a);
/* Gives each storage of the arena, and of each segment's block, its place among the others. */
void plan_memory(assembly *a);
