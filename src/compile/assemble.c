/* Turning groups, buffers and actions into tasks, storages and steps. */
#include "compile/assembly.h"
#include "compile/overlap.h"
#include "loop/build.h"
#include "program/vendor.h"

enum { HARMLESS_BYTES = 64 << 10 };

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

static storage place_buffer(assembly *a, const buffer *tensor) {
    int index = tensor->position;
    switch (tensor->role) {
    case BUFFER_INPUT: return (storage){PLACE_INPUT, index};
    case BUFFER_OUTPUT:
        EACH (state, a->made->states)
            if (state->output == index && state->update == STATE_EXTENDED)
                return (storage){PLACE_INPUT, state->input};
        return (storage){PLACE_OUTPUT, index};
    case BUFFER_CARRIED: return (storage){PLACE_DYNAMIC};
    case BUFFER_VARIABLE: return (storage){PLACE_VARIABLE, index};
    case BUFFER_CONSTANT:
        return (storage){PLACE_CONSTANT,
                         .data =
                             tensor->data ? blob_share(a->made->init_memory, tensor->data) : NULL,
                         .bytes = buffer_bytes(tensor)->value.u};
    default:
        if (has_varying_size(tensor)) return (storage){PLACE_DYNAMIC};
        return (storage){PLACE_ARENA,
                         .conditional = a->depth && buffer_bytes(tensor)->high > HARMLESS_BYTES};
    }
}

