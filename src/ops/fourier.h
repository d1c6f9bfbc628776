/* The fast Fourier transform, as stages. */
#pragma once

#include "ops/common.h"

/* Signals lie in planes: [part, signal, position], where the parts are the real one and, unless it
 * is zero, the imaginary one. They are f32 or f64. The result has both parts, and no scale. */
buffer *fourier_transform(const op_call *call, buffer *planes, bool inverse);
