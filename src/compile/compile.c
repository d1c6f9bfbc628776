/* The pipeline. */
#include "base/watch.h"
#include "compile/assembly.h"
#include "compile/cache.h"
#include "kernel/pack.h"
#include "kernel/winograd.h"
#include "kernel/words.h"
#include "loop/build.h"
#include "loop/estimate.h"
#include "loop/fusion.h"
#include "loop/interpret.h"
#include "target/cpu/cpu.h"
#include "target/cuda/library/library.h"

static recipe_list prepare_interpreted(void *owner, group *alone, const char **out_loops) {
    stage *s = alone->stages.at[0];
    routine *r = s->owner;
    recipe way = {.code.host = interpreter_run};
    way.code.context = interpreter_prepare(s, owner, &way.buffers);
    /* A step takes far more than a cycle, but threads are not worth waking for a small test. */
    way.code.formulas =
        host_formulas(owner, interpreter_tiles(s), interpreter_scratch_bytes(way.code.context),
                      stage_steps(s, (loop_list){0}));
    *out_loops = group_text(alone, owner);
    recipe_list one = {0};
    PUSH(r->memory, one, way);
    return one;
}

static unsigned narrow_products_of(const routine *r) {
    unsigned kinds = 0;
    stage_list stages = routine_stages(r);
    EACH (s, stages) {
        frit_dtype part = (*s)->factor_type;
        if (part == FRIT_BF16) kinds |= PRODUCT_OF_BF16;
        if ((*s)->may_quantize || (part && part != FRIT_BF16)) kinds |= PRODUCT_OF_BYTES;
    }
    return kinds;
}

/* A step on `r`, whose result goes to the dump of `options`. */
#define STEP(call) (watch_report("fusing loops", 0, 0), call, dump_routine(options->dump, r, #call))

static void settle_maps(routine *r, const compile_options *options) {
    STEP(choose_layouts(r)); /* before pieces are given their places */
    STEP(split_piecewise_maps(r, false));
    STEP(inline_maps(r));
    STEP(split_piecewise_maps(r, true));
    STEP(split_divided_axes(r));
    STEP(choose_layouts(r)); /* for the axes that reshapes hid */
}

static void form_kernels(routine *r, const compile_options *options, row_workers workers) {
    STEP(group_stages(r, workers));
    STEP(merge_stages(r));
    STEP(use_reciprocals(r));
    STEP(localise_buffers(r));
}

static void fuse_for_gpu(routine *r, const compile_options *options) {
    const row_workers blocks = {384 << 10, true}; /* registers and shared memory */
    guess_sizes(r);
    STEP(place_multiply_adds(r));
    STEP(fold_scales(r));
    if (options->bf16) STEP(allow_bf16(r, options->bf16, options->exact_nodes));
    STEP(choose_layouts(r));
    STEP(use_libraries(
        r, (library_options){options->gpu_architecture, options->tf32, options->exact_nodes}));
    settle_maps(r, options);
    STEP(split_reductions(r, blocks));
    STEP(centre_split_squares(r));
    STEP(split_scans(r));
    STEP(forward_copies(r));
    STEP(hoist_constants(r));
    form_kernels(r, options, blocks);
}

static void fuse_for_cpu(routine *r, const compile_options *options, program *made) {
    const machine *target = &options->target.shape;
    const row_workers cores = {target->cache_bytes};
    guess_sizes(r);
    STEP(place_multiply_adds(r));
    STEP(decode_blocked_weights(r, target->math.integer_part));
    STEP(factor_quantized_products(r, target->math.integer_part));
    STEP(fold_scales(r));
    if (options->bf16) STEP(allow_bf16(r, options->bf16, options->exact_nodes));
    made->narrow_products = narrow_products_of(r);
    settle_maps(r, options);
    STEP(lengthen_short_rows(r));
    STEP(split_reductions(r, cores));
    STEP(use_winograd(r, target));
    STEP(use_words(r, target));
    STEP(pack_rows(r));
    STEP(pack_operands(r, target));
    STEP(inline_maps(r)); /* producers into packing */
    STEP(forward_copies(r));
    STEP(hoist_constants(r));
    STEP(share_tied_weights(r));
    form_kernels(r, options, cores);
    /* Variables are updated in place by where they are read, which this would change. */
    if (!r->variables.count) STEP(spare_single_rows_packing(r));
}

/* Small models tend to come many at a time, and faulting LLVM in again would slow each. */
static bool has_large_constants(const program *made) {
    enum { LARGE_BYTES = 16 << 20 };
    size_t bytes = 0;
    EACH (held, made->storages) bytes += held->bytes;
    return bytes >= LARGE_BYTES;
}

static program *compile_afresh(routine *r, compile_options options, arena *owner) {
    program *made = program_new(owner);
    made->target = options.interpret ? "interpreter" : options.target.shape.name;
    made->gpu_architecture = options.gpu_architecture;
    if (made->gpu_architecture)
        made->target = arena_format(owner, "cuda:sm_%d", made->gpu_architecture);
    made->threads_slot = (int)routine_symbol(r, "threads", 1, MAX_THREADS, false)->value.i;
    r->node = NULL;

    routine_prune(r);
    plan_states(r, options.states, !options.interpret, made, owner);
    plan_overwrites(r, options.in_place, made, owner);
    routine_verify(r);
    dump_begin_program(options.dump, r->memory);
    dump_routine(options.dump, r, "lowered");
    if (options.interpret) {
        routine_widen(r);
        group_singly(r);
    } else if (options.gpu_architecture) {
        fuse_for_gpu(r, &options);
    } else {
        fuse_for_cpu(r, &options, made);
    }
    update_variables(r);
    if (!options.interpret && !options.gpu_architecture) batch_updates(r);
    routine_verify(r);
    dump_routine(options.dump, r, "final");
    engine runs_on = options.interpret ? (engine){"interpreter", prepare_interpreted, owner}
                                       : generate_kernels(r, &options, made, owner);
    assemble(&(assembly){r, made, owner, runs_on});
    if (has_large_constants(made)) cpu_compiler_rest();
    return made;
}

program *compile_routine(routine *r, compile_options options, arena *owner, int *kernels_compiled) {
    if (!options.interpret && !options.gpu_architecture) find_tied_weights(r);
    cache_entry entry = cache_entry_for(r, &options);
    program *made = cache_fetch(&entry, owner);
    if (made) return made;
    made = compile_afresh(r, options, owner);
    *kernels_compiled += made->objects.count;
    cache_store(&entry, made);
    return made;
}
