/* The versions of ONNX that a saved graph has to name. */
#pragma once

#include "graph/operator.h"

/* The opset that gave HammingWindow its coefficients, and those that it had before. */
enum { HAMMING_COEFFICIENTS_SINCE = 29 };
#define OLD_HAMMING_ALPHA (25.0 / 46)
#define OLD_HAMMING_BETA (21.0 / 46)

const char *saved_domain(const frit_node *node, const op_registry *operators);
/* It is added if it is missing. */
opset_import *import_of(arena *memory, model_facts *facts, const char *domain);
/* Those of an inferred root, with versions that are high enough for all that it has now. */
model_facts facts_to_save(arena *memory, const frit_graph *root, bool for_archive);
