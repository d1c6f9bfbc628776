/* An object's code as text, with labels where jumps land and the names of what it calls. */
#include "target/cpu/cpu.h"

#include <inttypes.h>
#include <llvm-c/Core.h>
#include <llvm-c/Disassembler.h>
#include <llvm-c/Object.h>
#include <llvm-c/Target.h>
#include <pthread.h>
#include <stdio.h>

typedef struct listing {
    arena *memory;
    uint8_t *code;
    size_t bytes;
    bool *jumped_to;      /* by offset */
    const char **symbols; /* by offset: what the loader fills in there */
    char label[24];
} listing;

static void start_disassemblers(void) {
    LLVMInitializeX86Disassembler();
    LLVMInitializeAArch64Disassembler();
}

static void read_relocations(listing *self, LLVMSectionIteratorRef section) {
    LLVMRelocationIteratorRef fix = LLVMGetRelocations(section);
    for (; !LLVMIsRelocationIteratorAtEnd(section, fix); LLVMMoveToNextRelocation(fix)) {
        LLVMSymbolIteratorRef target = LLVMGetRelocationSymbol(fix);
        uint64_t offset = LLVMGetRelocationOffset(fix);
        if (offset < self->bytes) self->symbols[offset] = LLVMGetSymbolName(target);
        LLVMDisposeSymbolIterator(target);
    }
    LLVMDisposeRelocationIterator(fix);
}

static void read_object(listing *self, object_code object) {
    arena *memory = self->memory;
    LLVMMemoryBufferRef bytes =
        LLVMCreateMemoryBufferWithMemoryRange(object.bytes, object.size, "", false);
    arena_defer(memory, (void (*)(void *))LLVMDisposeMemoryBuffer, bytes);
    char *message = NULL;
    LLVMBinaryRef file = LLVMCreateBinary(bytes, NULL, &message);
    LLVMDisposeMessage(message);
    if (!file) fail(memory, FRIT_INTERNAL, "LLVM cannot read a kernel's object");
    arena_defer(memory, (void (*)(void *))LLVMDisposeBinary, file);
    LLVMSectionIteratorRef section = LLVMObjectFileCopySectionIterator(file);
    arena_defer(memory, (void (*)(void *))LLVMDisposeSectionIterator, section);
    /* The relocations follow the code. */
    for (; !LLVMObjectFileIsSectionIteratorAtEnd(file, section); LLVMMoveToNextSection(section)) {
        if (same_string(LLVMGetSectionName(section), ".rela.text")) read_relocations(self, section);
        if (!same_string(LLVMGetSectionName(section), ".text")) continue;
        self->code = (uint8_t *)LLVMGetSectionContents(section);
        self->bytes = LLVMGetSectionSize(section);
        self->jumped_to = NEW_ARRAY(memory, bool, self->bytes);
        self->symbols = NEW_ARRAY(memory, const char *, self->bytes);
    }
}

static const char *name_target(void *context, uint64_t target, uint64_t *kind, uint64_t from,
                               const char **out_comment) {
    (void)from;
    listing *self = context;
    bool jumps = *kind == LLVMDisassembler_ReferenceType_In_Branch && target < self->bytes;
    *kind = LLVMDisassembler_ReferenceType_InOut_None;
    *out_comment = NULL;
    if (!jumps) return NULL;
    self->jumped_to[target] = true;
    (void)snprintf(self->label, sizeof self->label, "L%" PRIx64, target);
    return self->label;
}

static const char *listed(listing *self, LLVMDisasmContextRef decoder) {
    text out = {self->memory};
    char line[256];
    for (size_t at = 0, length; at < self->bytes; at += length) {
        length = LLVMDisasmInstruction(decoder, self->code + at, self->bytes - at, at, line,
                                       sizeof line);
        if (self->jumped_to[at]) text_add(&out, "L%zx:\n", at);
        text_add(&out, "%s", length ? line : "\t?");
        length += !length;
        for (size_t inside = at; inside < at + length; inside++)
            if (self->symbols[inside]) text_add(&out, "\t# %s", self->symbols[inside]);
        text_add(&out, "\n");
    }
    return text_chars(&out);
}

const char *cpu_disassemble(const cpu_target *target, object_code object, arena *memory) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    cpu_compiler_start(memory);
    pthread_once(&once, start_disassemblers);
    listing *self = NEW(memory, listing);
    self->memory = memory;
    read_object(self, object);
    LLVMDisasmContextRef decoder = LLVMCreateDisasmCPUFeatures(
        target->triple, target->processor, target->features, self, 0, NULL, name_target);
    if (!decoder) fail(memory, FRIT_INTERNAL, "LLVM cannot disassemble %s", target->triple);
    arena_defer(memory, LLVMDisasmDispose, decoder);
    listed(self, decoder); /* a jump back comes after its label */
    return listed(self, decoder);
}
