/* The versions of ONNX that a saved graph has to name. */
#pragma once

#include "graph/operator.h"

/* The opset that gave HammingWindow its coefficients, and those that it had before. */
enum { HAMMING_COEFFICIENTS_SINCE = 29 };
#define OLD_HAMMING_ALPHA (25.0 / 46)
#define OLD_HAMMING_BETA (21.0 / 46)

/* The dtypes of the node's inputs and outputs, a bit for each. Its graph has been inferred. */
unsigned node_dtypes(const frit_node *node);
/* Each of these three gives 0 if no recent version is needed. */
int format_for_dtypes(unsigned dtypes);
int opset_for_dtypes(unsigned dtypes);
/* What the attributes, dtypes and ranks of a node of ONNX's domain need. */
int opset_for_form(const frit_node *node);
