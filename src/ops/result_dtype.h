/* Attributes that choose the dtype of a result. */
#pragma once

#include "ops/common.h"

/* The attribute holds ONNX's code for one of the `allowed` dtypes. */
static inline frit_dtype dtype_attribute(const op_call *call, const char *name, unsigned allowed) {
    int64_t code = attribute_int(call, name);
    frit_dtype dtype = dtype_from_code(code);
    if (!dtype || !(allowed & DTYPE_BIT(dtype)))
        REJECT(call, "attribute \"%s\" asks for %s, which the operator cannot give", name,
               dtype ? dtype_name(dtype) : foreign_dtype_name(call->r->memory, code));
    return dtype;
}
