/* Loads, stores and the checks that protect them, as LLVM IR. */
#include "expr/polynomial.h"
#include "target/cpu/emitter.h"

/* LLVM's strength reduction tries every grouping of the terms that an innermost loop does not
 * change. Their sum goes through an intrinsic that costs nothing, and that it cannot see into. */
static LLVMValueRef loop_offset(emitter *self, expr offset) {
    int count = term_count(offset);
    term parts[count + 1];
    terms_of(offset, parts);
    expr fixed = integer(offset, 0);
    for (int i = 0; i < count; i++)
        if (parts[i].product && !depends_on(parts[i].product, self->innermost))
            fixed = add(fixed, term_value(offset->pool, parts[i]));
    if (is_constant(fixed) || has_op(fixed, OP_LOAD) || has_op(fixed, OP_VARIABLE))
        return emit(self, offset);
    LLVMValueRef args[] = {emit(self, fixed), integer_value(self, FRIT_I64, 0)};
    LLVMValueRef hidden =
        call_intrinsic(self, "llvm.expect", 1, (LLVMTypeRef[]){LLVMTypeOf(args[1])}, 2, args);
    return LLVMBuildAdd(self->builder, hidden, emit(self, sub(offset, fixed)), "");
}

static LLVMValueRef offset_address(emitter *self, expr place, expr position, int lanes) {
    LLVMValueRef offset = self->innermost && lanes == 1 && position->type == DTYPE_INDEX
                              ? loop_offset(self, position)
                              : emit_lanes(self, position, lanes);
    return LLVMBuildGEP2(self->builder, type_for(self, place->type, 1),
                         self->pointers[loaded_buffer(place)->id], &offset, 1, "");
}

static LLVMValueRef address_of(emitter *self, expr place, int lanes) {
    return offset_address(self, place, place->args[1], lanes);
}

static bool is_in_a_row(expr place) { return place->lanes == 1 || place->value.i; }

enum { WIDEST_VECTOR_BYTES = 512, NEARBY_BYTES = 1024 };

static LLVMValueRef zeros(emitter *self) {
    LLVMValueRef global = LLVMGetNamedGlobal(self->module, "zeros");
    if (global) return global;
    LLVMTypeRef type =
        LLVMArrayType2(type_for(self, FRIT_U8, 1), NEARBY_BYTES + WIDEST_VECTOR_BYTES);
    global = LLVMAddGlobal(self->module, type, "zeros");
    LLVMSetInitializer(global, LLVMConstNull(type));
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, 64);
    return global;
}

/* The load's address if its guard holds, else that of zeros. Nearby loads share the choice. */
static LLVMValueRef guarded_address(emitter *self, expr e) {
    expr offset = e->args[1], last = offset->op == OP_ADD ? offset->args[1] : offset;
    int64_t near = is_constant(last) && last->value.i > 0
                       ? last->value.i % (NEARBY_BYTES / dtype_size(e->type))
                       : 0;
    LLVMValueRef base = offset_address(self, e, plus(offset, -near), 1);
    base = LLVMBuildSelect(self->builder, emit(self, e->args[0]), base, zeros(self), "");
    LLVMValueRef rest = integer_value(self, FRIT_I64, near);
    return LLVMBuildGEP2(self->builder, type_for(self, e->type, 1), base, &rest, 1, "");
}

static void mark_unlikely(const emitter *self, LLVMValueRef jump) {
    LLVMMetadataRef weights[] = {
        LLVMMDStringInContext2(self->context, "branch_weights", sizeof "branch_weights" - 1),
        LLVMValueAsMetadata(integer_value(self, FRIT_I32, 1)),
        LLVMValueAsMetadata(integer_value(self, FRIT_I32, 1 << 20))};
    LLVMSetMetadata(
        jump, LLVMGetMDKindIDInContext(self->context, "prof", sizeof "prof" - 1),
        LLVMMetadataAsValue(self->context, LLVMMDNodeInContext2(self->context, weights, 3)));
}

static LLVMValueRef plain_load(emitter *self, expr e, LLVMValueRef address) {
    LLVMValueRef value =
        LLVMBuildLoad2(self->builder, type_for(self, e->type, e->lanes), address, "");
    LLVMSetAlignment(value, (unsigned)dtype_size(e->type));
    return value;
}

static LLVMValueRef masked_load(emitter *self, expr e, LLVMValueRef address, LLVMValueRef mask) {
    LLVMTypeRef type = type_for(self, e->type, e->lanes);
    LLVMValueRef args[] = {address, integer_value(self, FRIT_I32, dtype_size(e->type)), mask,
                           LLVMConstNull(type)};
    return call_intrinsic(self, is_in_a_row(e) ? "llvm.masked.load" : "llvm.masked.gather", 2,
                          (LLVMTypeRef[]){type, LLVMTypeOf(address)}, 4, args);
}

