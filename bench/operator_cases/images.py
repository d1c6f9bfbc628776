"""ONNX's operators on images."""

import numpy as np

from bench.operator_cases.case import Case, Fixed, each, node, normal, unit, weights, whole


def images(c: int, side: int) -> dict[str, Case]:
    x, half = normal(1, c, side, side), side // 2
    channel, filters = Fixed(unit(c)), weights(c, c, 3, 3)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}
    pixels, small_filters = (
        whole(128, *x.shape, dtype=np.uint8),
        Fixed(whole(64, c, c, 3, 3, dtype=np.int8)),
    )
    scale, zero = Fixed(np.float32(0.01)), Fixed(np.uint8(3))
    corners = unit(4 * side, 2) * half
    boxes = np.hstack([corners, corners + unit(4 * side, 2) * half])
    peaks = np.arange(x.size).reshape(x.shape)[..., ::2, ::2].copy()
    return {
        "Conv": node(x, filters, pads=[1, 1, 1, 1]),
        "Conv by channel": node(x, weights(c, 1, 3, 3), pads=[1, 1, 1, 1], group=c),
        "ConvTranspose": node(x, weights(c, c, 2, 2), strides=[2, 2]),
        "ConvInteger": node(pixels, small_filters),
        "QLinearConv": node(
            pixels, scale, zero, small_filters, scale, Fixed(np.int8(0)), Fixed(np.float32(2)), zero
        ),
        "DeformConv": node(x, filters, normal(1, 18, side - 2, side - 2)),
        **each("MaxPool AveragePool LpPool", Case((x,), window)),
        **each("GlobalMaxPool GlobalAveragePool GlobalLpPool MeanVarianceNormalization", node(x)),
        "MaxUnpool": node(normal(*peaks.shape), peaks, kernel_shape=[2, 2], strides=[2, 2]),
        "BatchNormalization": node(x, channel, channel, channel, channel),
        "InstanceNormalization": node(x, channel, channel),
        "GroupNormalization": node(x, channel, channel, num_groups=4),
        "LRN": node(x, size=5),
        **{
            f"Resize {mode}": node(x, None, [1.0, 1.0, 2.0, 2.0], mode=mode)
            for mode in ("nearest", "linear", "cubic")
        },
        **each("DepthToSpace SpaceToDepth", node(x, blocksize=2)),
        "Col2Im": node(normal(1, c * 9, (side - 2) ** 2), [side, side], [3, 3]),
        "GridSample": node(x, 2 * unit(1, side, side, 2) - 1),
        "AffineGrid": node(normal(4, 2, 3), [4, c, side, side]),
        "RoiAlign": node(x, boxes[:side], whole(1, side), output_height=7, output_width=7),
        "MaxRoiPool": node(x, np.pad(boxes[:side], [(0, 0), (1, 0)]), pooled_shape=[7, 7]),
        "NonMaxSuppression": node(boxes[None], unit(1, c // 8, len(boxes)), [100], [0.5]),
    }
