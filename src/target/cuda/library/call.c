/* The stage that holds a call. */
#include "target/cuda/library/matcher.h"

#include <inttypes.h>

static const char *described(arena *memory, const vendor_call *call) {
    static const char *const routines[] = {"product", "convolution", "attention"};
    static const char *const roles[] = {"left", "right", "values", "bias", "addend", "result"};
    const vendor_task *task = &call->task;
    text out = {memory};
    text_add(&out, "%s", routines[task->routine]);
    if (task->scale != 1) text_add(&out, ", scale %g", task->scale);
    if (task->activation == VENDOR_RELU) text_add(&out, ", relu");
    if (task->causal) text_add(&out, ", causal");
    if (task->tf32) text_add(&out, ", tf32");
    for (int i = 0; i < VENDOR_MOST_PLACES && task->windows[i].stride; i++)
        text_add(&out,
                 ", window (stride %" PRId64 ", dilation %" PRId64 ", pads %" PRId64 " and %" PRId64
                 ")",
                 task->windows[i].stride, task->windows[i].dilation, task->windows[i].before,
                 task->windows[i].after);
    for (int role = 0; role < VENDOR_ROLES; role++) {
        const strided_view *view = &call->views[role];
        if (!view->tensor) continue;
        text_add(&out, "\n  %s: %s[%s] by [%s]", roles[role], dtype_name(view->tensor->dtype),
                 dims_text(memory, view->sizes), dims_text(memory, view->strides));
        if (!is_number(view->start, 0)) text_add(&out, " from %s", expr_text(view->start));
    }
    return text_chars(&out);
}

/* Libraries refuse a sum of nothing. This stage has no points unless the call has such a sum. */
static void add_zeros(matcher *m, buffer *sums, expr depth) {
    expr none = size_of(m->r, 0);
    expr count = choose(equal(depth, none), element_count(m->r, sums->shape), none);
    stage *s = stage_begin(m->r, (dims){1, {count}});
    stage_result(s, sums->dtype, constant(m->r->pool, sums->dtype, (scalar){0}))->shares = sums;
    matcher_add(m, s);
}

stage *add_call(matcher *m, vendor_call call, expr depth, bool may_be_empty) {
    routine *r = m->r;
    const strided_view *sums = &call.views[VENDOR_RESULT];
    expr none = size_of(r, 0);
    call.has_work = both(less(none, element_count(r, sums->sizes)), less(none, depth));
    if (may_be_empty) add_zeros(m, sums->tensor, depth);
    kernel_call made = {.engine = call.is_generated                     ? "generated"
                                  : call.task.routine == VENDOR_PRODUCT ? "cublaslt"
                                                                        : "cudnn",
                        .label = described(r->memory, &call),
                        .operations = times(mul(element_count(r, sums->sizes), depth),
                                            call.task.routine == VENDOR_ATTENTION ? 4 : 2),
                        .vendor = arena_copy(r->memory, &call, 1, sizeof call)};
    for (int role = 0; role < VENDOR_ROLES; role++) {
        buffer *tensor = call.views[role].tensor;
        if (!tensor) continue;
        tensor->kept_for_library |= !tensor->kept;
        buffer_list *ports = role == VENDOR_RESULT ? &made.outputs : &made.inputs;
        PUSH(r->memory, *ports, tensor);
    }
    stage *s = stage_begin_call(r, made);
    matcher_add(m, s);
    s->nodes = (string_list){0};
    return s;
}
