/* Each primitive as LLVM IR, the same for scalars and vectors. */
#include "target/cpu/emitter.h"

#include <string.h>

LLVMTypeRef type_for(const emitter *self, frit_dtype type, int lanes) {
    LLVMTypeRef element =
        type == FRIT_F32   ? LLVMFloatTypeInContext(self->context)
        : type == FRIT_F64 ? LLVMDoubleTypeInContext(self->context)
        : type == FRIT_F16
            ? LLVMHalfTypeInContext(self->context)
            : LLVMIntTypeInContext(self->context,
                                   type == FRIT_BOOL ? 1 : 8 * (unsigned)dtype_size(type));
    return lanes > 1 ? LLVMVectorType(element, (unsigned)lanes) : element;
}

LLVMValueRef constant_value(const emitter *self, frit_dtype type, int lanes, scalar value) {
    LLVMTypeRef element = type_for(self, type, 1);
    LLVMValueRef all[MOST_LANES];
    all[0] = dtype_is_float(type) ? LLVMConstReal(element, value.f)
                                  : LLVMConstInt(element, value.u, dtype_is_signed(type));
    for (int i = 1; i < lanes; i++) all[i] = all[0];
    return lanes > 1 ? LLVMConstVector(all, (unsigned)lanes) : all[0];
}

LLVMValueRef integer_value(const emitter *self, frit_dtype type, int64_t value) {
    return constant_value(self, type, 1, (scalar){.i = value});
}

/* The integer `value` in the type and lanes of `e`. */
static LLVMValueRef like(const emitter *self, expr e, int64_t value) {
    return constant_value(self, e->type, e->lanes,
                          scalar_convert((scalar){.i = value}, FRIT_I64, e->type));
}

LLVMValueRef lane_numbers(const emitter *self, frit_dtype type, int lanes, const int positions[]) {
    LLVMValueRef all[MOST_LANES];
    for (int i = 0; i < lanes; i++)
        all[i] = integer_value(self, type, positions ? positions[i] : i);
    return LLVMConstVector(all, (unsigned)lanes);
}

LLVMValueRef emit_lanes(emitter *self, expr e, int lanes) {
    LLVMValueRef value = emit(self, e);
    if (e->lanes == lanes) return value;
    LLVMValueRef nothing = LLVMGetPoison(type_for(self, e->type, lanes));
    LLVMValueRef first =
        LLVMBuildInsertElement(self->builder, nothing, value, integer_value(self, FRIT_I32, 0), "");
    return LLVMBuildShuffleVector(self->builder, first, nothing,
                                  LLVMConstNull(type_for(self, FRIT_I32, lanes)), "");
}

LLVMValueRef call_intrinsic(emitter *self, const char *name, int type_count, LLVMTypeRef types[],
                            int count, LLVMValueRef args[]) {
    LLVMValueRef function = LLVMGetIntrinsicDeclaration(
        self->module, LLVMLookupIntrinsicID(name, strlen(name)), types, (size_t)type_count);
    return LLVMBuildCall2(self->builder, LLVMGlobalGetValueType(function), function, args,
                          (unsigned)count, "");
}

static LLVMValueRef call_on(emitter *self, const char *name, int count, LLVMValueRef args[]) {
    return call_intrinsic(self, name, 1, (LLVMTypeRef[]){LLVMTypeOf(args[0])}, count, args);
}

/* x86's instruction gives its second operand if either is NaN, so only the first needs a test. */
static LLVMValueRef emit_extreme(emitter *self, expr e, LLVMValueRef args[]) {
    LLVMBuilderRef b = self->builder;
    if (self->target->shape.nan_extremes)
        return call_on(self, e->op == OP_MIN ? "llvm.minimum" : "llvm.maximum", 2, args);
    LLVMValueRef wins =
        LLVMBuildFCmp(b, e->op == OP_MIN ? LLVMRealOLT : LLVMRealOGT, args[1], args[0], "");
    LLVMValueRef extreme = LLVMBuildSelect(b, wins, args[1], args[0], "");
    return LLVMBuildSelect(b, LLVMBuildFCmp(b, LLVMRealUNO, args[1], args[1], ""), args[1], extreme,
                           "");
}

