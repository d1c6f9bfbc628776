/* A routine's ports, variables and sizes. */
#include "base/tensor.h"
#include "loop/build.h"
#include "loop/control.h"

#include <string.h>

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

expr named_size(routine *r, const char *name) {
    expr leaf = map_get_name(&r->named_symbols, name);
    if (!leaf) {
        leaf = routine_symbol(r, arena_string(r->memory, name), 0, MAX_EXTENT, false);
        map_put_name(r->memory, &r->named_symbols, leaf->ref, leaf);
    }
    return leaf;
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

frit_port port_copy(const frit_port *declared, arena *owner) {
    frit_port copy = *declared;
    copy.name = arena_string(owner, declared->name);
    for (int d = 0; d < declared->rank; d++)
        copy.symbols[d] = arena_string(owner, declared->symbols[d]);
    return copy;
}

static port port_new(routine *r, const frit_port *declared) {
    return (port){port_copy(declared, r->memory)};
}

static expr unnamed_size(routine *r, const char *input, int axis) {
    return routine_symbol(r, arena_format(r->memory, "%s.%d", input, axis), 0, MAX_EXTENT, false);
}

static buffer *input_buffer(routine *r, const frit_port *declared, int rank) {
    dims shape = {rank};
    for (int d = 0; d < rank; d++) {
        if (declared->rank >= 0 && declared->shape[d] >= 0)
            shape.at[d] = size_of(r, declared->shape[d]);
        else if (declared->rank >= 0 && declared->symbols[d])
            shape.at[d] = named_size(r, declared->symbols[d]);
        else
            shape.at[d] = unnamed_size(r, declared->name, d);
    }
    buffer *tensor = buffer_new(r, declared->dtype, shape);
    tensor->role = BUFFER_INPUT;
    return tensor;
}

void routine_add_input(routine *r, const frit_port *declared) {
    port input = port_new(r, declared);
    pin pinned = r->pins ? r->pins[r->inputs.count] : PIN_NONE;
    const frit_tensor *example = pinned ? &r->examples[r->inputs.count] : NULL;
    if (pinned == PIN_VALUE)
        input.tensor = constant_buffer(r, example, tensor_to_blob(r->memory, example));
    else if (pinned == PIN_RANK || declared->rank >= 0)
        input.tensor = input_buffer(r, declared, pinned ? example->rank : declared->rank);
    else
        input.wanted = PIN_RANK;
    PUSH(r->memory, r->inputs, input);
}

void routine_add_flat_input(routine *r, const char *name, frit_dtype dtype) {
    port input = port_new(r, &(frit_port){name, dtype, .rank = -1});
    input.tensor = input_buffer(r, &input.declared, 1);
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
    told->rank = value->shape.rank;
    for (int d = 0; d < told->rank; d++) {
        expr size = value->shape.at[d];
        told->shape[d] = is_constant(size) ? size->value.i : -1;
        if (size->op == OP_SYMBOL && map_get_name(&r->named_symbols, size->ref) == size)
            told->symbols[d] = size->ref;
        else if (!keeps_names || is_constant(size))
            told->symbols[d] = NULL;
    }
}

/* The copies that these two make cost nothing: fusion has the producer write in their place. */
void routine_set_output(routine *r, int index, buffer *value, const expr *strides) {
    port *output = &r->outputs.at[index];
    r->node = NULL;
    output->tensor = buffer_copy(value);
    output->tensor->role = BUFFER_OUTPUT;
    output->tensor->kept = true;
    if (strides)
        output->tensor->strides = (expr *)arena_copy(r->memory, (const void *)strides,
                                                     (size_t)value->shape.rank, sizeof(expr));
    if (!r->pins) describe_output(&output->declared, value, r);
}

void routine_assign(routine *r, buffer *current, buffer *next) {
    EACH (held, r->variables) {
        if (held->current != current) continue;
        const char *message = arena_format(r->memory, "variable \"%s\" is %s and cannot hold %s",
                                           held->name, buffer_text(current), buffer_text(next));
        if (next->dtype != current->dtype || next->shape.rank != current->shape.rank)
            fail(r->memory, FRIT_BAD_MODEL, "%s", message);
        if (held->next)
            fail(r->memory, FRIT_BAD_MODEL, "variable \"%s\" is assigned twice", held->name);
        for (int d = 0; d < next->shape.rank; d++)
            require(r, equal(next->shape.at[d], current->shape.at[d]), message, (details){0});
        r->node = NULL;
        stage *copy = stage_begin(r, current->shape);
        held->next = stage_end(copy, next->dtype, load(next, copy->index));
        held->next->kept = true;
        return;
    }
    fail(r->memory, FRIT_BAD_MODEL, "only a variable can be assigned");
}

buffer *routine_variable(routine *r, const char *name, const frit_tensor *form, blob *initial) {
    buffer *current = constant_buffer(r, form, initial);
    current->role = BUFFER_VARIABLE;
    current->elements = NULL;
    EACH (held, r->variables) {
        if (strcmp(held->name, name) != 0) continue;
        if (held->current->dtype != form->dtype ||
            !same_dims(&held->current->shape, &current->shape))
            fail(r->memory, FRIT_BAD_MODEL, "variable \"%s\" is both %s and %s", name,
                 buffer_text(held->current), buffer_text(current));
        return held->current;
    }
    PUSH(r->memory, r->variables, (variable){arena_string(r->memory, name), current});
    return current;
}
