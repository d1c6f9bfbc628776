/* The command line, parsed. */
#pragma once

#include "options.h"

#include <frit/frit.h>

/* Each is NAME=VALUE as typed: only the model can tell where a name that contains = ends. */
typedef struct assignments {
    const char **items;
    int count;
} assignments;

typedef struct request {
    command command;
    const char *model_path, *output;
    char *targets; /* all that are named, between commas; `options` has the last */
    assignments files, shapes, packages;
    /* The lists of `options`. */
    const char **exact_nodes, **disabled_passes, **extra_outputs;
    frit_gear *gears;
    frit_state *states;
    frit_port_layout *layouts;
    frit_node_engine *engines;
    frit_options options;
    int runs; /* 0: as many as fit in a second */
    double tolerance;
    bool raw, json, loops, assembly, html, profile;
} request;

/* Exits after --help, --version or bad usage. */
request request_parse(int argc, char **argv);
void request_free(request *asked);

/* Reads "1x128", or "" for a scalar, into the tensor's rank and shape. */
void parse_shape(const char *text, frit_tensor *out_tensor);