static LLVMValueRef emit_library_call(emitter *self, expr e, LLVMValueRef args[]) {
    LLVMBuilderRef b = self->builder;
    LLVMTypeRef real = type_for(self, FRIT_F64, 1);
    LLVMTypeRef type =
        LLVMFunctionType(real, (LLVMTypeRef[]){real, real}, (unsigned)e->count, false);
    const char *name = libm_table[e->value.i].name;
    LLVMValueRef function = LLVMGetNamedFunction(self->module, name);
    if (!function) function = LLVMAddFunction(self->module, name, type);
    if (e->lanes == 1) return LLVMBuildCall2(b, type, function, args, (unsigned)e->count, "");
    LLVMValueRef all = args[0];
    for (int i = 0; i < e->lanes; i++) {
        LLVMValueRef lane = integer_value(self, FRIT_I32, i), own[2];
        for (int j = 0; j < e->count; j++) own[j] = LLVMBuildExtractElement(b, args[j], lane, "");
        all = LLVMBuildInsertElement(
            b, all, LLVMBuildCall2(b, type, function, own, (unsigned)e->count, ""), lane, "");
    }
    return all;
}

static LLVMValueRef emit_real(emitter *self, expr e, LLVMValueRef args[]) {
    LLVMBuilderRef b = self->builder;
    switch (e->op) {
    case OP_ADD: return LLVMBuildFAdd(b, args[0], args[1], "");
    case OP_SUB: return LLVMBuildFSub(b, args[0], args[1], "");
    case OP_MUL: return LLVMBuildFMul(b, args[0], args[1], "");
    case OP_DIV: return LLVMBuildFDiv(b, args[0], args[1], "");
    case OP_FMA:
        if (self->target->shape.math.fma) return call_on(self, "llvm.fma", 3, args);
        return LLVMBuildFAdd(b, LLVMBuildFMul(b, args[0], args[1], ""), args[2], "");
    case OP_NEG: return LLVMBuildFNeg(b, args[0], "");
    case OP_ABS: return call_on(self, "llvm.fabs", 1, args);
    case OP_MIN:
    case OP_MAX: return emit_extreme(self, e, args);
    case OP_FLOOR: return call_on(self, "llvm.floor", 1, args);
    case OP_CEIL: return call_on(self, "llvm.ceil", 1, args);
    case OP_ROUND: return call_on(self, "llvm.roundeven", 1, args);
    case OP_SQRT: return call_on(self, "llvm.sqrt", 1, args);
    case OP_CALL: return emit_library_call(self, e, args);
    default: fail(self->memory, FRIT_INTERNAL, "\"%s\" has no instruction", primitives[e->op].text);
    }
}

/* No divisor traps: 0 gives 0, and -1 wraps. */
static LLVMValueRef emit_division(emitter *self, expr e, LLVMValueRef args[]) {
    LLVMBuilderRef b = self->builder;
    LLVMValueRef zero = like(self, e, 0), one = like(self, e, 1);
    bool is_signed = dtype_is_signed(e->type);
    LLVMValueRef by_zero = LLVMBuildICmp(b, LLVMIntEQ, args[1], zero, "");
    LLVMValueRef negates =
        is_signed ? LLVMBuildICmp(b, LLVMIntEQ, args[1], like(self, e, -1), "") : by_zero;
    LLVMValueRef divisor =
        LLVMBuildSelect(b, LLVMBuildOr(b, by_zero, negates, ""), one, args[1], "");
    if (e->op == OP_REM)
        return LLVMBuildBinOp(b, is_signed ? LLVMSRem : LLVMURem, args[0], divisor, "");
    LLVMValueRef quotient =
        LLVMBuildBinOp(b, is_signed ? LLVMSDiv : LLVMUDiv, args[0], divisor, "");
    quotient = LLVMBuildSelect(b, negates, LLVMBuildNeg(b, quotient, ""), quotient, "");
    return LLVMBuildSelect(b, by_zero, zero, quotient, "");
}

static LLVMValueRef emit_floor_division(emitter *self, expr e, LLVMValueRef args[]) {
    LLVMBuilderRef b = self->builder;
    LLVMValueRef divisor = args[1];
    if (!is_constant(e->args[1]))
        divisor = call_on(self, "llvm.smax", 2, (LLVMValueRef[]){divisor, like(self, e, 1)});
    /* Below zero, the quotient is the complement of the complement's. */
    LLVMValueRef sign =
        e->args[0]->low >= 0 ? NULL : LLVMBuildAShr(b, args[0], like(self, e, 63), "");
    if (!sign)
        return LLVMBuildBinOp(b, e->op == OP_MOD ? LLVMURem : LLVMUDiv, args[0], divisor, "");
    LLVMValueRef quotient = LLVMBuildXor(
        b, LLVMBuildUDiv(b, LLVMBuildXor(b, args[0], sign, ""), divisor, ""), sign, "");
    return e->op == OP_MOD ? LLVMBuildSub(b, args[0], LLVMBuildMul(b, quotient, divisor, ""), "")
                           : quotient;
}