/* On NEON a masked load is a branch for each lane, and away from the edges all lanes are wanted. */
static LLVMValueRef whole_or_masked_load(emitter *self, expr e, LLVMValueRef address,
                                         LLVMValueRef mask) {
    LLVMBuilderRef b = self->builder;
    LLVMValueRef missing = LLVMBuildBitCast(
        b, LLVMBuildNot(b, mask, ""), LLVMIntTypeInContext(self->context, (unsigned)e->lanes), "");
    LLVMBasicBlockRef ways[] = {new_block(self), new_block(self)}, after = new_block(self);
    mark_unlikely(self, LLVMBuildCondBr(b, LLVMBuildIsNotNull(b, missing, ""), ways[0], ways[1]));
    LLVMValueRef values[2];
    for (int whole = 0; whole < 2; whole++) {
        LLVMPositionBuilderAtEnd(b, ways[whole]);
        values[whole] = whole ? plain_load(self, e, address) : masked_load(self, e, address, mask);
        LLVMBuildBr(b, after);
    }
    LLVMPositionBuilderAtEnd(b, after);
    LLVMValueRef value = LLVMBuildPhi(b, LLVMTypeOf(values[0]), "");
    LLVMAddIncoming(value, values, ways, 2);
    return value;
}

LLVMValueRef emit_load(emitter *self, expr e) {
    expr guard = e->args[0];
    if (is_in_a_row(e) && guard->lanes == 1)
        return plain_load(self, e,
                          is_true(guard) ? address_of(self, e, 1) : guarded_address(self, e));
    LLVMValueRef address = address_of(self, e, is_in_a_row(e) ? 1 : e->lanes),
                 mask = emit_lanes(self, guard, e->lanes);
    bool may_be_whole = is_neon(self) && is_in_a_row(e) && !LLVMIsConstant(mask);
    return (may_be_whole ? whole_or_masked_load : masked_load)(self, e, address, mask);
}

void emit_store(emitter *self, expr place, LLVMValueRef value) {
    LLVMValueRef address = address_of(self, place, is_in_a_row(place) ? 1 : place->lanes);
    if (is_in_a_row(place) && is_true(place->args[0])) {
        LLVMSetAlignment(LLVMBuildStore(self->builder, value, address),
                         (unsigned)dtype_size(place->type));
        return;
    }
    LLVMValueRef args[] = {value, address, integer_value(self, FRIT_I32, dtype_size(place->type)),
                           emit_lanes(self, place->args[0], place->lanes)};
    call_intrinsic(self, is_in_a_row(place) ? "llvm.masked.store" : "llvm.masked.scatter", 2,
                   (LLVMTypeRef[]){LLVMTypeOf(value), LLVMTypeOf(address)}, 4, args);
}

void emit_prefetch(emitter *self, expr place) {
    enum { FOR_READING = 0, INTO_EVERY_LEVEL = 3, OF_DATA = 1 };
    LLVMValueRef args[] = {address_of(self, place, 1), integer_value(self, FRIT_I32, FOR_READING),
                           integer_value(self, FRIT_I32, INTO_EVERY_LEVEL),
                           integer_value(self, FRIT_I32, OF_DATA)};
    call_intrinsic(self, "llvm.prefetch", 1, (LLVMTypeRef[]){LLVMTypeOf(args[0])}, 4, args);
}

/* A failed check ends the kernel, so what follows it may rely on it. */
LLVMValueRef emit_check(emitter *self, expr e) {
    LLVMBuilderRef b = self->builder;
    int lanes = e->args[0]->lanes;
    LLVMValueRef value = emit_lanes(self, e->args[1], e->lanes), found[MAX_DETAILS];
    for (int i = 2; i < e->count; i++) found[i - 2] = emit(self, e->args[i]);
    LLVMTypeRef bits = LLVMIntTypeInContext(self->context, (unsigned)lanes);
    LLVMValueRef failing =
        LLVMBuildBitCast(b, LLVMBuildNot(b, emit(self, e->args[0]), ""), bits, "");
    LLVMBasicBlockRef failed = new_block(self), passed = new_block(self);
    mark_unlikely(self, LLVMBuildCondBr(b, LLVMBuildIsNotNull(b, failing, ""), failed, passed));

    LLVMPositionBuilderAtEnd(b, failed);
    LLVMValueRef lane =
        call_intrinsic(self, "llvm.cttz", 1, &bits, 2,
                       (LLVMValueRef[]){failing, integer_value(self, FRIT_BOOL, 0)});
    for (int i = 0; i < MAX_DETAILS; i++) {
        LLVMValueRef position = integer_value(self, FRIT_I64, i),
                     detail = i + 2 < e->count ? found[i] : position;
        if (i + 2 < e->count && e->args[i + 2]->lanes > 1)
            detail = LLVMBuildExtractElement(b, detail, lane, "");
        LLVMBuildStore(b, detail,
                       LLVMBuildGEP2(b, LLVMTypeOf(position), self->found, &position, 1, ""));
    }
    LLVMBuildRet(b, integer_value(self, FRIT_I32, INDEX_OF(self->code->messages, e->ref) + 1));
    LLVMPositionBuilderAtEnd(b, passed);
    return value;
}
