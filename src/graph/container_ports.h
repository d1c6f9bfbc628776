/* Turning the sequences and optionals among a graph's ports into plain tensors. */
#pragma once

#include "base/container_ports.h"
#include "graph/registry.h"

/* The result lives in `owner`. */
container_ports graph_open_containers(frit_graph *root, const op_registry *operators, arena *owner);