static LLVMValueRef emit_integer(emitter *self, expr e, LLVMValueRef args[]) {
    static const LLVMOpcode plain[] = {[OP_ADD] = LLVMAdd, [OP_SUB] = LLVMSub, [OP_MUL] = LLVMMul,
                                       [OP_AND] = LLVMAnd, [OP_OR] = LLVMOr,   [OP_XOR] = LLVMXor};
    LLVMBuilderRef b = self->builder;
    bool is_signed = dtype_is_signed(e->type);
    if ((int)e->op < COUNT_OF(plain) && plain[e->op])
        return LLVMBuildBinOp(b, plain[e->op], args[0], args[1], "");
    switch (e->op) {
    case OP_FMA: return LLVMBuildAdd(b, LLVMBuildMul(b, args[0], args[1], ""), args[2], "");
    case OP_DIV:
    case OP_REM: return emit_division(self, e, args);
    case OP_FLOOR_DIV:
    case OP_MOD: return emit_floor_division(self, e, args);
    case OP_NEG: return LLVMBuildNeg(b, args[0], "");
    case OP_NOT: return LLVMBuildNot(b, args[0], "");
    case OP_ABS:
        args[1] = integer_value(self, FRIT_BOOL, 0);
        return is_signed ? call_on(self, "llvm.abs", 2, args) : args[0];
    case OP_MIN: return call_on(self, is_signed ? "llvm.smin" : "llvm.umin", 2, args);
    case OP_MAX: return call_on(self, is_signed ? "llvm.smax" : "llvm.umax", 2, args);
    case OP_SHL:
    case OP_SHR:
        return LLVMBuildBinOp(
            b,
            e->op == OP_SHL ? LLVMShl
            : is_signed     ? LLVMAShr
                            : LLVMLShr,
            args[0], LLVMBuildAnd(b, args[1], like(self, e, 8 * dtype_size(e->type) - 1), ""), "");
    default: return args[0]; /* the roundings */
    }
}

static LLVMValueRef emit_comparison(emitter *self, expr e, LLVMValueRef args[]) {
    static const LLVMRealPredicate real[] = {LLVMRealOEQ, LLVMRealOLT, LLVMRealOLE};
    static const LLVMIntPredicate whole[][3] = {{LLVMIntEQ, LLVMIntULT, LLVMIntULE},
                                                {LLVMIntEQ, LLVMIntSLT, LLVMIntSLE}};
    frit_dtype type = e->args[0]->type;
    int which = (int)e->op - OP_EQ;
    if (dtype_is_float(type))
        return LLVMBuildFCmp(self->builder, real[which], args[0], args[1], "");
    return LLVMBuildICmp(self->builder, whole[dtype_is_signed(type)][which], args[0], args[1], "");
}

/* LLVM's own saturating conversion goes lane by lane on x86. */
static LLVMValueRef emit_float_to_integer(emitter *self, expr e, LLVMValueRef value) {
    LLVMBuilderRef b = self->builder;
    frit_dtype from = e->args[0]->type;
    if (is_neon(self))
        return call_intrinsic(
            self, dtype_is_signed(e->type) ? "llvm.fptosi.sat" : "llvm.fptoui.sat", 2,
            (LLVMTypeRef[]){type_for(self, e->type, e->lanes), LLVMTypeOf(value)}, 1, &value);
    scalar lowest = scalar_lowest(e->type), highest = scalar_highest(e->type);
    LLVMValueRef low = constant_value(self, from, e->lanes, (scalar){.f = (double)lowest.i});
    LLVMValueRef high = constant_value(self, from, e->lanes, (scalar){.f = (double)highest.u});
    LLVMValueRef whole = LLVMBuildCast(b, dtype_is_signed(e->type) ? LLVMFPToSI : LLVMFPToUI, value,
                                       type_for(self, e->type, e->lanes), "");
    whole = LLVMBuildSelect(b, LLVMBuildFCmp(b, LLVMRealOGE, value, high, ""),
                            constant_value(self, e->type, e->lanes, highest), whole, "");
    whole = LLVMBuildSelect(b, LLVMBuildFCmp(b, LLVMRealOGT, value, low, ""), whole,
                            constant_value(self, e->type, e->lanes, lowest), "");
    if (!lowest.i) return whole;
    return LLVMBuildSelect(b, LLVMBuildFCmp(b, LLVMRealUNO, value, value, ""), like(self, e, 0),
                           whole, "");
}

