/* Turning groups, buffers and actions into tasks, storages and steps. */
#include "compile/assembly.h"
#include "loop/build.h"

static void make_room_for(program *made, const tape *steps, int outputs) {
    if (tape_registers(steps) > made->most_registers) made->most_registers = tape_registers(steps);
    if (outputs > made->most_formulas) made->most_formulas = outputs;
}

const tape *program_formulas(program *made, arena *owner, int count, const expr outputs[]) {
    const tape *steps = tape_new(owner, (tape_source){count, outputs});
    make_room_for(made, steps, count);
    return steps;
}

static const tape *formulas_new(assembly *a, int count, const expr outputs[]) {
    return program_formulas(a->made, a->owner, count, outputs);
}

bool has_varying_size(const buffer *tensor) {
    expr_walk symbols = {OP_BIT(OP_SYMBOL)};
    walk_add(&symbols, buffer_bytes(tensor));
    EACH (leaf, symbols.nodes)
        if (tensor->owner->symbols.at[(*leaf)->value.i].varies) return true;
    return false;
}

static int port_of(const port ports[], const buffer *tensor) {
    int index = 0;
    while (ports[index].tensor != tensor) index++;
    return index;
}

static storage place_buffer(assembly *a, const buffer *tensor) {
    routine *r = a->source;
    int index = 0;
    switch (tensor->role) {
    case BUFFER_INPUT: return (storage){PLACE_INPUT, port_of(r->inputs.at, tensor)};
    case BUFFER_OUTPUT:
        index = port_of(r->outputs.at, tensor);
        EACH (state, a->made->states)
            if (state->output == index && state->update == STATE_EXTENDED)
                return (storage){PLACE_INPUT, state->input};
        return (storage){PLACE_OUTPUT, index};
    case BUFFER_CARRIED: return (storage){PLACE_DYNAMIC};
    case BUFFER_VARIABLE:
        while (r->variables.at[index].current != tensor) index++;
        return (storage){PLACE_VARIABLE, index};
    case BUFFER_CONSTANT:
        return (storage){PLACE_CONSTANT,
                         .data =
                             tensor->data ? blob_share(a->made->init_memory, tensor->data) : NULL,
                         .bytes = buffer_bytes(tensor)->value.u};
    default: return (storage){has_varying_size(tensor) ? PLACE_DYNAMIC : PLACE_ARENA};
    }
}

static int storage_of(assembly *a, buffer *tensor) {
    tensor = buffer_storage(tensor);
    int index = map_number(a->source->memory, &a->storages, tensor);
    if (index == a->made->storages.count) {
        storage made = place_buffer(a, tensor);
        made.dtype = tensor->dtype;
        PUSH(a->owner, a->made->storages, made);
        PUSH(a->source->memory, a->usages, (usage){tensor, -1});
    }
    return index;
}

/* For a use outside the init step, which a constant must outlive. */
static int lasting_storage_of(assembly *a, buffer *tensor) {
    int index = storage_of(a, tensor);
    storage *held = &a->made->storages.at[index];
    held->lasts = held->where == PLACE_CONSTANT;
    return index;
}

typedef struct segment_work {
    const segment *source;
    program_segment *made;
    expr_list sizes;
    map by_formulas; /* tasks */
} segment_work;

static void allocate_if_needed(assembly *a, segment_work *work, int index) {
    storage_place where = a->made->storages.at[index].where;
    const usage *use = &a->usages.at[index];
    if (use->last_writer >= 0 || (where != PLACE_OUTPUT && where != PLACE_DYNAMIC)) return;
    const buffer *tensor = use->tensor;
    arena *memory = a->source->memory;
    allocation wanted = {index, where == PLACE_OUTPUT ? tensor->shape.rank : 0,
                         where == PLACE_OUTPUT && tensor->strides};
    PUSH(a->owner, work->made->allocations, wanted);
    PUSH(memory, work->sizes, buffer_bytes(tensor));
    for (int d = 0; d < wanted.rank; d++) PUSH(memory, work->sizes, tensor->shape.at[d]);
    for (int d = 0; wanted.strided && d < wanted.rank; d++)
        PUSH(memory, work->sizes, tensor->strides[d]);
}

