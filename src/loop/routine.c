/* A routine's ports, variables and sizes. */
#include "base/tensor.h"
#include "loop/build.h"
#include "loop/control.h"

routine *routine_new(arena *memory) {
    routine *r = NEW(memory, routine);
    *r = (routine){memory, expr_pool_new(memory), .init = NEW(memory, segment)};
    r->current = r->root = block_new(r);
    return r;
}

expr routine_symbol(routine *r, const char *name, int64_t low, int64_t high, bool varies) {
    if (!name) name = arena_format(r->memory, "size%d", r->symbols.count);
    expr leaf = symbol_new(r->pool, name, r->symbols.count, low, high);
    PUSH(r->memory, r->symbols, (symbol){leaf, varies});
    return leaf;
}

draw_symbols routine_draw(routine *r) {
    if (!r->draws.count++) {
        r->draws.run = routine_symbol(r, "run", 0, INT64_MAX, true);
        r->draws.entropy = routine_symbol(r, "entropy", 0, INT64_MAX, true);
    }
    return r->draws;
}

void routine_limit_size(routine *r, const char *name, int64_t low, int64_t high) {
    name = arena_string(r->memory, name);
    map_put_name(r->memory, &r->named_symbols, name,
                 low == high ? size_of(r, low) : routine_symbol(r, name, low, high, false));
}

expr named_size(routine *r, const char *name) {
    if (!map_get_name(&r->named_symbols, name)) routine_limit_size(r, name, 0, MAX_EXTENT);
    return map_get_name(&r->named_symbols, name);
}

bool size_has_name(const routine *r, expr size) {
    return size->op == OP_SYMBOL && map_get_name(&r->named_symbols, size->ref) == size;
}

void require(routine *r, expr ok, const char *message, details found) {
    expr check = checked(ok, size_of(r, 0), message, found);
    if (check->op != OP_CHECK) return;
    bool known = is_false(ok);
    int64_t values[MAX_DETAILS] = {0};
    for (int i = 2; i < check->count; i++) {
        known &= is_constant(check->args[i]);
        values[i - 2] = check->args[i]->value.i;
    }
    /* A branch that could not run is no fault until it is taken. */
    if (known && r->current == r->root)
        fail_on(r->memory, check_error(FRIT_BAD_MODEL, check->ref, values));
    segment *here = LAST(r->current->segments);
    if (map_get(&r->required, ok) == here) return;
    map_put(r->memory, &r->required, ok, here);
    PUSH(r->memory, here->requirements, check);
}

static port port_new(routine *r, const frit_port *declared) {
    return (port){port_copy(declared, r->memory)};
}

dims declared_shape(routine *r, const frit_port *declared) {
    dims shape = {declared->rank};
    for (int d = 0; d < shape.rank; d++) {
        if (declared->shape[d] >= 0)
            shape.at[d] = size_of(r, declared->shape[d]);
        else if (declared->symbols[d])
            shape.at[d] = named_size(r, declared->symbols[d]);
        else
            shape.at[d] = routine_symbol(r, arena_format(r->memory, "%s.%d", declared->name, d),
                                         declared->least[d], port_most(declared, d), false);
    }
    return shape;
}

/* `rank` counts only if none is declared. */
static buffer *input_buffer(routine *r, frit_port declared, int rank) {
    if (declared.rank < 0) port_give_rank(&declared, rank);
    buffer *tensor = buffer_new(r, declared.dtype, declared_shape(r, &declared));
    tensor->role = BUFFER_INPUT;
    tensor->position = r->inputs.count;
    return tensor;
}

void routine_add_fixed_input(routine *r, const frit_port *declared, buffer *value) {
    PUSH(r->memory, r->inputs, (port){port_copy(declared, r->memory), value});
}

