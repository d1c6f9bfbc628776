/* Kernels to machine code, through LLVM. */
#pragma once

#include "base/platform.h"
#include "kernel/kernel.h"
#include "program/program.h"

typedef struct cpu_target {
    machine shape;
    const char *triple, *processor, *features;
    unsigned needs; /* processor_feature bits */
} cpu_target;

/* Fails unless this processor runs it. NULL names the best that it runs. */
cpu_target cpu_target_named(const char *name, arena *memory);

/* Compiles on up to `threads` threads. The objects live in `owner`. */
void cpu_compile(const cpu_target *target, int count, const kernel codes[], int threads,
                 arena *owner, object_code out[]);