static void record_accesses(assembly *a, segment_work *work, const group *kernel) {
    int (*find)(assembly *, buffer *) =
        work->source == a->source->init ? storage_of : lasting_storage_of;
    EACH (s, kernel->stages) {
        expr_list loads = stage_loads(*s);
        EACH (read, loads)
            if (!loaded_buffer(*read)->local) order_access(a, find(a, loaded_buffer(*read)), false);
        EACH (out, (*s)->results) {
            if (out->target->local) continue;
            int index = find(a, out->target);
            allocate_if_needed(a, work, index);
            order_access(a, index, true);
        }
    }
}

const char *group_text(const group *kernel, arena *owner) {
    text loops = {kernel->stages.at[0]->owner->memory};
    expr_printer printer = {&loops};
    if (kernel->when) text_add(&loops, "if %s:\n", expr_text(kernel->when));
    EACH (s, kernel->stages) stage_print(*s, &printer);
    return arena_string(owner, text_chars(&loops));
}

static void describe_task(assembly *a, task *made, const group *kernel) {
    arena *memory = a->source->memory;
    map named = {0};
    EACH (s, kernel->stages) {
        EACH (name, (*s)->nodes) {
            if (map_get_name(&named, *name)) continue;
            map_put_name(memory, &named, *name, *name);
            PUSH(a->owner, made->nodes, arena_string(a->owner, *name));
        }
    }
    made->engine = a->runs_on.name;
    made->border = arena_string(a->owner, kernel->border);
}

static void add_variants(assembly *a, segment_work *work, task *made, group *kernel) {
    if (kernel->special) add_variants(a, work, made, kernel->special);
    record_accesses(a, work, kernel);
    const char *loops;
    recipe_list recipes = a->runs_on.prepare(a->runs_on.context, kernel, &loops);
    made->loops = made->loops ? arena_format(a->owner, "%selse:\n%s", made->loops, loops) : loops;
    EACH (way, recipes) {
        variant code = way->code;
        make_room_for(a->made, code.formulas, VARIANT_FORMULAS);
        EACH (tensor, way->buffers) PUSH(a->owner, code.buffers, storage_of(a, *tensor));
        PUSH(a->owner, made->variants, code);
    }
}

static const task *earlier_alike(assembly *a, segment_work *work, const task *made) {
    const tape *key = LAST(made->variants).formulas;
    const task *earlier = map_get(&work->by_formulas, key);
    bool same = earlier && earlier->variants.count == made->variants.count;
    for (int i = 0; same && i < made->variants.count; i++)
        same = earlier->variants.at[i].formulas == made->variants.at[i].formulas;
    if (!same) map_put(a->source->memory, &work->by_formulas, key, made);
    return same ? earlier : made;
}

static void add_task(assembly *a, segment_work *work, task *made, group *kernel) {
    arena *memory = a->source->memory;
    made->id = a->tasks.count;
    PUSH(memory, a->first_tasks, work->made->tasks.at[0].id);
    PUSH(memory, a->tasks, made);
    describe_task(a, made, kernel);
    add_variants(a, work, made, kernel);
    made->alike = (int)(earlier_alike(a, work, made) - work->made->tasks.at);
}

static program_block assemble_block(assembly *a, const block *source);

/* What a loop reads or measures from before it must last through every turn. */
static void hold_through_loop(assembly *a, int first_task) {
    EACH (use, a->usages)
        if (use->users.count && use->users.at[0] < first_task &&
            (LAST(use->users) >= first_task || use->held_until >= first_task))
            use->held_until = a->tasks.count;
}

static void add_step(assembly *a, const action *then, program_segment *made) {
    static const step_kind steps[] = {[ACTION_MEASURE] = STEP_MEASURE,
                                      [ACTION_BRANCH] = STEP_BRANCH,
                                      [ACTION_REPEAT] = STEP_REPEAT,
                                      [ACTION_HAND_OVER] = STEP_HAND_OVER};
    made->step = steps[then->kind];
    expr_list formulas = {0};
    if (then->condition) PUSH(a->source->memory, formulas, then->condition);
    EACH (leaf, then->symbols) PUSH(a->owner, made->symbols, (int)(*leaf)->value.i);
    EACH (update, then->updates) {
        PUSH(a->owner, made->symbols, (int)update->symbol->value.i);
        PUSH(a->source->memory, formulas, update->value);
    }
    made->formulas = formulas_new(a, formulas.count, formulas.at);
    EACH (move, then->transfers) {
        int from = storage_of(a, move->from), to = storage_of(a, move->to);
        PUSH(a->owner, made->transfers, (program_transfer){from, to, move->append});
    }
    if (then->measured) {
        made->measured = lasting_storage_of(a, then->measured);
        a->usages.at[made->measured].held_until = a->tasks.count;
    }
    int first_task = a->tasks.count;
    if (then->body) made->body = assemble_block(a, then->body);
    if (then->otherwise) made->otherwise = assemble_block(a, then->otherwise);
    if (then->kind == ACTION_REPEAT) hold_through_loop(a, first_task);
}

