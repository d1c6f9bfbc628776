/* Deep copies of graphs. */
#include "graph/graph.h"
#include "graph/lower.h"

typedef struct copier {
    arena *memory;
    map twins; /* from each graph, node and value to its copy */
} copier;

/* Room for the copy of a part, so that others can point at it before it is filled in. */
static void *twin(copier *self, const void *part, size_t size) {
    if (!part) return NULL;
    void *copy = map_get(&self->twins, part);
    if (!copy) map_put(self->memory, &self->twins, part, copy = arena_alloc(self->memory, 1, size));
    return copy;
}

#define TWIN(self, part) ((__typeof__(part))twin(self, part, sizeof *(part)))

/* Makes a list that was copied by value stop sharing its items. */
#define UNSHARE(self, list)                                                                        \
    ((list).capacity = (list).count,                                                               \
     (list).at = (__typeof__((list).at))arena_copy((self)->memory, (const void *)(list).at,        \
                                                   (size_t)(list).count, sizeof *(list).at))

static void copy_string(const copier *self, const char **string) {
    *string = arena_string(self->memory, *string);
}

static const weight *copy_weight(const copier *self, const weight *source) {
    if (!source) return NULL;
    weight *copy = arena_copy(self->memory, source, 1, sizeof *source);
    if (copy->data) copy->data = blob_keep(self->memory, copy->data);
    copy_string(self, &copy->unsupported);
    return copy;
}

static frit_value copy_value(copier *self, frit_value source) {
    frit_value copy = TWIN(self, source);
    if (!copy || copy->owner) return copy;
    *copy = *source;
    copy->owner = TWIN(self, source->owner);
    copy->producer = TWIN(self, source->producer);
    copy->tensor = copy_weight(self, source->tensor);
    copy_string(self, &copy->name);
    copy_string(self, &copy->port);
    return copy;
}

static frit_graph *copy_graph(copier *self, const frit_graph *source);

static frit_node *copy_node(copier *self, frit_node *source) {
    frit_node *copy = TWIN(self, source);
    *copy = *source;
    copy->owner = TWIN(self, source->owner);
    copy_string(self, &copy->type);
    copy_string(self, &copy->domain);
    copy_string(self, &copy->name);
    UNSHARE(self, copy->inputs);
    EACH (input, copy->inputs) {
        copy_string(self, &input->port);
        input->value = copy_value(self, input->value);
    }
    UNSHARE(self, copy->outputs);
    EACH (output, copy->outputs) *output = copy_value(self, *output);
    UNSHARE(self, copy->attributes);
    EACH (item, copy->attributes) {
        copy_string(self, &item->name);
        copy_string(self, &item->string);
        item->tensor = copy_weight(self, item->tensor);
        if (item->subgraph) item->subgraph = copy_graph(self, item->subgraph);
    }
    return copy;
}

static void copy_port(copier *self, graph_port *end) {
    end->declared = port_copy(&end->declared, self->memory);
    end->value = copy_value(self, end->value);
    copy_string(self, &end->unsupported);
}

static void copy_facts(copier *self, model_facts *facts) {
    copy_string(self, &facts->producer);
    copy_string(self, &facts->domain);
    copy_string(self, &facts->description);
    UNSHARE(self, facts->metadata);
    EACH (entry, facts->metadata) {
        copy_string(self, &entry->key);
        copy_string(self, &entry->value);
    }
}

static frit_graph *copy_graph(copier *self, const frit_graph *source) {
    frit_graph *copy = twin(self, source, sizeof *source);
    *copy = *source;
    copy->memory = self->memory;
    copy->root = TWIN(self, source->root);
    copy->outer = TWIN(self, source->outer);
    copy_string(self, &copy->name);
    UNSHARE(self, copy->inputs);
    EACH (input, copy->inputs) copy_port(self, input);
    UNSHARE(self, copy->outputs);
    EACH (output, copy->outputs) copy_port(self, output);
    UNSHARE(self, copy->nodes);
    EACH (node, copy->nodes) *node = copy_node(self, *node);
    UNSHARE(self, copy->variables);
    EACH (value, copy->variables) *value = copy_value(self, *value);
    UNSHARE(self, copy->assignments);
    EACH (item, copy->assignments)
        *item = (assignment){copy_value(self, item->variable), copy_value(self, item->value)};
    copy_facts(self, &copy->facts);
    return copy;
}

const frit_graph *graph_copy(const frit_graph *graph, arena *owner) {
    graph_check_built(owner, graph);
    return copy_graph(&(copier){owner}, graph);
}
