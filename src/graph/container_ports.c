/* A node after each such input puts it together, and one before each such output takes it apart. */
#include "graph/container_ports.h"

#include "base/table.h"
#include "graph/infer.h"
#include "graph/ports.h"
#include "loop/alternatives.h"

/* They trust the table, which only the session writes. */

static void lower_gather(op_call *call) {
    routine *r = call->r;
    envelope items = declared_items(r, node_attribute(call->node, "type")->type);
    items.rank_set = call->in[2];
    if (items.any_rank && items.rank_set->role == BUFFER_CONSTANT) {
        /* An empty one may pass for any. */
        int64_t ranks = buffer_constants(items.rank_set).at[0]->value.i;
        for (int rank = 0; rank <= FRIT_MAX_RANK; rank++)
            if (ranks ? ranks >> rank & 1 : rank == 1) PUSH(r->memory, items.shapes, (dims){rank});
        items.any_rank = false;
    }
    give(call, container_over(buffer_copy(call->in[0]), call->in[1], items));
}

static void lower_scatter(op_call *call) {
    if (!call->in[0]->contents)
        REJECT(call, "the output is declared as a sequence or an optional, but is a tensor");
    give(call, buffer_copy(call->in[0]));
    give(call, call->in[0]->contents->table);
}

static const op_def gather = {"ContainerInput",
                              .inputs = {{"row"}, {"table", ALL_DTYPES}, {"rank_set", ALL_DTYPES}},
                              .outputs = {"container"},
                              .types = ALL_DTYPES,
                              .checks_own_attributes = true,
                              .lower = lower_gather};
static const op_def scatter = {"ContainerOutput", .inputs = {{"container", .kinds = ANY_KIND}},
                               .outputs = {"row", "table"}, .types = ALL_DTYPES,
                               .lower = lower_scatter};

static frit_node *port_node(frit_graph *root, const op_def *def, const graph_port *end) {
    frit_node *node = node_new(root, "", def->name, end->declared.name);
    node->own_def = def;
    node->added = true;
    node_set_input(node, 0, end->link->value);
    return node;
}

static frit_port row_port(const frit_port *declared) {
    return (frit_port){declared->name, declared->dtype, .rank = 1, {-1}};
}

static frit_port table_port(arena *memory, const char *name) {
    return (frit_port){
        arena_format(memory, "%s (table)", name), FRIT_I64, .rank = 2, {-1, TABLE_WIDTH}};
}

static frit_value add_input(frit_graph *root, frit_port declared) {
    return graph_add_input(root, (graph_port){declared, .index = root->inputs.count}, NULL);
}

static container_port open_input(frit_graph *root, graph_port *input, arena *owner) {
    frit_port declared = port_copy(&input->declared, owner),
              table = table_port(owner, declared.name);
    frit_port ranks = {arena_format(owner, "%s (ranks)", declared.name), FRIT_I64};
    input->declared = row_port(&declared);
    frit_node *node = port_node(root, &gather, input);
    node_set_attribute(
        node, (attribute){"type", FRIT_ATTR_OTHER,
                          .type = arena_copy(root->memory, &declared, 1, sizeof declared)});
    value_replace(input->link->value, node_output(node, 0), false);
    node_set_input(node, 1, add_input(root, table));
    node_set_input(node, 2, add_input(root, ranks));
    return (container_port){declared, table.name, ranks.name};
}

static container_port open_output(frit_graph *root, graph_port *output, frit_port found,
                                  arena *owner) {
    found.name = output->declared.name;
    frit_port declared = port_copy(&found, owner), table = table_port(owner, declared.name);
    output->declared = row_port(&declared);
    output->checked = false;
    frit_node *node = port_node(root, &scatter, output);
    connection_set(output->link, node_output(node, 0), false);
    graph_add_output(root, (graph_port){table}, node_output(node, 1));
    return (container_port){declared, table.name};
}

static bool may_have_containers(const frit_graph *root, const op_registry *operators) {
    node_list nodes = graph_all_nodes(root->memory, root);
    EACH (node, nodes) {
        const op_def *def = node_def(*node, operators);
        if (def && (def->makes_containers || def->inputs[0].kinds == ONLY_SEQUENCES)) return true;
    }
    EACH (input, root->inputs)
        if (port_is_container(&input->declared)) return true;
    return false;
}

container_ports graph_open_containers(frit_graph *root, const op_registry *operators,
                                      arena *owner) {
    container_ports opened = {0};
    if (!may_have_containers(root, operators)) return opened;
    inference_begin(root, operators, false);
    graph_infer(root);
    for (int i = 0, count = root->outputs.count; i < count; i++) {
        graph_port *output = &root->outputs.at[i];
        const frit_port *found = value_type(output->link->value);
        if (!found->dtype) found = &output->declared;
        if (port_is_container(found))
            PUSH(owner, opened.outputs, open_output(root, output, *found, owner));
    }
    for (int i = 0, count = root->inputs.count; i < count; i++)
        if (port_is_container(&root->inputs.at[i].declared) && !root->inputs.at[i].unsupported)
            PUSH(owner, opened.inputs, open_input(root, &root->inputs.at[i], owner));
    inference_end(root);
    return opened;
}
