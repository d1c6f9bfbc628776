/* What lowering and inference both ask of a graph's inputs and outputs. */
#include "graph/ports.h"

port_pointers all_inputs(arena *memory, const frit_graph *graph) {
    int count = graph->inputs.count;
    const graph_port **inputs =
        NEW_ARRAY(memory, const graph_port *, count + graph->initialized.count);
    map names = {0};
    EACH (input, graph->initialized) map_put_name(memory, &names, input->declared.name, input);
    EACH (input, graph->inputs) {
        const char *name = input->declared.name;
        if (input->index < 0 || input->index >= count || inputs[input->index])
            fail(memory, FRIT_BAD_MODEL,
                 "input \"%s\" has index %d, but the inputs need each index from 0 to %d once",
                 name, input->index, count - 1);
        if (map_get_name(&names, name))
            fail(memory, FRIT_BAD_MODEL, "two inputs are named \"%s\"", name);
        map_put_name(memory, &names, name, input);
        inputs[input->index] = input;
    }
    EACH (input, graph->initialized) inputs[count++] = input;
    return (port_pointers){inputs, count, count};
}

envelope declared_items(routine *r, const frit_port *declared) {
    envelope items = {
        declared->dtype, declared->rank < 0, {0}, declared->sequence, declared->optional};
    dims shape = {declared->rank};
    for (int d = 0; d < shape.rank; d++)
        if (declared->shape[d] >= 0) shape.at[d] = size_of(r, declared->shape[d]);
    if (!items.any_rank) PUSH(r->memory, items.shapes, shape);
    return items;
}

void limit_named_sizes(routine *r, graph_port_list inputs) {
    typedef struct range {
        const char *name;
        int64_t low, high;
    } range;
    LIST(range *) ranges = {0};
    map by_name = {0};
    EACH (input, inputs)
        for (int d = 0; d < input->declared.rank; d++) {
            const frit_port *given = &input->declared;
            const char *name = given->symbols[d];
            if (!name || !port_has_range(given, d)) continue;
            range *all = map_get_name(&by_name, name);
            if (!all) {
                all = arena_copy(r->memory, &(range){name, 0, MAX_EXTENT}, 1, sizeof *all);
                map_put_name(r->memory, &by_name, name, all);
                PUSH(r->memory, ranges, all);
            }
            if (given->least[d] > all->low) all->low = given->least[d];
            if (port_most(given, d) < all->high) all->high = port_most(given, d);
            if (all->low > all->high)
                fail(r->memory, FRIT_BAD_MODEL, "the ranges of size \"%s\" have nothing in common",
                     name);
        }
    EACH (size, ranges)
        if (!map_get_name(&r->named_symbols, (*size)->name))
            routine_limit_size(r, (*size)->name, (*size)->low, (*size)->high);
}

frit_port port_without_repeats(arena *memory, const graph_port *input, map *seen) {
    frit_port declared = input->declared;
    for (int d = 0; d < declared.rank; d++) {
        const char *name = declared.symbols[d];
        if (!name) continue;
        if (map_get_name(seen, name) && !input->checked) declared.symbols[d] = NULL;
        map_put_name(memory, seen, name, name);
    }
    return declared;
}

value_list subgraph_inputs(const op_call *call, const frit_graph *subgraph, buffer_list inputs) {
    const char *name = NULL;
    EACH (item, call->node->attributes)
        if (item->subgraph == subgraph) name = item->name;
    int count = inputs.count - call->variables.count;
    if (subgraph->inputs.count != count)
        REJECT(call, "its %s has %d inputs; expected %d", name, subgraph->inputs.count, count);
    const graph_port **ports = all_inputs(call->r->memory, subgraph).at;
    value_list values = {0};
    for (int i = 0; i < count; i++) {
        const frit_port *declared = &ports[i]->declared;
        if (declared->dtype && declared->dtype != inputs.at[i]->dtype)
            REJECT(call, "input \"%s\" of its %s is %s, but is given %s", declared->name, name,
                   dtype_name(declared->dtype), buffer_text(inputs.at[i]));
        PUSH(call->r->memory, values, ports[i]->link->value);
    }
    return values;
}

buffer_list lower_subgraph(const op_call *call, const char *name, buffer_list inputs) {
    return call->scope->enter(call->scope, call, node_attribute(call->node, name)->subgraph,
                              inputs);
}

/* A name that no input has stands for the first size that it is given. */
static expr fits(routine *r, const frit_port *described, dims shape, map *own_names) {
    expr ok = bool_constant(r->pool, shape.rank == described->rank);
    for (int d = 0; !is_false(ok) && d < shape.rank; d++) {
        const char *name = described->symbols[d];
        expr size = shape.at[d], wanted = name ? map_get_name(&r->named_symbols, name) : NULL;
        if (name && !wanted) wanted = map_get_name(own_names, name);
        if (name && !wanted) map_put_name(r->memory, own_names, name, size);
        if (described->shape[d] >= 0) wanted = size_of(r, described->shape[d]);
        if (wanted) ok = both(ok, equal(size, wanted));
        if (port_has_range(described, d))
            ok = both(ok, both(less_equal(size_of(r, described->least[d]), size),
                               less_equal(size, size_of(r, port_most(described, d)))));
    }
    return ok;
}

static expr may_fit(routine *r, const frit_port *described, const buffer *value, map *own_names) {
    if (!value->ranks) return fits(r, described, value->shape, own_names);
    expr ok = bool_constant(r->pool, !value->ranks->shapes.count);
    EACH (shape, value->ranks->shapes)
        if (shape->rank == described->rank)
            ok = both(equal(value->ranks->rank, size_of(r, shape->rank)),
                      fits(r, described, *shape, own_names));
    return ok;
}

void check_outputs(routine *r, const frit_graph *graph, buffer_list values) {
    map own_names = {0};
    for (int i = 0; i < graph->outputs.count; i++) {
        const frit_port *described = &graph->outputs.at[i].declared;
        const buffer *value = values.at[i];
        if (!graph->outputs.at[i].checked || !value) continue;
        text message = {r->memory};
        text_add(&message, "output ");
        port_describe(&message, described);
        text_add(&message, " is given %s", buffer_text(value));
        if (described->dtype && described->dtype != value->dtype)
            fail(r->memory, FRIT_BAD_MODEL, "%s", text_chars(&message));
        if (described->rank >= 0 && !value->contents)
            require(r, may_fit(r, described, value, &own_names), text_chars(&message),
                    (details){0});
    }
}
