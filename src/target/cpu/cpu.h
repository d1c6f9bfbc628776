/* Kernels to machine code, through LLVM. */
#pragma once

#include "kernel/kernel.h"
#include "target/cpu/targets.h"

/* What one thread keeps from kernel to kernel. Set the first two and leave the rest zero. */
typedef struct cpu_compiler {
    const cpu_target *target;
    bool keeps_ir;
    const char *ir; /* with that: the latest kernel as LLVM gets it, in the arena of its object */
    void *machine;
} cpu_compiler;

/* Comes before any other use of LLVM. It fails unless there is room, for as long as `memory` lives.
 */
void cpu_compiler_start(arena *memory);
/* It works in the kernel's arena, and the object lives in `owner`. */
object_code cpu_compile(cpu_compiler *self, const kernel *code, arena *owner);
void cpu_compiler_free(cpu_compiler *self);
/* Forks must be held off. */
const char *cpu_disassemble(const cpu_target *target, object_code object, arena *memory);
/* Takes LLVM's 50 MB of code, and the heap that it has freed, out of the process's memory. */
void cpu_compiler_rest(void);
