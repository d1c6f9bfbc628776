/* The engine of generated code. Each distinct group is scheduled, lowered and compiled once, on
 * one of several threads, in an arena that is freed as soon as it has its object code. */
#include "base/locks.h"
#include "base/threads.h"
#include "base/watch.h"
#include "compile/assembly.h"
#include "loop/build.h"
#include "loop/isolate.h"
#include "target/cpu/cpu.h"
#include "target/cuda/cuda.h"

#include <pthread.h>
#include <string.h>

/* Groups that differ may still come to the same kernel. */
typedef struct compiled {
    struct compiled *next;
    const char *text;
    size_t length;
    object_code object;
    const char *ir, *assembly; /* for a dump of a processor's code */
} compiled;

/* A variant whose buffers and symbols are positions in an outline. */
typedef struct pattern {
    variant code;
    const compiled *machine_code;
    const tape *latest; /* its formulas in the last task that used it */
} pattern;

typedef struct job {
    const outline *traced;
    const kernel *written; /* in the place of an outline: it only has to be compiled */
    arena *memory;         /* of the patterns */
    LIST(pattern) ways;
    frit_error *error;
    const char *loops;
} job;

typedef struct instance {
    outline traced;
    kernel written; /* of a call, in the place of the outline */
    job *work;
} instance;

typedef struct generator {
    const cpu_target *target;
    stage_dump *dump;
    program *made;
    arena *scratch, *owner;
    LIST(job *) jobs;
    atomic_int next;
    map instances;      /* by group */
    map object_numbers; /* by `compiled` */
    pthread_mutex_t lock;
    compiled *kernels;
} generator;

typedef struct worker {
    generator *all;
    cpu_compiler compiler;
    job *work;
    arena *scratch;
} worker;

static const compiled *compile_once(worker *self, const kernel *code) {
    arena *memory = self->work->memory;
    const char *key = code->source ? code->source : kernel_text(code);
    compiled *fresh = NEW(memory, compiled), *known;
    *fresh = (compiled){.text = arena_string(memory, key), .length = strlen(key)};
    pthread_mutex_lock(&self->all->lock);
    for (known = self->all->kernels; known; known = known->next)
        if (known->length == fresh->length && !strcmp(known->text, key)) break;
    if (!known) {
        fresh->next = self->all->kernels;
        self->all->kernels = fresh;
    }
    pthread_mutex_unlock(&self->all->lock);
    if (known) return known;
    fresh->object = code->source
                        ? gpu_compile(key, self->all->made->gpu_architecture, self->scratch, memory)
                        : cpu_compile(&self->compiler, code, memory);
    if (code->source || !self->all->dump) return fresh;
    fresh->ir = self->compiler.ir;
    fresh->assembly =
        arena_string(memory, cpu_disassemble(self->all->target, fresh->object, self->scratch));
    return fresh;
}

/* Without its buffers and object. */
static variant variant_of(const kernel *code, expr when, arena *memory) {
    expr formulas[] = {[VARIANT_APPLIES] = when ? both(when, code->applies) : code->applies,
                       [VARIANT_TILES] = code->tiles,
                       [VARIANT_SCRATCH_BYTES] = code->scratch_bytes,
                       [VARIANT_CYCLES] = code->cycles};
    variant made = {tape_new(memory, (tape_source){VARIANT_FORMULAS, formulas}),
                    .block_threads = code->block_threads};
    EACH (size, code->sizes) PUSH(memory, made.sizes, (int)(*size)->value.i);
    EACH (message, code->messages) PUSH(memory, made.messages, arena_string(memory, *message));
    return made;
}

static void do_job(void *context) {
    worker *self = context;
    job *work = self->work;
    arena *memory = work->memory;
    self->scratch = arena_new_within(memory);
    if (work->written) {
        PUSH(memory, work->ways, (pattern){.machine_code = compile_once(self, work->written)});
        return;
    }
    routine *r = routine_new(self->scratch);
    const group *alone = isolate_group(work->traced, r);
    int gpu = self->all->made->gpu_architecture;
    kernel_list ways = gpu ? gpu_kernels_for(alone, gpu)
                           : kernels_for(alone, &self->all->target->shape, r->symbols.at[0].leaf);
    EACH (code, ways) {
        variant made = variant_of(code, alone->when, memory);
        EACH (given, code->arguments)
            if (given->storage) PUSH(memory, made.buffers, given->storage->id);
        PUSH(memory, work->ways, (pattern){made, compile_once(self, code)});
    }
}

static void do_jobs(void *context, int thread) {
    (void)thread;
    generator *all = context;
    worker self = {all, {all->target, all->dump}};
    for (int i; (i = all->next++) < all->jobs.count;) {
        self.work = all->jobs.at[i];
        self.work->memory = arena_new();
        self.scratch = NULL;
        /* LLVM has locks of its own. */
        forks_hold_off();
        self.work->error = arena_try(self.work->memory, do_job, &self);
        arena_free(self.scratch);
        forks_allow();
        watch_report("compiling kernels", i + 1, all->jobs.count);
        if (!self.work->error && watch_says_stop()) self.work->error = error_stopped();
        if (self.work->error) all->next = all->jobs.count;
    }
    forks_hold_off();
    cpu_compiler_free(&self.compiler);
    forks_allow();
}

