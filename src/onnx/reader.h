/* The parts of the ONNX reader. */
#pragma once

#include "archive/archive.h"
#include "onnx/wire.h"

enum { OLDEST_OPSET = 1, NEWEST_OPSET = 29, LOCATION_EXTERNAL = 1 };

/* ONNX's number for each kind of attribute but the last. */
extern const int attribute_codes[FRIT_ATTR_OTHER];

typedef struct reader {
    arena *memory;    /* the graph's; failures leave through it */
    const char *path; /* NULL when the model came as bytes */
    span model;
    bool borrows;     /* large weights stay where they lie */
    int64_t opset;    /* of ONNX's own domain; 0 if it is not imported */
    archive *archive; /* that the model lies in, or NULL */
    map external_files;
    map functions; /* by function_key */
    bool has_inlined;
    LIST(span *) mappings; /* undone when reading ends, unless it borrows */
} reader;

/* Of an ONNX file or a .frit file. */
typedef struct graph_reading {
    const char *path; /* NULL: it is `bytes` */
    span bytes;
    bool borrows;
    const frit_thread_pool *pool; /* for the checksums */
    int threads;
} graph_reading;

frit_error *graph_read(graph_reading how, frit_graph **out_graph);

frit_graph *read_model(reader *self);
typedef struct named_tensor {
    const weight *tensor;
    const char *name;
    const char *variable; /* whose first value it is, or NULL */
} named_tensor;

named_tensor read_tensor(reader *self, span source);
named_tensor read_sparse_tensor(reader *self, span source);
/* Fails unless the shape is valid. */
frit_tensor tensor_form(arena *memory, frit_dtype dtype, number_list shape);
/* Gives the name of a type that Frit lacks, or NULL. */
const char *read_type(arena *memory, span source, frit_port *port);
graph_port read_port(arena *memory, span source);

/* The bytes of a file that the model names, which has to lie in the model's folder. */
span map_external_file(reader *self, const char *location);
span map_file(reader *self, const char *path);

/* Makes a value, with its name and its uses, the first output of a node that has none. */
void take_over_output(frit_node *node, frit_value value);
/* Rewrites a node of an older opset, perhaps into several, to mean the same in the newest. */
void upgrade_node(frit_node *node);
