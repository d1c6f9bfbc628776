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

typedef struct job {
    emitter writer;
    LLVMTargetMachineRef machine;
    LLVMMemoryBufferRef object;
    frit_error *error;
} job;

typedef struct batch {
    int count;
    job *jobs;
    atomic_int next;
} batch;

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

static void fail_if(arena *memory, bool failed, char **message) {
    if (*message) arena_defer(memory, (void (*)(void *))LLVMDisposeMessage, *message);
    if (failed) fail(memory, FRIT_INTERNAL, "LLVM: %s", *message);
    *message = NULL;
}

static void compile_job(void *context) {
    job *work = context;
    emitter *writer = &work->writer;
    const cpu_target *target = writer->target;
    char *message = NULL;
    if (!work->machine) {
        LLVMTargetRef found;
        fail_if(writer->memory, LLVMGetTargetFromTriple(target->triple, &found, &message),
                &message);
        work->machine =
            LLVMCreateTargetMachine(found, target->triple, target->processor, target->features,
                                    LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
    }
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(work->machine);
    LLVMSetModuleDataLayout(writer->module, layout);
    LLVMDisposeTargetData(layout);
    LLVMSetTarget(writer->module, target->triple);
    emit_kernel(writer);
    fail_if(writer->memory, LLVMVerifyModule(writer->module, LLVMReturnStatusAction, &message),
            &message);
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(writer->module, passes, work->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error) {
        LLVMConsumeError(error);
        fail(writer->memory, FRIT_INTERNAL, "LLVM does not know the passes %s", passes);
    }
    fail_if(writer->memory,
            LLVMTargetMachineEmitToMemoryBuffer(work->machine, writer->module, LLVMObjectFile,
                                                &message, &work->object),
            &message);
}

static void *compile_jobs(void *context) {
    batch *all = context;
    LLVMTargetMachineRef reused = NULL;
    for (int i; (i = all->next++) < all->count;) {
        job *work = &all->jobs[i];
        emitter *writer = &work->writer;
        writer->memory = arena_new();
        writer->context = LLVMContextCreate();
        LLVMContextSetDiscardValueNames(writer->context, true);
        writer->module = LLVMModuleCreateWithNameInContext("", writer->context);
        writer->builder = LLVMCreateBuilderInContext(writer->context);
        work->machine = reused;
        work->error = arena_try(writer->memory, compile_job, work);
        reused = work->machine;
        LLVMDisposeBuilder(writer->builder);
        LLVMContextDispose(writer->context);
        arena_free(writer->memory);
    }
    if (reused) LLVMDisposeTargetMachine(reused);
    return NULL;
}

static void release_batch(void *resource) {
    const batch *all = resource;
    for (int i = 0; i < all->count; i++) {
        if (all->jobs[i].object) LLVMDisposeMemoryBuffer(all->jobs[i].object);
        frit_error_free(all->jobs[i].error);
    }
}

void cpu_compile(const cpu_target *target, int count, const kernel codes[], int threads,
                 arena *owner, object_code out[]) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!count) return;
    pthread_once(&once, start_llvm);
    arena *scratch = expr_arena(codes[0].tile);
    batch *all = NEW(scratch, batch);
    all->jobs = NEW_ARRAY(scratch, job, count);
    all->count = count;
    arena_defer(scratch, release_batch, all);
    for (int i = 0; i < count; i++)
        all->jobs[i].writer = (emitter){.target = target, .code = &codes[i]};
    pthread_t *helpers = NEW_ARRAY(scratch, pthread_t, threads);
    int started = 0;
    while (started + 1 < threads && started + 1 < count &&
           !pthread_create(&helpers[started], NULL, compile_jobs, all))
        started++;
    compile_jobs(all);
    while (started--) pthread_join(helpers[started], NULL);
    for (int i = 0; i < count; i++) {
        fail_on(scratch, error_copy(all->jobs[i].error));
        size_t size = LLVMGetBufferSize(all->jobs[i].object);
        out[i] = (object_code){arena_copy(owner, LLVMGetBufferStart(all->jobs[i].object), size, 1),
                               size};
    }
}
