/* Putting a model's facts into the files of page/, whose script draws them. */
#include "page.h"

#include "files.h"
#include "progress.h"
#include "report.h"
#include "types.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* CMake writes it from page/. */
extern const char page_template[];
static const char placeholder[] = "FACTS";

static void put_output(json_object *outputs, frit_value value) {
    json_object *entry = put_table(outputs, NULL);
    const frit_port *port;
    frit_error *error = frit_value_type(value, &port);
    char *type = error ? NULL : port_type(port);
    put_string(entry, "name", frit_value_name(value));
    put_string(entry, "type", type);
    free(type);
    frit_error_free(error);
}

static void put_node(json_object *nodes, frit_node *node) {
    json_object *entry = put_table(nodes, NULL);
    put_string(entry, "name", frit_node_name(node));
    /* Those that Frit adds to help a node have its name. */
    put_string(entry, "type",
               frit_node_type(frit_graph_find_node(frit_node_graph(node), frit_node_name(node))));
    json_object *sources = put_list(entry, "sources"), *outputs = put_list(entry, "outputs");
    for (int i = 0; i < frit_node_input_count(node); i++) {
        const frit_node *source = frit_value_node(frit_node_input(node, i));
        if (source) put_string(sources, NULL, frit_node_name(source));
    }
    for (int i = 0; i < frit_node_output_count(node); i++)
        put_output(outputs, frit_node_output_at(node, i));
}

static void put_nodes(json_object *nodes, const frit_graph *graph) {
    for (frit_node *node = NULL; (node = frit_graph_next_node(graph, node));) {
        frit_attribute attribute;
        for (int i = 0; frit_node_attribute_at(node, i, &attribute); i++)
            if (attribute.kind == FRIT_ATTR_GRAPH) put_nodes(nodes, attribute.subgraph);
        put_node(nodes, node);
    }
}

void write_page(const job *work, json_object *facts) {
    const char *path = work->asked->output;
    if (!path && isatty(STDOUT_FILENO)) die(EXIT_BAD_USAGE, "name a file for the page with -o");
    frit_graph *graph;
    die_on(frit_graph_open(work->asked->model_path, &graph));
    frit_graph_sort(graph);
    put_nodes(put_list(facts, "nodes"), graph);
    frit_graph_free(graph);
    put_string(facts, "file", basename(work->asked->model_path));
    put_inputs(facts, "given", work);
    /* Without a <, no name can end the element that holds them. */
    char *data = compact_json(facts, "<");
    const char *place = strstr(page_template, placeholder);
    char *page = format_text("%.*s%s%s", (int)(place - page_template), page_template, data,
                             place + strlen(placeholder));
    progress_clear();
    if (path)
        file_write(path, page);
    else
        fputs(page, stdout);
    free(page);
    free(data);
}
