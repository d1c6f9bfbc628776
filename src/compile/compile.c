/* The pipeline. */
#include "compile/assembly.h"
#include "loop/build.h"
#include "loop/fusion.h"
#include "loop/interpret.h"

static recipe_list prepare_interpreted(void *owner, group *kernel) {
    stage *s = kernel->stages.at[0];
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

static void free_init_memory(void *made) { arena_free(((program *)made)->init_memory); }

program *compile_routine(routine *r, compile_options options, arena *owner) {
    (void)options;
    program *made = NEW(owner, program);
    arena_defer(owner, free_init_memory, made);
    made->init_memory = arena_new_within(owner);
    r->node = NULL;
    made->target = "interpreter";
    made->threads_slot = (int)routine_symbol(r, "threads", 1, 256, false)->value.i;
    routine_prune(r);
    routine_verify(r);
    routine_widen(r);
    group_singly(r);
    update_variables(r);
    assemble(&(assembly){r, made, owner, {"interpreter", prepare_interpreted, owner}});
    return made;
}
