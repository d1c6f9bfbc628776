/* Copying by building again. */
#include "graph/copy.h"

static const char *copy_string(const copier *self, const char *string) {
    return arena_string(self->memory, string);
}

static string_list copy_strings(const copier *self, string_list strings) {
    DETACH(self->memory, strings);
    EACH (string, strings) *string = copy_string(self, *string);
    return strings;
}

static foreign copy_foreign(const copier *self, foreign source) {
    return (foreign){arena_copy(self->memory, source.start, source.bytes, 1), source.bytes};
}

static notes copy_notes(const copier *self, notes said) {
    said.description = copy_string(self, said.description);
    DETACH(self->memory, said.metadata);
    EACH (entry, said.metadata)
        *entry = (property){copy_string(self, entry->key), copy_string(self, entry->value)};
    return said;
}

static const weight *copy_weight(const copier *self, const weight *source) {
    if (!source) return NULL;
    weight *copy = weight_over(self->memory, &source->form, self->hold(self->memory, source->data));
    copy->unsupported = copy_string(self, source->unsupported);
    return copy;
}

/* Lowering reads these itself, so they are never hollow. */
static const weight *copy_attribute_weight(const copier *self, const weight *source) {
    return copy_weight(&(copier){self->memory, self->hold == blob_share ? blob_share : blob_keep},
                       source);
}

static void pair(copier *self, frit_value source, frit_value copy) {
    map_put(self->memory, &self->twins, source, copy);
    if (source->hint) value_set_hint(copy, source->hint);
}

/* What a spliced graph uses from around it is not copied. */
static void *twin(const copier *self, const void *part) {
    void *copy = part ? map_get(&self->twins, part) : NULL;
    return copy ? copy : (void *)part;
}

static graph_port copy_port(const copier *self, graph_port end) {
    end.declared = port_copy(&end.declared, self->memory);
    end.unsupported = copy_string(self, end.unsupported);
    end.type = copy_foreign(self, end.type);
    end.said = copy_notes(self, end.said);
    return end;
}

static void copy_inputs(copier *self, graph_port_list inputs, frit_graph *into) {
    EACH (input, inputs) {
        frit_value value = input->link->value;
        pair(self, value,
             graph_add_input(into, copy_port(self, *input), copy_weight(self, value->tensor)));
    }
}

static void begin_node(copier *self, const frit_node *source, frit_graph *into, frit_node *later) {
    bool renamed = later && self->renames;
    frit_node *copy =
        node_new(into, copy_string(self, source->domain), copy_string(self, source->type),
                 renamed ? later->name : copy_string(self, source->name));
    map_put(self->memory, &self->twins, source, copy);
    if (later) node_move_before(copy, later);
    copy->ports =
        (declared_ports){copy_strings(self, source->ports.inputs),
                         copy_strings(self, source->ports.outputs), source->ports.variadic};
    copy->opset = source->opset;
    copy->own_def = source->own_def;
    copy->engine = copy_string(self, source->engine);
    copy->said = copy_notes(self, source->said);
    copy->added = source->added || renamed;
    copy->apart = source->apart || (renamed && later->apart);
    EACH (output, source->outputs) {
        PUSH(self->memory, copy->outputs, NULL);
        if (!*output) continue;
        pair(self, *output, node_output(copy, (*output)->position));
        if (!renamed) LAST(copy->outputs)->name = copy_string(self, (*output)->name);
    }
}

static void fill_graph(copier *self, const frit_graph *source, frit_graph *copy);

static void finish_node(copier *self, const frit_node *source) {
    frit_node *copy = twin(self, source);
    for (int i = 0; i < source->inputs.count; i++)
        node_set_input(copy, i, twin(self, node_input(source, i)));
    EACH (earlier, source->waits_for) node_wait_for(copy, twin(self, *earlier));
    EACH (item, source->attributes) {
        attribute same = {copy_string(self, item->name),
                          item->kind,
                          item->whole,
                          item->real,
                          copy_string(self, item->string),
                          copy_strings(self, item->strings),
                          copy_attribute_weight(self, item->tensor),
                          .other = copy_foreign(self, item->other)};
        if (item->type) {
            frit_port type = port_copy(item->type, self->memory);
            same.type = arena_copy(self->memory, &type, 1, sizeof type);
        }
        if (item->subgraph) {
            same.subgraph = graph_new(self->memory, copy, copy_string(self, item->subgraph->name));
            fill_graph(self, item->subgraph, same.subgraph);
        }
        PUSH(self->memory, copy->attributes, same);
    }
}

static void copy_contents(copier *self, const frit_graph *source, frit_graph *into,
                          frit_node *later) {
    EACH (value, source->constants)
        pair(self, *value,
             constant_new(into, copy_string(self, (*value)->name),
                          copy_weight(self, (*value)->tensor)));
    EACH_NODE (node, source) begin_node(self, node, into, later);
    EACH_NODE (node, source) finish_node(self, node);
}

static void fill_graph(copier *self, const frit_graph *source, frit_graph *copy) {
    copy->said = copy_notes(self, source->said);
    copy_inputs(self, source->inputs, copy);
    copy_inputs(self, source->initialized, copy);
    EACH (value, source->variables)
        pair(self, *value,
             variable_value_new(copy, copy_string(self, (*value)->name),
                                copy_weight(self, (*value)->tensor)));
    copy_contents(self, source, copy, NULL);
    EACH (output, source->outputs)
        graph_add_output(copy, copy_port(self, *output), twin(self, output->link->value));
}

static model_facts copy_facts(const copier *self, model_facts facts) {
    facts.producer = copy_string(self, facts.producer);
    facts.producer_version = copy_string(self, facts.producer_version);
    facts.domain = copy_string(self, facts.domain);
    facts.said = copy_notes(self, facts.said);
    DETACH(self->memory, facts.opsets);
    EACH (used, facts.opsets) used->domain = copy_string(self, used->domain);
    DETACH(self->memory, facts.functions);
    EACH (function, facts.functions) *function = copy_foreign(self, *function);
    return facts;
}

frit_graph *graph_copy(const frit_graph *graph, copier how) {
    graph_check_built(how.memory, graph);
    frit_graph *copy = graph_new(how.memory, NULL, copy_string(&how, graph->name));
    copy->facts = copy_facts(&how, graph->facts);
    fill_graph(&how, graph, copy);
    return copy;
}

value_list graph_splice(const frit_graph *source, copier *how, frit_node *later) {
    copy_contents(how, source, later->owner, later);
    value_list outputs = {0};
    EACH (output, source->outputs) PUSH(how->memory, outputs, twin(how, output->link->value));
    return outputs;
}

typedef struct copying {
    arena *memory;
    const frit_graph *source;
    frit_graph *copy;
} copying;

static void copy_root(void *context) {
    copying *job = context;
    if (!job->source) fail(job->memory, FRIT_NO_MEMORY, "there is no graph to copy");
    if (job->source->outer)
        fail(job->memory, FRIT_BAD_MODEL,
             "subgraph \"%s\" may use the values around it, so it cannot be copied alone; copy its "
             "root graph",
             job->source->name);
    job->copy = graph_copy(job->source, (copier){job->memory, blob_keep});
}

frit_error *frit_graph_copy(const frit_graph *graph, frit_graph **out_copy) {
    copying job = {arena_new(), graph};
    frit_error *error = arena_try(job.memory, copy_root, &job);
    if (error) arena_free(job.memory);
    *out_copy = job.copy;
    return error;
}