void routine_add_input(routine *r, const frit_port *declared) {
    port input = port_new(r, declared);
    pin pinned = r->pins ? r->pins[r->inputs.count] : PIN_NONE;
    const frit_tensor *example = pinned ? &r->examples[r->inputs.count] : NULL;
    if (pinned == PIN_VALUE)
        input.tensor = constant_buffer(r, example, tensor_to_blob(r->memory, example));
    else if (pinned == PIN_RANK || declared->rank >= 0)
        input.tensor = input_buffer(r, *declared, pinned ? example->rank : 0);
    else
        input.wanted = PIN_RANK;
    /* Other inputs may have narrowed the range of a name. */
    for (int d = 0; !pinned && d < declared->rank; d++) {
        expr size = input.tensor->shape.at[d];
        if (declared->shape[d] >= 0) continue;
        input.declared.least[d] = size->low;
        input.declared.most[d] = size->high < MAX_EXTENT ? size->high : 0;
    }
    PUSH(r->memory, r->inputs, input);
}

void routine_add_flat_input(routine *r, const char *name, frit_dtype dtype) {
    port input = port_new(r, &(frit_port){name, dtype, .rank = -1});
    input.tensor = input_buffer(r, input.declared, 1);
    input.flat = true;
    PUSH(r->memory, r->inputs, input);
}

void routine_add_output(routine *r, const frit_port *declared) {
    PUSH(r->memory, r->outputs, port_new(r, declared));
}

void routine_ports_done(routine *r) {
    EACH (input, r->inputs)
        if (input->wanted)
            fail(r->memory, FRIT_UNSUPPORTED, "the rank of input \"%s\" is not known",
                 input->declared.name);
}

static void describe_output(frit_port *told, const buffer *value, const routine *r) {
    bool keeps_names = told->rank == value->shape.rank;
    told->dtype = value->dtype;
    told->rank = value->ranks ? -1 : value->shape.rank;
    for (int d = 0; d < told->rank; d++) {
        expr size = value->shape.at[d];
        told->shape[d] = is_constant(size) ? size->value.i : -1;
        if (size_has_name(r, size))
            told->symbols[d] = size->ref;
        else if (!keeps_names || is_constant(size))
            told->symbols[d] = NULL;
    }
}

/* The copies that these two make cost nothing: fusion has the producer write in their place. */
void routine_set_output(routine *r, int index, buffer *value, const expr *strides) {
    port *output = &r->outputs.at[index];
    if (value->contents)
        fail(r->memory, FRIT_BAD_MODEL,
             "output \"%s\" is a sequence or an optional, and has to be declared so",
             output->declared.name);
    r->node = NULL;
    output->tensor = buffer_copy(value);
    output->tensor->role = BUFFER_OUTPUT;
    output->tensor->position = index;
    output->tensor->ranks = value->ranks;
    output->tensor->kept = true;
    if (strides)
        output->tensor->strides = (expr *)arena_copy(r->memory, (const void *)strides,
                                                     (size_t)value->shape.rank, sizeof(expr));
    if (!r->pins) describe_output(&output->declared, value, r);
}

buffer *buffer_fitted(const char *what, const buffer *current, buffer *next) {
    routine *r = current->owner;
    if (next->dtype == current->dtype && same_dims(&next->shape, &current->shape)) return next;
    const char *message = arena_format(r->memory, "%s is %s and cannot hold %s", what,
                                       buffer_text(current), buffer_text(next));
    if (next->dtype != current->dtype || next->shape.rank != current->shape.rank || next->ranks)
        fail(r->memory, FRIT_BAD_MODEL, "%s", message);
    for (int d = 0; d < next->shape.rank; d++)
        require(r, equal(next->shape.at[d], current->shape.at[d]), message, (details){0});
    stage *copy = stage_begin(r, current->shape);
    return stage_end(copy, next->dtype, load(next, copy->index));
}

buffer *routine_fit_variable(routine *r, const char *name, const buffer *current, buffer *next) {
    return buffer_fitted(arena_format(r->memory, "variable \"%s\"", name), current, next);
}

void routine_assign(routine *r, buffer *current, buffer *next) {
    variable *held = &r->variables.at[current->position];
    r->node = NULL;
    held->next = buffer_copy(next);
    held->next->kept = true;
}

buffer *routine_variable(routine *r, const char *name, const frit_tensor *form, blob *initial) {
    buffer *current = constant_buffer(r, form, initial);
    current->role = BUFFER_VARIABLE;
    current->position = r->variables.count;
    current->elements = NULL;
    PUSH(r->memory, r->variables, (variable){arena_string(r->memory, name), current});
    return current;
}
