"""A convolution's geometry, and its result computed plainly, a kernel tap at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Geometry:
    """Weights are laid out as in ONNX and PyTorch. Each axis is padded alike at both ends."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    groups: int = 1
    transposed: bool = False

    def spans(self) -> list[int]:
        return [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations, strict=True)]

    def output_lengths(self, lengths: tuple[int, ...]) -> list[int]:
        axes = zip(lengths, self.spans(), self.strides, self.pads, strict=True)
        if self.transposed:
            return [(n - 1) * stride + span - 2 * pad for n, span, stride, pad in axes]
        return [(n + 2 * pad - span) // stride + 1 for n, span, stride, pad in axes]

    def window(self, tap: tuple[int, ...], counts: list[int]) -> Any:
        """An index for the positions of the longer, padded side that one tap meets."""
        axes = zip(tap, self.dilations, self.strides, counts, strict=True)
        return ..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in axes)


def convolve(
    x: NDArray[Any], weights: NDArray[Any], bias: NDArray[Any], geometry: Geometry
) -> NDArray[Any]:
    batch, groups, lengths = len(x), geometry.groups, geometry.output_lengths(x.shape[2:])
    weights = weights.reshape(groups, -1, *weights.shape[1:])
    margins = geometry.pads if geometry.transposed else [0] * len(lengths)
    y = np.zeros((batch, len(bias), *(n + 2 * m for n, m in zip(lengths, margins, strict=True))))
    padded = np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in geometry.pads)])
    for tap in np.ndindex(geometry.kernel):
        matrix = weights[..., *tap]
        if geometry.transposed:
            matrix, read = matrix.swapaxes(1, 2), x
            written = y[geometry.window(tap, list(x.shape[2:]))]
        else:
            read, written = padded[geometry.window(tap, lengths)], y
        product = matrix @ read.reshape(batch, groups, matrix.shape[-1], -1)
        written += product.reshape(written.shape)
    y += bias.reshape(-1, *[1] * len(lengths))
    return y[:, :, *(slice(m, m + n) for m, n in zip(margins, lengths, strict=True))]
