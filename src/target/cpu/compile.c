/* Driving LLVM: a context for each kernel, a short list of passes, and an object file. */
#include "target/cpu/emitter.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>

/* Frit has vectorised and unrolled already; what is left is to share and hoist. */
static const char passes[] =
    "function(mem2reg,early-cse<memssa>,loop-mssa(licm),early-cse,simplifycfg)";

static void start_llvm(void) {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
}

/* LLVM ends the process if an allocation fails, and cannot be left by a jump. So it is entered only
 * while there is room for all threads. Kernels have been seen to take 5 KB an instruction. */
enum { ROOM_FOR_KERNEL = 16 << 20, ROOM_FOR_INSTRUCTION = 16 << 10 };

static atomic_size_t promised_bytes;

static void end_promise(void *bytes) { promised_bytes -= *(size_t *)bytes; }

static void require_room(arena *memory, size_t bytes) {
    size_t *own = arena_copy(memory, &bytes, 1, sizeof bytes), all = promised_bytes += bytes;
    arena_defer(memory, end_promise, own);
    if (!platform_has_room(all))
        fail(memory, FRIT_NO_MEMORY, "out of memory: compiling needs room for %zu MB more",
             all >> 20);
}

static size_t instruction_count(LLVMModuleRef module) {
    size_t count = 0;
    for (LLVMValueRef f = LLVMGetFirstFunction(module); f; f = LLVMGetNextFunction(f))
        for (LLVMBasicBlockRef b = LLVMGetFirstBasicBlock(f); b; b = LLVMGetNextBasicBlock(b))
            for (LLVMValueRef i = LLVMGetFirstInstruction(b); i; i = LLVMGetNextInstruction(i))
                count++;
    return count;
}

static void fail_if(arena *memory, bool failed, char **message) {
    if (*message) arena_defer(memory, (void (*)(void *))LLVMDisposeMessage, *message);
    if (failed) fail(memory, FRIT_INTERNAL, "LLVM: %s", *message);
    *message = NULL;
}

void cpu_compiler_start(arena *memory) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    require_room(memory, ROOM_FOR_KERNEL);
    pthread_once(&once, start_llvm);
}

static const char *module_text(const emitter *writer, arena *owner) {
    char *printed = LLVMPrintModuleToString(writer->module);
    arena_defer(writer->memory, (void (*)(void *))LLVMDisposeMessage, printed);
    return arena_string(owner, printed);
}

static LLVMTargetMachineRef machine_of(cpu_compiler *self, arena *memory) {
    if (self->machine) return self->machine;
    const cpu_target *target = self->target;
    char *message = NULL;
    LLVMTargetRef found;
    fail_if(memory, LLVMGetTargetFromTriple(target->triple, &found, &message), &message);
    self->machine =
        LLVMCreateTargetMachine(found, target->triple, target->processor, target->features,
                                LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    return self->machine;
}

static void run_passes(const emitter *writer, LLVMTargetMachineRef back_end) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(writer->module, passes, back_end, options);
    LLVMDisposePassBuilderOptions(options);
    if (!error) return;
    LLVMConsumeError(error);
    fail(writer->memory, FRIT_INTERNAL, "LLVM does not know the passes %s", passes);
}

object_code cpu_compile(cpu_compiler *self, const kernel *code, arena *owner) {
    arena *memory = expr_arena(code->tile);
    cpu_compiler_start(memory);
    LLVMTargetMachineRef back_end = machine_of(self, memory);
    emitter writer = {memory, self->target, code, LLVMContextCreate()};
    arena_defer(memory, (void (*)(void *))LLVMContextDispose, writer.context);
    LLVMContextSetDiscardValueNames(writer.context, true);
    writer.module = LLVMModuleCreateWithNameInContext("", writer.context);
    writer.builder = LLVMCreateBuilderInContext(writer.context);
    arena_defer(memory, (void (*)(void *))LLVMDisposeBuilder, writer.builder);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(back_end);
    LLVMSetModuleDataLayout(writer.module, layout);
    LLVMDisposeTargetData(layout);
    LLVMSetTarget(writer.module, self->target->triple);

    emit_kernel(&writer);
    require_room(memory, ROOM_FOR_INSTRUCTION * instruction_count(writer.module));
    char *message = NULL;
    fail_if(memory, LLVMVerifyModule(writer.module, LLVMReturnStatusAction, &message), &message);
    if (self->keeps_ir) self->ir = module_text(&writer, owner);
    run_passes(&writer, back_end);
    LLVMMemoryBufferRef object = NULL;
    fail_if(memory,
            LLVMTargetMachineEmitToMemoryBuffer(back_end, writer.module, LLVMObjectFile, &message,
                                                &object),
            &message);
    arena_defer(memory, (void (*)(void *))LLVMDisposeMemoryBuffer, object);
    size_t size = LLVMGetBufferSize(object);
    return (object_code){arena_copy(owner, LLVMGetBufferStart(object), size, 1), size};
}

const char *cpu_compiler_version(arena *memory) {
    unsigned major, minor, patch;
    LLVMGetVersion(&major, &minor, &patch);
    return arena_format(memory, "LLVM %u.%u.%u", major, minor, patch);
}

void cpu_compiler_free(cpu_compiler *self) {
    if (self->machine) LLVMDisposeTargetMachine(self->machine);
}

void cpu_compiler_rest(void) {
    platform_drop_code_pages((uintptr_t)LLVMContextCreate);
    platform_trim_heap();
}
