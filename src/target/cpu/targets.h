/* The processors that Frit generates code for. */
#pragma once

#include "base/platform.h"
#include "kernel/machine.h"
#include "program/program.h"

typedef struct cpu_target {
    machine shape;
    const char *triple, *processor, *features;
    unsigned needs; /* processor_feature bits */
    unsigned
        speeds_up; /* the narrow_product that it adds to the variant before it; 0 for a level */
} cpu_target;

/* With the cache that such processors usually have. */
cpu_target cpu_target_named(const char *name, arena *memory);
/* With this processor's cache. It fails unless that runs it. NULL names the best that it runs. */
cpu_target cpu_target_here(const char *name, arena *memory);

typedef struct target_choice {
    cpu_target target;
    bool only_if_it_helps; /* it is a variant of a level that was named */
} target_choice;

typedef LIST(target_choice) target_choices;

/* Of names between commas, or with NULL every level. Each comes after those that it betters. */
target_choices cpu_targets_named(const char *names, arena *memory);

const char *cpu_compiler_version(arena *memory);
