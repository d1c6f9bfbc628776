/* A compiled program: object code, size formulas and a tree of task graphs. It is plain data and
 * refers to nothing of the compiler. */
#pragma once

#include "base/blob.h"
#include "base/host_run.h"
#include "expr/tape.h"

#include <frit/kernel.h>
#include <frit/session.h>

enum {
    MAX_THREADS = 256,
    MOST_SEGMENT_TASKS = 1024, /* but in the init step; it bounds the work of ordering them */
};

/* Runs tiles `begin` to `end`, of which there is at least one. Returns 0, or the number, from 1,
 * of a check that failed, with its details in `found`. */
typedef int kernel_function(void *const buffers[], const int64_t sizes[], int64_t begin,
                            int64_t end, void *scratch, int64_t found[MAX_DETAILS]);
#define KERNEL_SYMBOL "kernel"

/* A relocatable ELF file that defines KERNEL_SYMBOL. */
typedef struct object_code {
    const void *bytes;
    size_t size;
} object_code;

typedef enum storage_place {
    PLACE_INPUT,
    PLACE_OUTPUT,
    PLACE_CONSTANT,
    PLACE_VARIABLE,
    PLACE_ARENA,
    PLACE_DYNAMIC, /* allocated during the run */
    PLACE_SEGMENT, /* the same, but in one block with the others that only its segment uses */
} storage_place;

typedef struct storage {
    storage_place where;
    int index; /* of the input, output or variable, or its position in the arena or the block */
    frit_dtype dtype;
    const char *type; /* "f32[batch,4]", with its axes as they are stored */

    /* In the arena, or in a segment's block. */
    int_list below;   /* positions of storages that it has to lie above */
    bool conditional; /* a run may never come to it, and so has an allocation for it too */

    /* Of a constant. */
    blob *data; /* NULL if the init step computes it, and once the program is loaded */
    size_t bytes;
    bool lasts; /* runs read it, and not only the init step */
} storage;

/* The outputs of a variant's formulas. */
enum { VARIANT_APPLIES, VARIANT_TILES, VARIANT_SCRATCH_BYTES, VARIANT_CYCLES, VARIANT_FORMULAS };

/* One way to do a task, for the sizes that it applies to. */
typedef struct variant {
    const tape *formulas;
    int_list buffers; /* storages */
    int_list sizes;   /* slots of symbols */
    int object;
    string_list messages;             /* of its checks */
    host_function *host;              /* instead of the object, if not NULL */
    const void *context;              /* without `host`: a kernel in C that takes a GPU's tensors */
    const struct vendor_task *vendor; /* instead of either, on a GPU; or NULL */
    int block_threads;                /* of an object for a GPU */
    const char *label;                /* stands before the message of a kernel in C */
} variant;

/* The outputs of a task's `work`, as loop/work.h has them. */
enum { WORK_OPERATIONS, WORK_BYTES, WORK_WEIGHT_BYTES, WORK_FORMULAS };

typedef struct task {
    int id;                 /* in the whole program */
    LIST(variant) variants; /* the first that applies is run, if any does */
    int alike;              /* position in the segment of the first task with the same formulas */
    int_list after, before; /* positions in the segment of those that it waits for and holds up */
    int_list reads, writes; /* storages */
    string_list nodes, operators; /* the second are the nodes' distinct types */
    const char *engine, *package, *border, *loops;
    const tape *work; /* NULL in the init step, as is the next */
    const char *arithmetic;
} task;

/* Its formulas are the bytes; and of an output its rank, `rank` sizes, and its strides if it has
 * any. */
typedef struct allocation {
    int storage;
    int rank;
    bool strided;
} allocation;

typedef struct program_transfer {
    int from, to;
    bool append;
} program_transfer;

typedef enum step_kind {
    STEP_NONE,
    STEP_MEASURE,
    STEP_BRANCH,
    STEP_REPEAT,
    STEP_HAND_OVER
} step_kind;

typedef LIST(struct program_segment) program_block;