static program_segment assemble_segment(assembly *a, const segment *source) {
    program_segment made = {a->made->segment_count++};
    segment_work work = {source, &made};
    made.tasks.at = NEW_ARRAY(a->owner, task, source->groups.count);
    EACH (kernel, source->groups)
        if ((*kernel)->stages.count)
            add_task(a, &work, &made.tasks.at[made.tasks.count++], *kernel);
    made.size_count = work.sizes.count + source->requirements.count;
    /* A tape runs in the order of its outputs, and the checks must come first. */
    expr_list outputs = source->requirements;
    outputs.capacity = outputs.count;
    made.first_size = outputs.count;
    EACH (size, work.sizes) PUSH(a->source->memory, outputs, *size);
    made.sizes = formulas_new(a, outputs.count, outputs.at);
    add_step(a, &source->then, &made);
    return made;
}

static program_block assemble_block(assembly *a, const block *source) {
    program_block made = {0};
    EACH (part, source->segments) {
        const segment *next = *part;
        if (next->stages.count || next->requirements.count || next->then.kind ||
            source == a->source->root)
            PUSH(a->owner, made, assemble_segment(a, next));
    }
    return made;
}

static void bind_inputs(assembly *a) {
    routine *r = a->source;
    EACH (input, r->inputs) {
        const buffer *tensor = input->tensor;
        input_binding binding = {tensor->strides, input->flat, tensor->shape.rank};
        for (int d = 0; d < binding.rank; d++)
            binding.slots[d] =
                is_constant(tensor->shape.at[d]) ? -1 : (int)tensor->shape.at[d]->value.i;
        PUSH(a->owner, a->made->inputs, binding);
    }
    for (int i = 0; i < a->made->storages.count; i++)
        if (a->made->storages.at[i].where == PLACE_INPUT)
            PUSH(a->owner, a->made->input_storages, i);
    EACH (size, r->symbols) {
        bool named = map_get_name(&r->named_symbols, size->leaf->ref) == size->leaf;
        PUSH(a->owner, a->made->symbol_names,
             named ? arena_string(a->owner, size->leaf->ref) : NULL);
    }
    if (r->symbols.count > a->made->most_formulas) a->made->most_formulas = r->symbols.count;
}

static void list_variables(assembly *a) {
    EACH (held, a->source->variables) {
        const buffer *tensor = held->current;
        program_variable made = {arena_string(a->owner, held->name),
                                 {tensor->dtype, tensor->shape.rank},
                                 blob_share(a->owner, tensor->data)};
        for (int d = 0; d < tensor->shape.rank; d++)
            made.form.shape[d] = tensor->shape.at[d]->value.i;
        PUSH(a->owner, a->made->variables, made);
    }
}

static port_list copy_ports(const port ports[], int count, arena *owner) {
    port_list copies = {0};
    for (int i = 0; i < count; i++) PUSH(owner, copies, port_copy(&ports[i].declared, owner));
    return copies;
}

signature routine_signature(const routine *r, arena *owner) {
    return (signature){copy_ports(r->inputs.at, r->inputs.count, owner),
                       copy_ports(r->outputs.at, r->outputs.count, owner)};
}

void assemble(assembly *a) {
    program *p = a->made;
    p->ports = routine_signature(a->source, a->owner);
    p->init = assemble_segment(a, a->source->init);
    p->root = assemble_block(a, a->source->root);
    plan_memory(a);
    expr_list bytes = {0};
    EACH (index, p->arena_storages)
        PUSH(a->source->memory, bytes, buffer_bytes(a->usages.at[*index].tensor));
    p->arena_bytes = formulas_new(a, bytes.count, bytes.at);
    bind_inputs(a);
    list_variables(a);
}
