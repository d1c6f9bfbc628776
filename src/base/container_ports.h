/* The plain ports of a program that stand for a model's sequences and optionals. */
#pragma once

#include "base/containers.h"

#include <frit/session.h>

/* The port of its own name gets the row of its elements, and further ports the rest. */
typedef struct container_port {
    frit_port declared;
    const char *table;    /* as base/table.h has it */
    const char *rank_set; /* of an input: an i64 with a bit for each rank among its tensors */
} container_port;

typedef LIST(container_port) container_port_list;

typedef struct container_ports {
    container_port_list inputs, outputs;
} container_ports;

enum { ADDED_INPUTS = 2, ADDED_OUTPUTS = 1 }; /* for each, after the graph's own */
