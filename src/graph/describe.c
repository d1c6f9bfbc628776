/* A graph's name, metadata and operators as JSON. */
#include "base/json.h"
#include "graph/graph.h"

#include <stdlib.h>

typedef struct description {
    arena *memory;
    const frit_graph *graph;
    char *json;
} description;

static const char *or_empty(const char *string) { return string ? string : ""; }

static void describe(void *context) {
    description *job = context;
    arena *memory = job->memory;
    graph_check_built(memory, job->graph);
    const model_facts *facts = &job->graph->facts;
    json whole = json_new(memory);
    json_text(whole, "name", or_empty(job->graph->name));
    json_text(whole, "producer", or_empty(facts->producer));
    json_text(whole, "domain", or_empty(facts->domain));
    json_text(whole, "description", or_empty(facts->said.description));
    json_number(whole, "version", facts->version);
    json metadata = json_table(whole, "metadata");
    EACH (entry, facts->said.metadata) json_text(metadata, entry->key, entry->value);

    node_list nodes = graph_all_nodes(memory, job->graph);
    int written = 0;
    EACH (node, nodes)
        if (!(*node)->added) nodes.at[written++] = *node;
    nodes.count = written;
    type_count_list counts = count_types(memory, nodes);
    json operators = json_table(whole, "operators");
    EACH (entry, counts) json_number(operators, (*entry)->type, (*entry)->count);
    job->json = json_finish(whole);
}

frit_error *frit_graph_describe(const frit_graph *graph, char **out_json) {
    description job = {arena_new(), graph};
    frit_error *error = arena_try(job.memory, describe, &job);
    arena_free(job.memory);
    *out_json = job.json;
    return error;
}

const char *graph_description(const frit_graph *graph, arena *owner) {
    char *made;
    fail_on(owner, frit_graph_describe(graph, &made));
    arena_defer(owner, free, made);
    return made;
}
