/* A kernel's functions, loops and steps as LLVM IR. */
#include "target/cpu/emitter.h"

#include <string.h>

/* The parameters of a kernel_function. */
enum { BUFFERS, SIZES, BEGIN, END, SCRATCH, FOUND, PARAMETER_COUNT };

LLVMBasicBlockRef new_block(const emitter *self) {
    return LLVMAppendBasicBlockInContext(self->context, self->function, "");
}

static LLVMValueRef register_for(emitter *self, expr leaf) {
    LLVMValueRef address = map_get(&self->registers, leaf);
    if (address) return address;
    LLVMBasicBlockRef here = LLVMGetInsertBlock(self->builder);
    LLVMPositionBuilderBefore(self->builder,
                              LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(self->function)));
    address = LLVMBuildAlloca(self->builder, type_for(self, leaf->type, leaf->lanes), "");
    LLVMPositionBuilderAtEnd(self->builder, here);
    map_put(self->memory, &self->registers, leaf, address);
    return address;
}

/* A processor looks only so far ahead, so long chains overlap only if they alternate. */
static void emit_in_lock_step(emitter *self, int count, const expr chains[]) {
    if (count < 1) return;
    bool alike = true, done = true;
    for (int i = 0; i < count; i++) {
        alike &= chains[i]->op == chains[0]->op && chains[i]->count == chains[0]->count;
        done &= map_get(&self->values, chains[i]) != NULL;
    }
    expr operands[count];
    for (int j = 0; alike && !done && j < chains[0]->count; j++) {
        for (int i = 0; i < count; i++) operands[i] = chains[i]->args[j];
        emit_in_lock_step(self, count, operands);
    }
    for (int i = 0; i < count; i++) emit(self, chains[i]);
}

static void emit_step(emitter *self, const statement *step) {
    for (int i = 0, run = step->copies > 1 ? step->writes.count / step->copies : 0; i < run; i++) {
        expr chains[step->copies];
        for (int copy = 0; copy < step->copies; copy++)
            chains[copy] = step->writes.at[copy * run + i].value;
        emit_in_lock_step(self, step->copies, chains);
    }
    LLVMValueRef *values = NEW_ARRAY(self->memory, LLVMValueRef, step->writes.count);
    for (int i = 0; i < step->writes.count; i++) {
        const kernel_write *write = &step->writes.at[i];
        for (int j = 0; j < write->place->count; j++) emit(self, write->place->args[j]);
        if (write->kind == WRITE_PREFETCH) {
            emit_prefetch(self, write->place);
            continue;
        }
        if (write->value->lanes > write->place->lanes)
            fail(self->memory, FRIT_INTERNAL, "a kernel writes a vector to one place");
        values[i] = emit_lanes(self, write->value, write->place->lanes);
    }
    for (int i = 0; i < step->writes.count; i++) {
        const kernel_write *write = &step->writes.at[i];
        if (write->kind == WRITE_MEMORY) emit_store(self, write->place, values[i]);
        if (write->kind == WRITE_VARIABLE)
            LLVMBuildStore(self->builder, values[i], register_for(self, write->place));
    }
}

static void emit_statements(emitter *self, statement_list body);

static bool repeats(const statement *item) { return item->counter && item->count->high > 1; }

static bool has_loop(statement_list body) {
    EACH (item, body)
        if (repeats(item) || has_loop(item->body)) return true;
    return false;
}

static void emit_at_most_once(emitter *self, const statement *item) {
    LLVMBuilderRef b = self->builder;
    LLVMValueRef zero = integer_value(self, FRIT_I64, 0), count = emit(self, item->count);
    LLVMBasicBlockRef body = new_block(self), after = new_block(self);
    LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntSGT, count, zero, ""), body, after);
    LLVMPositionBuilderAtEnd(b, body);
    map_put(self->memory, &self->fixed, item->counter, zero);
    emit_statements(self, item->body);
    LLVMBuildBr(b, after);
    LLVMPositionBuilderAtEnd(b, after);
}

/* The test is at the bottom, so that LLVM may hoist loads out of the body. */
static void emit_loop(emitter *self, expr counter, LLVMValueRef begin, LLVMValueRef end,
                      statement_list body) {
    LLVMBuilderRef b = self->builder;
    LLVMBasicBlockRef before = LLVMGetInsertBlock(b), top = new_block(self),
                      after = new_block(self);
    LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntSLT, begin, end, ""), top, after);
    LLVMPositionBuilderAtEnd(b, top);
    LLVMValueRef current = LLVMBuildPhi(b, LLVMTypeOf(begin), "");
    map_put(self->memory, &self->fixed, counter, current);
    self->innermost = has_loop(body) ? NULL : counter;
    emit_statements(self, body);
    self->innermost = NULL;
    LLVMValueRef next = LLVMBuildNSWAdd(b, current, integer_value(self, FRIT_I64, 1), "");
    LLVMAddIncoming(current, (LLVMValueRef[]){begin, next},
                    (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(b)}, 2);
    LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntNE, next, end, ""), top, after);
    LLVMPositionBuilderAtEnd(b, after);
}