/* Checks sizes, allocates, runs a graph of tasks, and takes one step on the host. */
typedef struct program_segment {
    int id;
    const tape *sizes; /* makes the checks, and gives the formulas of each allocation in turn */
    int first_size, size_count; /* of its outputs; those before are the checks */
    LIST(allocation) allocations;
    int_list own_storages; /* those in its block, from the bottom up */
    LIST(task) tasks;
    bool updates_variables;
    bool in_background; /* its one task starts or finishes a kernel that works there */

    step_kind step;
    const tape *formulas; /* a condition, or the new values of `symbols` */
    int_list symbols;
    int measured;
    LIST(program_transfer) transfers;
    program_block body;
} program_segment;

typedef LIST(frit_port) port_list;

typedef struct signature {
    port_list inputs, outputs;
} signature;

typedef struct input_binding {
    bool as_it_lies;          /* the program knows its strides, so it is never copied */
    bool flat;                /* its count of elements is its one size */
    int rank;                 /* 0 if its value was compiled in */
    int slots[FRIT_MAX_RANK]; /* of the symbol that each axis gives, or -1 */
} input_binding;

typedef struct program_variable {
    const char *name;
    frit_tensor form;
} program_variable;

typedef enum state_update {
    STATE_REPLACED,  /* the output is written as any other */
    STATE_UNCHANGED, /* it is the input, and is not written */
    STATE_EXTENDED,  /* it lies over the input, and only what follows that is written */
} state_update;

/* An output that is the next run's input. One that is extended has room to spare along `axis`:
 * its strides are as if the size of that axis were the symbol in `pitch_slot`. */
typedef struct program_state {
    int input, output;
    state_update update;
    int axis, pitch_slot;    /* -1 for the slot if there is no such axis */
    const tape *first_shape; /* in the sizes of the other inputs; those that they lack are 0 */
    const tape *length;      /* of the output, along `axis` */
} program_state;

typedef LIST(program_state) state_list;

/* An output that tasks write to the storage of an input, which the run puts in its buffer. */
typedef struct overwrite {
    int input, output;
} overwrite;

/* The positions of the two ports that an `option` names. */
overwrite ports_paired(const signature *ports, frit_state names, const char *option, arena *memory);

typedef struct symbol_facts {
    int64_t nearest_to_one;
    int_list segments; /* ids of those whose sizes it decides; only if a step sets it */
} symbol_facts;

typedef struct program_node {
    const char *name, *engine;
} program_node;

/* The kinds of product that some processors have instructions for. */
typedef enum narrow_product { PRODUCT_OF_BYTES = 1, PRODUCT_OF_BF16 = 2 } narrow_product;

/* program/coding.c lists each field of this file once more. */
typedef struct program {
    const char *target;
    int gpu_architecture;     /* 90 for "cuda:sm_90"; 0 if it is for a processor */
    unsigned narrow_products; /* the bits of those that it has */
    LIST(program_node) nodes;
    signature ports;
    LIST(input_binding) inputs;
    LIST(program_variable) variables;
    state_list states;
    LIST(overwrite) overwrites;
    LIST(storage) storages;
    int_list input_storages;
    LIST(object_code) objects;
    LIST(frit_kernel *) background_kernels; /* of its tasks, each once */

    string_list symbol_names; /* by slot; NULL for those that users cannot bind */
    symbol_facts *symbols;
    int threads_slot;
    bool draws; /* random numbers, from the symbols in these two slots */
    int run_slot, entropy_slot;

    int_list arena_storages; /* from the bottom up */
    int lone_storages;       /* the first of those, which lie below all that follow */
    const tape *arena_bytes; /* of each of those */

    program_segment init; /* fills constants; it runs once, on loading */
    arena *init_memory;   /* holds the constants until the program is loaded */
    program_block root;

    int segment_count;
    int most_registers,
        most_formulas; /* of any tape; the second is at least the count of symbols */
} program;

program *program_new(arena *owner);
/* By object, after the first task that has it: "frit_3 MatMul+Add (layer/dense)". */
const char **kernel_names(const program *p, arena *memory);
/* "MatMul+Add", cut short after a few. */
const char *operators_title(string_list operators, arena *memory);
