/* What the files that write LLVM IR share. They only read expressions, so kernels can be emitted
 * side by side. */
#pragma once

#include "target/cpu/cpu.h"

#include <llvm-c/Core.h>

typedef struct emitter {
    arena *memory;
    const cpu_target *target;
    const kernel *code;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMValueRef function, found;
    LLVMValueRef *pointers; /* by argument */
    expr innermost;         /* the counter of the loop being written, if it has none inside */
    map fixed;              /* the values of symbols and counters */
    map registers;          /* the addresses of what steps assign */
    map values;             /* of the expressions of this step */
} emitter;

static inline bool is_neon(const emitter *self) { return self->target->needs & HAS_AARCH64; }

/* Defines KERNEL_SYMBOL in the emitter's module. */
void emit_kernel(emitter *self);

LLVMTypeRef type_for(const emitter *self, frit_dtype type, int lanes);
LLVMValueRef emit(emitter *self, expr e);
/* A scalar is repeated across the lanes. */
LLVMValueRef emit_lanes(emitter *self, expr e, int lanes);
LLVMValueRef call_intrinsic(emitter *self, const char *name, int type_count, LLVMTypeRef types[],
                            int count, LLVMValueRef args[]);
LLVMValueRef constant_value(const emitter *self, frit_dtype type, int lanes, scalar value);
LLVMValueRef integer_value(const emitter *self, frit_dtype type, int64_t value);
/* `positions`, or if that is NULL, 0, 1, 2 and so on. */
LLVMValueRef lane_numbers(const emitter *self, frit_dtype type, int lanes, const int positions[]);
LLVMBasicBlockRef new_block(const emitter *self);

/* A primitive that is one of the target's own instructions. */
LLVMValueRef emit_instruction(emitter *self, expr e);
/* These two take whole registers. */
LLVMValueRef emit_neon_dot(emitter *self, expr e, const LLVMValueRef args[]);
LLVMValueRef emit_neon_shorten(emitter *self, LLVMValueRef value);

LLVMValueRef emit_load(emitter *self, expr e);
/* `place` is the load that would read what is written. */
void emit_store(emitter *self, expr place, LLVMValueRef value);
void emit_prefetch(emitter *self, expr place);
LLVMValueRef emit_check(emitter *self, expr e);