static int storage_of(assembly *a, buffer *tensor) {
    tensor = buffer_storage(tensor);
    int index = map_number(a->source->memory, &a->storages, tensor);
    if (index == a->made->storages.count) {
        storage made = place_buffer(a, tensor);
        made.dtype = tensor->dtype;
        made.type = arena_string(a->owner, buffer_text(tensor));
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

/* Of a tensor whose rank the run decides: each size at whichever rank it has. */
static dims chosen_shape(const rank_choices *ranks) {
    dims any = {0};
    EACH (shape, ranks->shapes)
        for (int d = 0; d < shape->rank; d++)
            any.at[d] = d == any.rank
                            ? (any.rank++, shape->at[d])
                            : choose(equal(ranks->rank, integer(ranks->rank, shape->rank)),
                                     shape->at[d], any.at[d]);
    return any;
}

static void allocate_if_needed(assembly *a, segment_work *work, int index) {
    const storage *held = &a->made->storages.at[index];
    const usage *use = &a->usages.at[index];
    bool is_output = held->where == PLACE_OUTPUT;
    if (use->last_writer >= 0 || !(is_output || held->where == PLACE_DYNAMIC || held->conditional))
        return;
    const buffer *tensor = use->tensor;
    arena *memory = a->source->memory;
    dims shape = tensor->ranks ? chosen_shape(tensor->ranks) : tensor->shape;
    allocation wanted = {index, shape.rank, tensor->strides};
    PUSH(a->owner, work->made->allocations, wanted);
    PUSH(memory, work->sizes, buffer_bytes(tensor));
    if (!is_output) return;
    PUSH(memory, work->sizes, tensor->ranks ? tensor->ranks->rank : size_of(a->source, shape.rank));
    for (int d = 0; d < shape.rank; d++) PUSH(memory, work->sizes, shape.at[d]);
    for (int d = 0; wanted.strided && d < shape.rank; d++)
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

static recipe_list recipes_for(assembly *a, group *kernel, const char **out_loops) {
    const stage *first = kernel->stages.at[0];
    if (!calls_out(first)) return a->runs_on.prepare(a->runs_on.context, kernel, out_loops);
    if (first->call->has_effects) {
        order_after(a, a->tasks.count - 1, a->latest_effect - 1);
        a->latest_effect = a->tasks.count;
    }
    *out_loops = group_text(kernel, a->owner);
    recipe_list one = {0};
    PUSH(a->source->memory, one, call_recipe(first, a->made, a->owner));
    return one;
}

static void add_variants(assembly *a, segment_work *work, task *made, group *kernel) {
    if (kernel->special) add_variants(a, work, made, kernel->special);
    record_accesses(a, work, kernel);
    const char *loops;
    recipe_list recipes = recipes_for(a, kernel, &loops);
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
    if (work->source != a->source->init) describe_work(a, made, kernel);
    add_variants(a, work, made, kernel);
    made->alike = (int)(earlier_alike(a, work, made) - work->made->tasks.at);
}

static program_block assemble_block(assembly *a, const block *source);

static void hold_if_older(assembly *a, int index, int first_task) {
    usage *use = &a->usages.at[index];
    if (use->users.count && use->users.at[0] < first_task) use->held_until = a->tasks.count;
}

/* What a loop reads or measures from before it must last through every turn. */
static void hold_through_loop(assembly *a, const program_block *body, int first_task) {
    EACH (part, *body) {
        EACH (job, part->tasks)
            EACH (index, job->reads) hold_if_older(a, *index, first_task);
        if (part->step == STEP_MEASURE) hold_if_older(a, part->measured, first_task);
        hold_through_loop(a, &part->body, first_task);
    }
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
    a->depth++;
    if (then->body) made->body = assemble_block(a, then->body);
    a->depth--;
    if (then->kind == ACTION_REPEAT) hold_through_loop(a, &made->body, first_task);
}

/* Has a step that sets a symbol make this segment work out its sizes again. */
static void watch_symbols(assembly *a, const program_segment *part) {
    arena *memory = a->source->memory;
    int_list slots = {0};
    tape_symbols(part->sizes, memory, &slots);
    EACH (job, part->tasks)
        EACH (way, job->variants) {
            if (job->alike == job - part->tasks.at) tape_symbols(way->formulas, memory, &slots);
            if (way->vendor) tape_symbols(way->vendor->views, memory, &slots);
        }
    EACH (slot, slots) {
        int_list *segments = &a->made->symbols[*slot].segments;
        if (a->source->symbols.at[*slot].varies &&
            (!segments->count || LAST(*segments) != part->id))
            PUSH(a->owner, *segments, part->id);
    }
}

static program_segment assemble_segment(assembly *a, const segment *source) {
    program_segment made = {a->made->segment_count++};
    segment_work work = {source, &made};
    made.tasks.at = NEW_ARRAY(a->owner, task, source->groups.count);
    EACH (kernel, source->groups)
        if ((*kernel)->stages.count)
            add_task(a, &work, &made.tasks.at[made.tasks.count++], *kernel);
    EACH (job, made.tasks)
        EACH (written, job->writes)
            made.updates_variables |= a->made->storages.at[*written].where == PLACE_VARIABLE;
    made.in_background = source->groups.count && works_in_background(source->groups.at[0]);
    made.size_count = work.sizes.count + source->requirements.count;
    /* A tape runs in the order of its outputs, and the checks must come first. */
    expr_list outputs = source->requirements;
    outputs.capacity = outputs.count;
    made.first_size = outputs.count;
    EACH (size, work.sizes) PUSH(a->source->memory, outputs, *size);
    made.sizes = formulas_new(a, outputs.count, outputs.at);
    watch_symbols(a, &made);
    add_step(a, &source->then, &made);
    return made;
}

/* How many of the first make a segment. A step in the background is one alone, so that the run's
 * own thread takes it, and no worker is held up by its waiting. */
static int groups_together(group_list groups) {
    int count = 0;
    while (count < groups.count && count < MOST_SEGMENT_TASKS &&
           !works_in_background(groups.at[count]))
        count++;
    return count ? count : 1;
}

static program_block assemble_block(assembly *a, const block *source) {
    program_block made = {0};
    EACH (part, source->segments) {
        segment rest = **part;
        rest.groups = order_for_overlap(rest.groups, a->made->gpu_architecture, a->source->memory);
        for (int count; (count = groups_together(rest.groups)) < rest.groups.count;
             rest.requirements = (expr_list){0}) {
            PUSH(a->owner, made,
                 assemble_segment(a, &(segment){.requirements = rest.requirements,
                                                .groups = {rest.groups.at, count}}));
            rest.groups.at += count;
            rest.groups.count -= count;
        }
        if (rest.stages.count || rest.requirements.count || rest.then.kind ||
            source == a->source->root)
            PUSH(a->owner, made, assemble_segment(a, &rest));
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
    /* One that no task touches still has to reach its output. */
    EACH (pair, a->made->overwrites) storage_of(a, r->inputs.at[pair->input].tensor);
    for (int i = 0; i < a->made->storages.count; i++)
        if (a->made->storages.at[i].where == PLACE_INPUT)
            PUSH(a->owner, a->made->input_storages, i);
    EACH (size, r->symbols) {
        bool named = size_has_name(r, size->leaf);
        a->made->symbols[size->leaf->value.i].nearest_to_one =
            size->leaf->low > 1 ? size->leaf->low : 1;
        PUSH(a->owner, a->made->symbol_names,
             named ? arena_string(a->owner, size->leaf->ref) : NULL);
    }
    if (r->symbols.count > a->made->most_formulas) a->made->most_formulas = r->symbols.count;
}

static void list_variables(assembly *a) {
    EACH (held, a->source->variables) {
        const buffer *tensor = held->current;
        if (tensor->role != BUFFER_VARIABLE) continue;
        program_variable made = {arena_string(a->owner, held->name),
                                 {tensor->dtype, tensor->shape.rank}};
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
    p->symbols = NEW_ARRAY(a->owner, symbol_facts, a->source->symbols.count);
    describe_nodes(a);
    p->init = assemble_segment(a, a->source->init);
    p->root = assemble_block(a, a->source->root);
    plan_memory(a);
    expr_list bytes = {0};
    EACH (index, p->arena_storages)
        PUSH(a->source->memory, bytes, buffer_bytes(a->usages.at[*index].tensor));
    p->arena_bytes = formulas_new(a, bytes.count, bytes.at);
    bind_inputs(a);
    list_variables(a);
    draw_symbols draws = a->source->draws;
    p->draws = draws.count;
    if (!p->draws) return;
    p->run_slot = (int)draws.run->value.i;
    p->entropy_slot = (int)draws.entropy->value.i;
}