static void emit_statements(emitter *self, statement_list body) {
    EACH (item, body) {
        self->values = (map){0};
        if (repeats(item))
            emit_loop(self, item->counter, integer_value(self, FRIT_I64, 0),
                      emit(self, item->count), item->body);
        else if (item->counter)
            emit_at_most_once(self, item);
        else
            emit_step(self, item);
    }
}

static void add_attribute(const emitter *self, LLVMAttributeIndex where, const char *name) {
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(self->function, where, LLVMCreateEnumAttribute(self->context, kind, 0));
}

/* Begins a function that takes a kernel's parameters and then `extra` pointers. */
static void begin_function(emitter *self, const char *name, int extra) {
    LLVMTypeRef *types = NEW_ARRAY(self->memory, LLVMTypeRef, PARAMETER_COUNT + extra);
    LLVMTypeRef index = type_for(self, FRIT_I64, 1);
    for (int i = 0; i < PARAMETER_COUNT + extra; i++)
        types[i] = i == BEGIN || i == END ? index : LLVMPointerTypeInContext(self->context, 0);
    self->function = LLVMAddFunction(self->module, name,
                                     LLVMFunctionType(type_for(self, FRIT_I32, 1), types,
                                                      (unsigned)(PARAMETER_COUNT + extra), false));
    add_attribute(self, (LLVMAttributeIndex)LLVMAttributeFunctionIndex, "nounwind");
    LLVMAddTargetDependentFunctionAttr(self->function, "no-builtins", "");
    LLVMPositionBuilderAtEnd(self->builder, new_block(self));
    self->values = (map){0};
    for (int i = 0; i < self->code->sizes.count; i++) {
        LLVMValueRef position = integer_value(self, FRIT_I64, i);
        LLVMValueRef address = LLVMBuildGEP2(self->builder, index,
                                             LLVMGetParam(self->function, SIZES), &position, 1, "");
        map_put(self->memory, &self->fixed, self->code->sizes.at[i],
                LLVMBuildLoad2(self->builder, index, address, ""));
    }
}

/* The buffers are parameters of a function of their own, which is how to tell LLVM that they do not
 * overlap. */
static LLVMValueRef emit_body(emitter *self) {
    int count = self->code->arguments.count;
    begin_function(self, "body", count);
    LLVMSetLinkage(self->function, LLVMInternalLinkage);
    self->pointers = NEW_ARRAY(self->memory, LLVMValueRef, count);
    for (int i = 0; i < count; i++) {
        self->pointers[i] = LLVMGetParam(self->function, (unsigned)(PARAMETER_COUNT + i));
        add_attribute(self, (LLVMAttributeIndex)(1 + PARAMETER_COUNT + i), "noalias");
    }
    self->found = LLVMGetParam(self->function, FOUND);
    emit_loop(self, self->code->tile, LLVMGetParam(self->function, BEGIN),
              LLVMGetParam(self->function, END), self->code->body);
    LLVMBuildRet(self->builder, integer_value(self, FRIT_I32, 0));
    return self->function;
}

void emit_kernel(emitter *self) {
    LLVMValueRef body = emit_body(self);
    LLVMBuilderRef b = self->builder;
    begin_function(self, KERNEL_SYMBOL, 0);
    int count = PARAMETER_COUNT, passed = 0;
    LLVMValueRef *args = NEW_ARRAY(self->memory, LLVMValueRef, count + self->code->arguments.count);
    LLVMGetParams(self->function, args);
    LLVMTypeRef pointer = LLVMTypeOf(args[BUFFERS]);
    EACH (given, self->code->arguments) {
        LLVMValueRef offset = given->storage ? integer_value(self, FRIT_I64, passed++)
                                             : emit(self, given->scratch_offset);
        args[count++] =
            given->storage
                ? LLVMBuildLoad2(b, pointer,
                                 LLVMBuildGEP2(b, pointer, args[BUFFERS], &offset, 1, ""), "")
                : LLVMBuildGEP2(b, type_for(self, FRIT_U8, 1), args[SCRATCH], &offset, 1, "");
    }
    LLVMBuildRet(b,
                 LLVMBuildCall2(b, LLVMGlobalGetValueType(body), body, args, (unsigned)count, ""));
}
