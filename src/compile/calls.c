/* The recipe of a stage that calls a kernel in C or a GPU's library. */
#include "program/calls.h"
#include "compile/assembly.h"
#include "loop/build.h"
#include "target/cuda/library/library.h"

/* Nothing is known of the kernel, so each element that it touches is taken to cost this much. */
enum { CYCLES_AN_ELEMENT = 2 };

static recipe vendor_recipe(const stage *s, arena *owner) {
    routine *r = s->owner;
    const vendor_call *call = s->call->vendor;
    vendor_task *made = arena_copy(owner, &call->task, 1, sizeof *made);
    recipe way = {.code.vendor = made};
    expr_list numbers = {0};
    expr elements = size_of(r, 0);
    for (int role = 0; role < VENDOR_ROLES; role++) {
        const strided_view *view = &call->views[role];
        if (!view->tensor) continue;
        made->dtypes[role] = view->tensor->dtype;
        made->ranks[role] = view->sizes.rank;
        PUSH(r->memory, numbers, view->start);
        for (int d = 0; d < view->sizes.rank; d++) PUSH(r->memory, numbers, view->sizes.at[d]);
        for (int d = 0; d < view->sizes.rank; d++) PUSH(r->memory, numbers, view->strides.at[d]);
        elements = add(elements, element_count(r, view->sizes));
        PUSH(r->memory, way.buffers, view->tensor);
    }
    made->views = tape_new(owner, (tape_source){numbers.count, numbers.at});
    way.code.formulas = host_formulas(owner, choose(call->has_work, size_of(r, 1), size_of(r, 0)),
                                      VENDOR_SCRATCH_BYTES, times(elements, CYCLES_AN_ELEMENT));
    return way;
}

bool calls_out(const stage *s) {
    return s->call && !(s->call->vendor && s->call->vendor->is_generated);
}

recipe call_recipe(const stage *s, program *whole, arena *owner) {
    if (s->call->vendor) return vendor_recipe(s, owner);
    routine *r = s->owner;
    const kernel_call *call = s->call;
    int count = call->inputs.count + call->outputs.count;
    frit_tensor *forms = NEW_ARRAY(owner, frit_tensor, count);
    recipe way = {.code.host =
                      whole->gpu_architecture && call->uses_device ? NULL : kernel_task_run};
    expr_list sizes = {0};
    expr elements = size_of(r, 0);
    for (int i = 0; i < count; i++) {
        buffer *tensor =
            i < call->inputs.count ? call->inputs.at[i] : call->outputs.at[i - call->inputs.count];
        if (!tensor) continue;
        forms[i] = (frit_tensor){tensor->dtype, tensor->shape.rank};
        for (int d = 0; d < tensor->shape.rank; d++) PUSH(r->memory, sizes, tensor->shape.at[d]);
        elements = add(elements, element_count(r, tensor->shape));
        PUSH(r->memory, way.buffers, tensor);
    }
    kernel_task made = {call->kernel,
                        call->inputs.count,
                        call->outputs.count,
                        forms,
                        tape_new(owner, (tape_source){sizes.count, sizes.at}),
                        sizes.count,
                        arena_copy(owner, call->parameters, call->parameter_bytes, 1),
                        call->parameter_bytes,
                        call->step};
    note_background_kernel(whole, &made, owner);
    way.code.context = arena_copy(owner, &made, 1, sizeof made);
    way.code.label = arena_string(owner, call->label);
    way.code.formulas = host_formulas(owner, call->parts, kernel_task_scratch_bytes(&made),
                                      times(elements, CYCLES_AN_ELEMENT));
    return way;
}

const tape *host_formulas(arena *owner, expr tiles, size_t scratch_bytes, expr cycles) {
    expr formulas[] = {[VARIANT_APPLIES] = bool_constant(tiles->pool, true),
                       [VARIANT_TILES] = tiles,
                       [VARIANT_SCRATCH_BYTES] = integer(tiles, (int64_t)scratch_bytes),
                       [VARIANT_CYCLES] = cycles};
    return tape_new(owner, (tape_source){VARIANT_FORMULAS, formulas});
}
