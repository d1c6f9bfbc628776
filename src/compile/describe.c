/* What a program says of itself, for plans and profiles. */
#include "compile/assembly.h"
#include "loop/work.h"
#include "target/cuda/library/library.h"

const char *group_text(const group *kernel, arena *owner) {
    text loops = {kernel->stages.at[0]->owner->memory};
    group_print(kernel, &(expr_printer){&loops});
    return arena_string(owner, text_chars(&loops));
}

void describe_nodes(assembly *a) {
    EACH (item, a->source->engines) {
        PUSH(a->owner, a->made->nodes,
             (program_node){arena_string(a->owner, item->node), item->engine});
        map_put_name(a->source->memory, &a->operators, item->node, item->type);
    }
}

static void add_once(assembly *a, string_list *list, map *known, const char *name) {
    if (!name || map_get_name(known, name)) return;
    map_put_name(a->source->memory, known, name, name);
    PUSH(a->owner, *list, arena_string(a->owner, name));
}

void describe_task(assembly *a, task *made, const group *kernel) {
    map nodes = BRIEF_MAP, operators = BRIEF_MAP;
    EACH (s, kernel->stages)
        EACH (name, (*s)->nodes) add_once(a, &made->nodes, &nodes, *name);
    EACH (name, made->nodes)
        add_once(a, &made->operators, &operators, map_get_name(&a->operators, *name));
    const kernel_call *call = kernel->stages.at[0]->call;
    made->engine = call ? call->engine : a->runs_on.name;
    made->package = call ? call->package : NULL;
    made->border = arena_string(a->owner, kernel->border);
}

void describe_work(assembly *a, task *made, const group *kernel) {
    group_work work = work_of(kernel);
    expr formulas[] = {[WORK_OPERATIONS] = work.operations,
                       [WORK_BYTES] = work.bytes,
                       [WORK_WEIGHT_BYTES] = work.weight_bytes};
    made->work = program_formulas(a->made, a->owner, WORK_FORMULAS, formulas);
    const kernel_call *call = kernel->stages.at[0]->call;
    const vendor_call *vendor = call ? call->vendor : NULL;
    made->arithmetic = !vendor             ? work.arithmetic
                       : vendor->task.tf32 ? "tf32"
                                           : dtype_name(vendor->views[VENDOR_LEFT].tensor->dtype);
}