static void free_jobs(void *resource) {
    const generator *self = resource;
    EACH (work, self->jobs) {
        arena_free((*work)->memory);
        frit_error_free((*work)->error);
    }
}

static bool reduces(const group *source) {
    EACH (s, source->stages)
        if ((*s)->reduce.count) return true;
    return false;
}

/* Reductions take longest, so they come first and threads finish together. */
static void list_jobs(generator *self, routine *r, expr threads) {
    group_list groups = routine_groups(r);
    for (int i = 0; i < groups.count; i++)
        if (groups.at[i]->special) PUSH(r->memory, groups, groups.at[i]->special);
    map by_key = {0};
    for (int slow = 1; slow >= 0; slow--)
        EACH (source, groups) {
            const stage *first = (*source)->stages.count ? (*source)->stages.at[0] : NULL;
            if (!first || calls_out(first) || (first->call || reduces(*source)) != slow) continue;
            instance *one = NEW(r->memory, instance);
            if (first->call)
                one->written = gpu_attention_kernel(first, self->made->gpu_architecture);
            else
                one->traced = outline_group(*source, threads);
            const char *key = first->call ? one->written.source : one->traced.key;
            one->work = map_get_name(&by_key, key);
            map_put(r->memory, &self->instances, *source, one);
            if (one->work) continue;
            one->work =
                arena_copy(r->memory, &(job){&one->traced, first->call ? &one->written : NULL}, 1,
                           sizeof(job));
            map_put_name(r->memory, &by_key, key, one->work);
            PUSH(r->memory, self->jobs, one->work);
        }
}

static void dump_forms(const generator *self, int number, const compiled *source) {
    span object = {source->object.bytes, source->object.size};
    dump_kernel(self->dump, number, source->ir ? "txt" : "cu", string_span(source->text),
                self->scratch);
    dump_kernel(self->dump, number, source->ir ? "o" : "cubin", object, self->scratch);
    if (!source->ir) return;
    dump_kernel(self->dump, number, "ll", string_span(source->ir), self->scratch);
    dump_kernel(self->dump, number, "s", string_span(source->assembly), self->scratch);
}

static int object_number(generator *self, const compiled *source) {
    int number = map_number(self->scratch, &self->object_numbers, source);
    if (number < self->made->objects.count) return number;
    object_code code = source->object;
    PUSH(self->owner, self->made->objects,
         (object_code){arena_copy(self->owner, code.bytes, code.size, 1), code.size});
    if (self->dump) dump_forms(self, number, source);
    return number;
}

static const char *loops_of(const generator *self, const instance *one) {
    job *work = one->work;
    for (int i = 0; i < one->traced.symbols.count; i++)
        if (strcmp(one->traced.symbols.at[i]->ref, work->traced->symbols.at[i]->ref) != 0)
            return group_text(one->traced.source, self->owner);
    if (!work->loops) work->loops = group_text(one->traced.source, self->owner);
    return work->loops;
}

static recipe_list prepare_written(generator *self, const instance *one) {
    recipe made = {.code = variant_of(&one->written, NULL, self->owner)};
    made.code.object = object_number(self, one->work->ways.at[0].machine_code);
    EACH (given, one->written.arguments) PUSH(self->scratch, made.buffers, given->storage);
    recipe_list recipes = {0};
    PUSH(self->scratch, recipes, made);
    return recipes;
}

static recipe_list prepare_generated(void *context, group *source, const char **out_loops) {
    generator *self = context;
    const instance *one = map_get(&self->instances, source);
    if (one->written.source) {
        *out_loops = group_text(source, self->owner);
        return prepare_written(self, one);
    }
    const outline *traced = &one->traced;
    int *slots = NEW_ARRAY(self->scratch, int, traced->symbols.count);
    for (int i = 0; i < traced->symbols.count; i++) slots[i] = (int)traced->symbols.at[i]->value.i;
    recipe_list recipes = {0};
    EACH (way, one->work->ways) {
        way->latest = tape_with_slots(self->owner, way->code.formulas, slots, way->latest);
        recipe made = {.code = {way->latest, .object = object_number(self, way->machine_code),
                                .block_threads = way->code.block_threads}};
        EACH (position, way->code.buffers)
            PUSH(self->scratch, made.buffers, traced->buffers.at[*position]);
        EACH (position, way->code.sizes) PUSH(self->owner, made.code.sizes, slots[*position]);
        EACH (message, way->code.messages)
            PUSH(self->owner, made.code.messages, arena_string(self->owner, *message));
        PUSH(self->scratch, recipes, made);
    }
    *out_loops = loops_of(self, one);
    return recipes;
}

engine generate_kernels(routine *r, const compile_options *options, program *made, arena *owner) {
    generator *self = NEW(r->memory, generator);
    *self = (generator){&options->target, options->dump, made,
                        r->memory,        owner,         .lock = PTHREAD_MUTEX_INITIALIZER};
    arena_defer(r->memory, free_jobs, self);
    list_jobs(self, r, r->symbols.at[made->threads_slot].leaf);
    threads_run_briefly(options->pool,
                        options->threads < self->jobs.count ? options->threads : self->jobs.count,
                        do_jobs, self);
    EACH (work, self->jobs) fail_on(r->memory, error_copy((*work)->error));
    return (engine){"generated", prepare_generated, self};
}
