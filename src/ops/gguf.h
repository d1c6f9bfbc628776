/* The formats in which GGUF files hold blocks of quantised weights. */
#pragma once

#include "ops/common.h"

/* The f32 values that `bytes` stand for, in a format as DequantizePacked names it. */
buffer *gguf_decoded(const buffer *bytes, const char *format_name, dims shape);
