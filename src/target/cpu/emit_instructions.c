/* Primitives that are a target's own instructions. These take whole registers of 32-bit lanes, so a
 * narrower value is padded. */
#include "target/cpu/emitter.h"

#include <string.h>

enum { MOST_ARGUMENTS = 6 };

static int register_lanes(const emitter *self) { return self->target->shape.vector_bytes / 4; }

static LLVMValueRef whole_register(emitter *self, expr e) {
    int lanes = register_lanes(self), positions[MOST_LANES];
    if (e->lanes == 1 || e->lanes == lanes) return emit_lanes(self, e, lanes);
    for (int i = 0; i < lanes; i++) positions[i] = i % e->lanes;
    return LLVMBuildShuffleVector(self->builder, emit(self, e), emit(self, e),
                                  lane_numbers(self, FRIT_I32, lanes, positions), "");
}

/* Gives the arguments the types that the intrinsic has, which change between LLVM's versions. */
static LLVMValueRef call_on_bits(emitter *self, const char *name, int count, LLVMValueRef args[]) {
    LLVMTypeRef types[MOST_ARGUMENTS];
    LLVMGetParamTypes(
        LLVMIntrinsicGetType(self->context, LLVMLookupIntrinsicID(name, strlen(name)), NULL, 0),
        types);
    for (int i = 0; i < count; i++)
        args[i] = LLVMBuildBitCast(self->builder, args[i], types[i], "");
    return call_intrinsic(self, name, 0, NULL, count, args);
}

static LLVMValueRef emit_masked_pair(emitter *self, primitive op, LLVMValueRef args[]) {
    enum { CURRENT_ROUNDING = 4, LESSER_MAGNITUDE = 2 };
    int count = 2;
    if (op == OP_LIMIT) args[count++] = integer_value(self, FRIT_I32, LESSER_MAGNITUDE);
    args[count++] = args[0];
    args[count++] = integer_value(self, FRIT_U16, 0xFFFF);
    args[count++] = integer_value(self, FRIT_I32, CURRENT_ROUNDING);
    return call_on_bits(self,
                        op == OP_LIMIT ? "llvm.x86.avx512.mask.range.ps.512"
                                       : "llvm.x86.avx512.mask.scalef.ps.512",
                        count, args);
}

static LLVMValueRef emit_dot(emitter *self, frit_dtype part, LLVMValueRef args[]) {
    /* By the width of a vector: 16, 32 and 64 bytes. */
    static const char *const of_i16[] = {"llvm.x86.sse2.pmadd.wd", "llvm.x86.avx2.pmadd.wd",
                                         "llvm.x86.avx512.pmaddw.d.512"};
    static const char *const of_small_bytes[] = {"llvm.x86.ssse3.pmadd.ub.sw.128",
                                                 "llvm.x86.avx2.pmadd.ub.sw",
                                                 "llvm.x86.avx512.pmaddubs.w.512"};
    static const char *const of_bytes[] = {NULL, "llvm.x86.avx512.vpdpbusd.256",
                                           "llvm.x86.avx512.vpdpbusd.512"};
    int width = self->target->shape.vector_bytes / 32;
    if (part == FRIT_BF16 || self->target->shape.math.integer_part == FRIT_U8)
        return call_on_bits(
            self, part == FRIT_BF16 ? "llvm.x86.avx512bf16.dpbf16ps.512" : of_bytes[width], 3,
            (LLVMValueRef[]){args[2], args[0], args[1]});
    if (part == FRIT_U8) {
        /* The first bytes are below 128 here, so two products fit in an i16 and none saturates. */
        args[0] = call_on_bits(self, of_small_bytes[width], 2, args);
        args[1] = constant_value(self, FRIT_I16, 2 * register_lanes(self), (scalar){.i = 1});
    }
    return LLVMBuildAdd(self->builder, args[2], call_on_bits(self, of_i16[width], 2, args), "");
}

static LLVMValueRef on_registers(emitter *self, expr e, LLVMValueRef args[]) {
    if (is_neon(self))
        return e->op == OP_DOT ? emit_neon_dot(self, e, args) : emit_neon_shorten(self, args[0]);
    if (e->op == OP_DOT) return emit_dot(self, (frit_dtype)e->value.i, args);
    if (e->op == OP_SHORTEN)
        return call_on_bits(self, "llvm.x86.avx512bf16.cvtneps2bf16.512", 1, args);
    return emit_masked_pair(self, e->op, args);
}

LLVMValueRef emit_instruction(emitter *self, expr e) {
    LLVMBuilderRef b = self->builder;
    LLVMValueRef args[MOST_ARGUMENTS] = {0};
    for (int i = 0; i < e->count; i++) args[i] = whole_register(self, e->args[i]);
    LLVMValueRef wide = on_registers(self, e, args);
    wide = LLVMBuildBitCast(b, wide, type_for(self, e->type, register_lanes(self)), "");
    if (e->lanes == register_lanes(self)) return wide;
    return e->lanes == 1 ? LLVMBuildExtractElement(b, wide, integer_value(self, FRIT_I32, 0), "")
                         : LLVMBuildShuffleVector(b, wide, wide,
                                                  lane_numbers(self, FRIT_I32, e->lanes, NULL), "");
}
