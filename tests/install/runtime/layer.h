/* The model that is deployed: Asinh(x W). It takes stored weights, threads and a call into libm. */
#pragma once

enum { FEATURES = 128 };

static inline float weight(int row, int column) { return (float)((row * 3 + column) % 7) / 64; }