static LLVMValueRef emit_cast(emitter *self, expr e, LLVMValueRef value) {
    LLVMBuilderRef b = self->builder;
    frit_dtype from = e->args[0]->type;
    LLVMTypeRef to = type_for(self, e->type, e->lanes);
    if (dtype_is_float(from))
        return dtype_is_float(e->type) ? LLVMBuildFPCast(b, value, to, "")
                                       : emit_float_to_integer(self, e, value);
    if (!dtype_is_float(e->type)) return LLVMBuildIntCast2(b, value, to, dtype_is_signed(from), "");
    return LLVMBuildCast(b, dtype_is_signed(from) ? LLVMSIToFP : LLVMUIToFP, value, to, "");
}

static LLVMValueRef emit_shuffle(emitter *self, expr e) {
    int lanes = e->args[0]->lanes > e->args[1]->lanes ? e->args[0]->lanes : e->args[1]->lanes;
    if (lanes == 1) lanes = e->lanes;
    LLVMValueRef a = emit_lanes(self, e->args[0], lanes),
                 other = emit_lanes(self, e->args[1], lanes);
    if (e->lanes == 1)
        return LLVMBuildExtractElement(self->builder, a,
                                       integer_value(self, FRIT_I32, *(const int *)e->ref), "");
    return LLVMBuildShuffleVector(self->builder, a, other,
                                  lane_numbers(self, FRIT_I32, e->lanes, e->ref), "");
}

static LLVMValueRef emit_operation(emitter *self, expr e) {
    LLVMBuilderRef b = self->builder;
    LLVMValueRef args[3] = {0};
    for (int i = 0; i < e->count; i++)
        args[i] = e->op == OP_SELECT && i == 0 ? emit(self, e->args[0])
                                               : emit_lanes(self, e->args[i], e->lanes);
    LLVMTypeRef type = type_for(self, e->type, e->lanes), half = type_for(self, FRIT_F16, e->lanes);
    switch (e->op) {
    case OP_SELECT: return LLVMBuildSelect(b, args[0], args[1], args[2], "");
    case OP_EQ:
    case OP_LT:
    case OP_LE: return emit_comparison(self, e, args);
    case OP_CAST: return emit_cast(self, e, args[0]);
    case OP_BITCAST: return LLVMBuildBitCast(b, args[0], type, "");
    case OP_ENCODE: return LLVMBuildBitCast(b, LLVMBuildFPTrunc(b, args[0], half, ""), type, "");
    case OP_DECODE: return LLVMBuildFPExt(b, LLVMBuildBitCast(b, args[0], half, ""), type, "");
    default:
        return dtype_is_float(e->type) ? emit_real(self, e, args) : emit_integer(self, e, args);
    }
}

static LLVMValueRef emit_leaf(emitter *self, expr e) {
    LLVMValueRef value = map_get(&self->fixed, e), address = map_get(&self->registers, e);
    if (!value && !address)
        fail(self->memory, FRIT_INTERNAL, "a kernel uses a value that it never set");
    return value ? value
                 : LLVMBuildLoad2(self->builder, type_for(self, e->type, e->lanes), address, "");
}

LLVMValueRef emit(emitter *self, expr e) {
    LLVMValueRef value = map_get(&self->values, e);
    if (value) return value;
    switch (e->op) {
    case OP_CONST: return constant_value(self, e->type, 1, e->value);
    case OP_LANE: return lane_numbers(self, e->type, e->lanes, NULL);
    case OP_LOAD: value = emit_load(self, e); break;
    case OP_CHECK: value = emit_check(self, e); break;
    case OP_SHUFFLE: value = emit_shuffle(self, e); break;
    case OP_LDEXP:
    case OP_LIMIT:
    case OP_SHORTEN:
    case OP_DOT: value = emit_instruction(self, e); break;
    default: value = e->count ? emit_operation(self, e) : emit_leaf(self, e);
    }
    map_put(self->memory, &self->values, e, value);
    return value;
}
