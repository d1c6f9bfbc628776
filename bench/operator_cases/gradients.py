"""The gradients of activations, normalisations and operators on images, in the domain frit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from bench.operator_cases.case import (
    Call,
    Case,
    aten,
    backward,
    in_domain,
    node,
    normal,
    unit,
    weights,
)

EPSILON = 1e-5
ALL = [True, True, True]
SELU_ALPHA, SELU_GAMMA = 1.6732632, 1.0507010


def of_activations(r: int, c: int) -> dict[str, Case]:
    g, x, p = normal(r, c), 3 * normal(r, c), unit(r, c)
    x[x == x.round()] += 0.5  # at a corner, TensorFlow's gradients and PyTorch's differ
    from_features: dict[str, Callable[..., Any]] = {
        "Relu": lambda g, x: aten.threshold_backward(g, x, 0),
        "Relu6": lambda g, x: aten.hardtanh_backward(g, x, 0, 6),
        "ThresholdedRelu": lambda g, x: aten.threshold_backward(g, x, 1),
        "LeakyRelu": lambda g, x: aten.leaky_relu_backward(g, x, 0.01, False),
        "Celu": lambda g, x: aten.elu_backward(g, 1, 1, 1, False, x),
        "Elu": lambda g, y: aten.elu_backward(g, 1, 1, 1, True, y),
        "Selu": lambda g, y: aten.elu_backward(g, SELU_ALPHA, SELU_GAMMA, 1, True, y),
        "Gelu": aten.gelu_backward,
        "HardSwish": aten.hardswish_backward,
        "Mish": aten.mish_backward,
        "Swish": aten.silu_backward,
        "Softplus": lambda g, x: aten.softplus_backward(g, x, 1, 20),
        "Softsign": lambda g, x: g / (x.abs() + 1).square_(),
    }
    from_results: dict[str, Callable[..., Any]] = {
        "Sigmoid": lambda y, g: aten.sigmoid_backward(g, y),
        "Tanh": lambda y, g: aten.tanh_backward(g, y),
        "Sqrt": lambda y, g: (g / y).mul_(0.5),
        "Rsqrt": lambda y, g: y.pow(3).mul_(g).mul_(-0.5),
        "Reciprocal": lambda y, g: y.square().mul_(g).neg_(),
    }

    def prelu(g: Any, x: Any, slope: Any) -> Any:
        by_x, by_slope = aten._prelu_kernel_backward(g, x, slope)
        return by_x, by_slope.sum(0)

    return in_domain(
        "frit",
        {
            **{f"{name}Grad": node(g, x).beside(same) for name, same in from_features.items()},
            **{f"{name}Grad": node(p, g).beside(same) for name, same in from_results.items()},
            "HardSigmoidGrad": node(g, x, alpha=1 / 6).beside(aten.hardsigmoid_backward),
            "ClipGrad": node(g, x, -1.0, 1.0).beside(aten.hardtanh_backward),
            "PReluGrad": node(g, x, unit(c), outputs=2).beside(prelu),
        },
    )


def of_rows(r: int, c: int) -> dict[str, Case]:
    g, x, p, scale = normal(r, c), normal(r, c), unit(r, c) / c, unit(c)

    def layer(g: Any, x: Any, scale: Any) -> Call:
        _, mean, inverse = aten.native_layer_norm(x, [c], scale, scale, EPSILON)
        return partial(aten.native_layer_norm_backward, g, x, [c], mean, inverse, scale, scale, ALL)

    def rms(g: Any, x: Any, scale: Any) -> Call:
        return backward(lambda x, scale: functional.rms_norm(x, [c], scale, EPSILON), g, x, scale)

    return in_domain(
        "frit",
        {
            "SoftmaxGrad": node(g, p).beside(
                lambda g, y: aten._softmax_backward_data(g, y, 1, y.dtype)
            ),
            "LogSoftmaxGrad": node(g, np.log(p)).beside(
                lambda g, y: aten._log_softmax_backward_data(g, y, 1, y.dtype)
            ),
            "LayerNormalizationGrad": node(g, x, scale, outputs=3).beside_prepared(layer),
            "RMSNormalizationGrad": node(g, x, scale, outputs=2).beside_prepared(rms),
        },
    )


def of_images(c: int, side: int) -> dict[str, Case]:
    shape, half = [1, c, side, side], side // 2
    g, x, pooled, scale = normal(*shape), normal(*shape), normal(1, c, half, half), unit(c)
    filters, pads = weights(c, c, 3, 3).value, [1, 1, 1, 1]
    window: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": pads}
    same_window, plane = ([3, 3], [2, 2], [1, 1]), side * side
    like = torch.empty(shape)
    doubling = [1.0, 1.0, 2.0, 2.0]

    def max_pool(x: Any, _: None, g: Any) -> Call:
        places = aten.max_pool2d_with_indices(x, *same_window)[1]
        return partial(
            aten.max_pool2d_with_indices_backward, g, x, *same_window, [1, 1], False, places
        )

    def in_groups(count: int, g: Any, x: Any, scale: Any) -> Call:
        sizes = 1, c, plane, count
        _, mean, inverse = aten.native_group_norm(x, scale, scale, *sizes, EPSILON)
        return partial(aten.native_group_norm_backward, g, x, mean, inverse, scale, *sizes, ALL)

    def batch(g: Any, x: Any, scale: Any, mean: Any, variance: Any) -> Call:
        saved = mean, (variance + EPSILON).rsqrt()
        return partial(
            aten.native_batch_norm_backward, g, x, scale, None, None, *saved, True, EPSILON, ALL
        )

    def resize(mode: str, same: Callable[..., Any], *more: Any) -> Case:
        return node(pooled, None, doubling, None, g, mode=mode).beside(
            lambda x, *rest: same(rest[-1], [side, side], x.shape, *more)
        )

    statistics = x.mean((0, 2, 3)), x.var((0, 2, 3))
    return in_domain(
        "frit",
        {
            "ConvBackpropInput": node(shape, filters, g, pads=pads).beside(
                partial(torch.nn.grad.conv2d_input, padding=1)
            ),
            "ConvBackpropFilter": node(x, list(filters.shape), g, pads=pads).beside(
                partial(torch.nn.grad.conv2d_weight, padding=1)
            ),
            "MaxPoolGrad": node(x, None, pooled, **window).beside_prepared(max_pool),
            "AvgPoolGrad": node(shape, pooled, **window).beside(
                lambda _, g: aten.avg_pool2d_backward(g, like, *same_window, False, False, None)
            ),
            "GlobalAveragePoolGrad": node(shape, normal(1, c, 1, 1)).beside(
                lambda shape, g: (g / plane).expand(shape).contiguous()
            ),
            "FusedBatchNormGrad": node(
                g, x, scale, *statistics, outputs=3, training_mode=1
            ).beside_prepared(batch),
            "GroupNormalizationGrad": node(g, x, scale, outputs=3, num_groups=4).beside_prepared(
                partial(in_groups, 4)
            ),
            "InstanceNormalizationGrad": node(g, x, scale, outputs=3).beside_prepared(
                partial(in_groups, c)
            ),
            "ResizeGrad nearest": resize("nearest", aten.upsample_nearest2d_backward),
            "ResizeGrad linear": resize("linear", aten.upsample_bilinear2d_backward, False),
        },
    )
