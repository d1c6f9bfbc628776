/* The pipeline. */
#include "compile/assembly.h"
#include "kernel/pack.h"
#include "kernel/words.h"
#include "loop/build.h"
#include "loop/fusion.h"
#include "loop/interpret.h"
#include "target/cpu/cpu.h"

static recipe_list prepare_interpreted(void *owner, group *alone) {
    stage *s = alone->stages.at[0];
    routine *r = s->owner;
    recipe way = {.code.host = interpreter_run};
    way.code.context = interpreter_prepare(s, owner, &way.buffers);
    way.formulas[VARIANT_APPLIES] = bool_constant(r->pool, true);
    way.formulas[VARIANT_TILES] = size_of(r, 1);
    way.formulas[VARIANT_SCRATCH_BYTES] =
        size_of(r, (int64_t)interpreter_scratch_bytes(way.code.context));
    way.formulas[VARIANT_CYCLES] = size_of(r, 0);
    recipe_list one = {0};
    PUSH(r->memory, one, way);
    return one;
}

typedef struct generator {
    const machine *target;
    expr threads;
    arena *owner;
    kernel_list distinct;
    map numbers; /* by text */
} generator;

/* Equal kernels compile once. */
static int object_for(generator *self, const kernel *code) {
    arena *memory = expr_arena(self->threads);
    const char *key = kernel_text(code);
    const int *known = map_get_name(&self->numbers, key);
    if (known) return *known;
    map_put_name(memory, &self->numbers, key,
                 arena_copy(memory, &self->distinct.count, 1, sizeof(int)));
    PUSH(memory, self->distinct, *code);
    return self->distinct.count - 1;
}

static recipe_list prepare_generated(void *context, group *source) {
    generator *self = context;
    arena *memory = expr_arena(self->threads);
    kernel_list ways = kernels_for(source, self->target, self->threads);
    recipe_list recipes = {0};
    EACH (code, ways) {
        recipe way = {{[VARIANT_APPLIES] = code->applies,
                       [VARIANT_TILES] = code->tiles,
                       [VARIANT_SCRATCH_BYTES] = code->scratch_bytes,
                       [VARIANT_CYCLES] = code->cycles},
                      .sizes = code->sizes,
                      .code.object = object_for(self, code)};
        EACH (given, code->arguments)
            if (given->storage) PUSH(memory, way.buffers, given->storage);
        EACH (message, code->messages)
            PUSH(self->owner, way.code.messages, arena_string(self->owner, *message));
        PUSH(memory, recipes, way);
    }
    return recipes;
}

static void fuse(routine *r, const machine *target, const compile_options *options) {
    place_multiply_adds(r);
    factor_quantized_products(r, target->math.integer_part);
    if (options->bf16) allow_bf16(r, &options->exact_nodes);
    split_piecewise_maps(r, false);
    inline_maps(r);
    split_piecewise_maps(r, true);
    split_divided_axes(r);
    split_reductions(r);
    use_words(r, target);
    pack_operands(r, target);
    forward_copies(r);
    hoist_constants(r);
    group_stages(r, target->cache_bytes);
    merge_stages(r);
    use_reciprocals(r);
    localise_buffers(r);
}

static void free_init_memory(void *made) { arena_free(((program *)made)->init_memory); }

program *compile_routine(routine *r, compile_options options, arena *owner) {
    cpu_target target = cpu_target_named(options.target, r->memory);
    program *made = NEW(owner, program);
    arena_defer(owner, free_init_memory, made);
    made->init_memory = arena_new_within(owner);
    made->target = options.interpret ? "interpreter" : target.shape.name;
    generator code = {&target.shape, routine_symbol(r, "threads", 1, MAX_THREADS, false), owner};
    made->threads_slot = (int)code.threads->value.i;
    r->node = NULL;

    routine_prune(r);
    plan_states(r, options.states, !options.interpret, made, owner);
    routine_verify(r);
    if (options.interpret) {
        routine_widen(r);
        group_singly(r);
    } else {
        fuse(r, &target.shape, &options);
    }
    update_variables(r);
    routine_verify(r);
    assemble(&(assembly){r, made, owner,
                         options.interpret ? (engine){"interpreter", prepare_interpreted, owner}
                                           : (engine){"generated", prepare_generated, &code}});
    made->objects.at = NEW_ARRAY(owner, object_code, code.distinct.count);
    made->objects.count = code.distinct.count;
    cpu_compile(&target, code.distinct.count, code.distinct.at, options.threads, owner,
                made->objects.at);
    return made;
}
