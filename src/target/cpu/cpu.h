/* Kernels to machine code, through LLVM. */
#pragma once

#include "kernel/kernel.h"
#include "target/cpu/targets.h"

/* What one thread keeps from kernel to kernel. Set `target` and leave the rest zero. */
typedef struct cpu_compiler {
    const cpu_target *target;
    void *machine;
} cpu_compiler;

/* It works in the kernel's arena, and the object lives in `owner`. */
object_code cpu_compile(cpu_compiler *self, const kernel *code, arena *owner);
void cpu_compiler_free(cpu_compiler *self);
/* Takes LLVM's 50 MB of code, and the heap that it has freed, out of the process's memory. */
void cpu_compiler_rest(void);
