/* The parts of the ONNX writer. */
#pragma once

#include "archive/archive.h"
#include "graph/operator.h"
#include "onnx/output.h"

/* Where the external data of earlier files in one folder lies. Start with only `memory`. */
typedef struct saved_weights {
    arena *memory;
    map by_serial;
} saved_weights;

typedef struct writer {
    output out;
    const op_registry *operators;
    int64_t opset;
    const char **names; /* by value id */
    map node_numbers, node_names;
    const char *data_file; /* where large weights go; NULL: nowhere else */
    output data;
    saved_weights *saved; /* or NULL */
    archive *archive;     /* that takes the large weights instead, or NULL */
} writer;

/* The names that a graph's values have taken. */
typedef struct name_scope {
    const struct name_scope *outer;
    map taken;
} name_scope;

/* Names each value of the graph in `names`. Gives the name of each of its outputs, which is that of
 * the output's value unless the two need an Identity between them. */
string_list name_values(writer *self, const frit_graph *graph, name_scope *scope);
/* Its own, unless it only helps a node of that name. */
const char *saved_node_name(writer *self, const frit_node *node);

/* Adds the model to `out`, and perhaps weights to `data`. */
void write_model(writer *self, frit_graph *root);
/* A model whose large weights are added to the archive. It lives in the archive's arena. */
span graph_to_archive(const frit_graph *graph, archive *file);
/* Saves a model with external data, of which it writes only what is not yet `saved`. */
void graph_save_beside(frit_graph *graph, const char *path, saved_weights *saved);
