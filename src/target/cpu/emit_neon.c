/* AArch64's dot products. Each operand is four words, and so is the total. */
#include "target/cpu/emitter.h"

static LLVMTypeRef bf16_vector(const emitter *self, unsigned lanes) {
    return LLVMVectorType(LLVMBFloatTypeInContext(self->context), lanes);
}

LLVMValueRef emit_neon_shorten(emitter *self, LLVMValueRef value) {
    return LLVMBuildFPTrunc(self->builder, value, bf16_vector(self, 4), "");
}

static LLVMValueRef pick(emitter *self, LLVMValueRef vector, int lanes, const int positions[]) {
    return LLVMBuildShuffleVector(self->builder, vector, vector,
                                  lane_numbers(self, FRIT_I32, lanes, positions), "");
}

static LLVMValueRef as(emitter *self, LLVMValueRef value, frit_dtype type) {
    return LLVMBuildBitCast(self->builder, value, type_for(self, type, 16 / dtype_size(type)), "");
}

/* A word in the first lane, where an instruction can name it. The fence costs nothing, and stops
 * LLVM from making an LD1R of its load, which takes a vector unit and an addition for the address.
 */
static LLVMValueRef in_first_lane(emitter *self, expr word, frit_dtype element) {
    LLVMValueRef real =
        LLVMBuildBitCast(self->builder, emit(self, word), type_for(self, FRIT_F32, 1), "");
    LLVMTypeRef type = type_for(self, FRIT_F32, 4);
    LLVMValueRef vector = LLVMBuildInsertElement(self->builder, LLVMGetPoison(type), real,
                                                 integer_value(self, FRIT_I32, 0), "");
    return as(self, call_intrinsic(self, "llvm.arithmetic.fence", 1, &type, 1, &vector), element);
}

static bool is_lone_word(expr e) { return e->op == OP_LOAD && e->lanes == 1; }

static LLVMValueRef widening_product(emitter *self, frit_dtype wide, LLVMValueRef x,
                                     LLVMValueRef y) {
    return call_intrinsic(self, "llvm.aarch64.neon.smull", 1,
                          (LLVMTypeRef[]){type_for(self, wide, 16 / dtype_size(wide))}, 2,
                          (LLVMValueRef[]){x, y});
}

static LLVMValueRef half_of_words(emitter *self, LLVMValueRef words, bool high) {
    LLVMValueRef shift = constant_value(self, FRIT_I32, 4, (scalar){.i = high ? 16 : 0});
    return LLVMBuildTrunc(self->builder, LLVMBuildLShr(self->builder, words, shift, ""),
                          type_for(self, FRIT_I16, 4), "");
}

/* Two SMLALs. The rows of a tile share the work of parting the right operand's words. */
static LLVMValueRef dot_of_i16(emitter *self, expr e, const LLVMValueRef args[]) {
    LLVMValueRef total = args[2];
    for (int part = 0; part < 2; part++) {
        LLVMValueRef factors[2];
        for (int i = 0; i < 2; i++)
            factors[i] = is_lone_word(e->args[i])
                             ? pick(self, in_first_lane(self, e->args[i], FRIT_I16), 4,
                                    (int[]){part, part, part, part})
                             : half_of_words(self, args[i], part);
        total = LLVMBuildAdd(self->builder, total,
                             widening_product(self, FRIT_I32, factors[0], factors[1]), "");
    }
    return total;
}

/* The first bytes are below 128, so they count as signed and two products fit in an i16. */
static LLVMValueRef dot_of_small_bytes(emitter *self, const LLVMValueRef args[]) {
    LLVMValueRef halves[2];
    for (int half = 0; half < 2; half++) {
        int positions[8];
        for (int i = 0; i < 8; i++) positions[i] = 8 * half + i;
        halves[half] =
            widening_product(self, FRIT_I16, pick(self, as(self, args[0], FRIT_I8), 8, positions),
                             pick(self, as(self, args[1], FRIT_I8), 8, positions));
    }
    LLVMTypeRef types[] = {LLVMTypeOf(args[2]), LLVMTypeOf(halves[0])};
    LLVMValueRef pairs = call_intrinsic(self, "llvm.aarch64.neon.addp", 1, &types[1], 2, halves);
    return LLVMBuildAdd(self->builder, args[2],
                        call_intrinsic(self, "llvm.aarch64.neon.saddlp", 2, types, 1, &pairs), "");
}

LLVMValueRef emit_neon_dot(emitter *self, expr e, const LLVMValueRef args[]) {
    frit_dtype part = (frit_dtype)e->value.i;
    if (part == FRIT_I16) return dot_of_i16(self, e, args);
    if (part == FRIT_U8) return dot_of_small_bytes(self, args);
    LLVMTypeRef types[] = {LLVMTypeOf(args[2]),
                           part == FRIT_BF16 ? bf16_vector(self, 8) : type_for(self, part, 16)};
    /* Only the last operand can be a lane. */
    int last = e->args[0]->lanes > 1;
    LLVMValueRef shared =
        is_lone_word(e->args[last])
            ? pick(self, in_first_lane(self, e->args[last], e->type), 4, (int[4]){0})
            : as(self, args[last], e->type);
    return call_intrinsic(
        self, part == FRIT_BF16 ? "llvm.aarch64.neon.bfdot" : "llvm.aarch64.neon.sdot", 2, types, 3,
        (LLVMValueRef[]){args[2], LLVMBuildBitCast(self->builder, args[!last], types[1], ""),
                         LLVMBuildBitCast(self->builder, shared, types[1], "")});
}
