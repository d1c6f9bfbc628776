/* A graph's name, metadata and operators as JSON. */
#include "graph/graph.h"

#include <json-c/json.h>
#include <string.h>

typedef struct description {
    arena *memory;
    const frit_graph *graph;
    char *json;
} description;

static void release_json(void *object) { json_object_put(object); }

/* The parent owns the child afterwards. */
static json_object *put(arena *memory, json_object *parent, const char *key, json_object *child) {
    if (child && !json_object_object_add(parent, key, child)) return child;
    json_object_put(child);
    fail(memory, FRIT_NO_MEMORY, "out of memory");
}

static void put_string(arena *memory, json_object *parent, const char *key, const char *value) {
    put(memory, parent, key, json_object_new_string(value ? value : ""));
}

static void describe(void *context) {
    description *job = context;
    arena *memory = job->memory;
    graph_check_built(memory, job->graph);
    const model_facts *facts = &job->graph->facts;
    json_object *whole = json_object_new_object();
    if (!whole) fail_on(memory, error_no_memory());
    arena_defer(memory, release_json, whole);

    put_string(memory, whole, "name", job->graph->name);
    put_string(memory, whole, "producer", facts->producer);
    put_string(memory, whole, "domain", facts->domain);
    put_string(memory, whole, "description", facts->description);
    put(memory, whole, "version", json_object_new_int64(facts->version));
    json_object *metadata = put(memory, whole, "metadata", json_object_new_object());
    EACH (entry, facts->metadata) put_string(memory, metadata, entry->key, entry->value);

    node_list nodes = {0};
    graph_all_nodes(memory, job->graph, &nodes);
    int written = 0;
    EACH (node, nodes)
        if (!(*node)->added) nodes.at[written++] = *node;
    nodes.count = written;
    type_count_list counts = count_types(memory, nodes);
    json_object *operators = put(memory, whole, "operators", json_object_new_object());
    EACH (entry, counts)
        put(memory, operators, (*entry)->type, json_object_new_int((*entry)->count));

    const char *json = json_object_to_json_string_ext(whole, JSON_C_TO_STRING_NOSLASHESCAPE);
    job->json = json ? strdup(json) : NULL;
    if (!job->json) fail_on(memory, error_no_memory());
}

frit_error *frit_graph_describe(const frit_graph *graph, char **out_json) {
    description job = {arena_new(), graph};
    frit_error *error = arena_try(job.memory, describe, &job);
    arena_free(job.memory);
    *out_json = job.json;
    return error;
}
