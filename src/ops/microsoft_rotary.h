/* Positions and tables of rotary embedding, as ONNX Runtime's operators are given them. */
#pragma once

#include "ops/attention.h"

/* The positions [batch, tokens]: those of `ids`, but where `counts_on`, its first and so on. */
buffer *token_positions(const buffer *ids, dims tokens, expr counts_on);
/* By the tables at input `cosines` and the one after it, which say how many features turn. */
rotation rotation_by(const op_call *call, int cosines, const char *interleaved);
