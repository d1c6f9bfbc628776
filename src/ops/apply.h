/* Composing an operator of Frit's other operators, which it reaches by name.
 *
 *     buffer *sum = APPLY(call, "Add", x, bias);
 *     attribute by_tanh[] = {{"approximate", FRIT_ATTR_STRING, .string = "tanh"}, {0}};
 *     buffer *y = apply_operator(call, "Gelu", BUFFERS(sum), by_tanh).at[0];
 */
#pragma once

#include "ops/common.h"

#define BUFFERS(...)                                                                               \
    ((buffer_list){(buffer *[]){__VA_ARGS__}, sizeof((buffer *[]){__VA_ARGS__}) / sizeof(buffer *)})

/* The outputs of the built-in `type`, which is ONNX's if there are several. An open input is NULL,
 * and the caller sees to it that the dtypes fit. `settings` are the attributes, up to one without a
 * name; if it is NULL, they are those of the caller's node. */
buffer_list apply_operator(const op_call *call, const char *type, buffer_list inputs,
                           const attribute settings[]);

/* The first output, with no attribute set. */
#define APPLY(call, type, ...)                                                                     \
    apply_operator(call, type, BUFFERS(__VA_ARGS__), (attribute[]){{0}}).at[0]

/* `x` plus a vector for its last axis; `x` itself if `bias` is NULL. */
buffer *with_bias(const op_call *call, buffer *x, buffer *bias);
/* Requires one axis, which is as long as the last of `x`. */
void require_row_of(const buffer *row, const buffer *x);

/* Leaves with FRIT_UNSUPPORTED if the node `uses` what is named. */
static inline void refuse_if(const op_call *call, bool uses, const char *what) {
    if (uses) fail(call->r->memory, FRIT_UNSUPPORTED, "%s is not supported", what);
}
