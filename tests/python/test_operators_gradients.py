"""The gradient operators, against PyTorch's autograd in float64."""

import numpy as np
import pytest

import frit
from onnx_models import (
    FLOATS,
    LENGTHS,
    Fixed,
    assert_agrees,
    check,
    check_refused,
    exact,
    name_of,
    one_node,
    run,
    run_peer,
    sample,
    sessions,
)

torch = pytest.importorskip("torch")
F = torch.nn.functional

F32 = np.float32


def autograd(function, *inputs):
    """The result, a gradient for it, and those of the inputs."""
    dtype = inputs[0].dtype
    leaves = [torch.tensor(exact(array), requires_grad=True) for array in inputs]
    y = function(*leaves)
    dy = sample(dtype, *y.shape, seed=9)
    found = torch.autograd.grad(y, leaves, torch.tensor(exact(dy)))
    wanted = [g.numpy().astype(array.dtype) for g, array in zip(found, inputs, strict=True)]
    return y.detach().numpy().astype(dtype), dy, wanted


def check_gradient(op, inputs, expected, scale=1, symbolic=(False, True), **attributes):
    for each in symbolic:
        model = one_node(f"frit.{op}", inputs, symbolic=each, outputs=len(expected), **attributes)
        check(model, inputs, expected, scale)


def shape_of(array):
    return Fixed(np.array(array.shape))


# ---- Elementwise ----

# The operator, its forward function, its attributes, and what it takes: x, y, or y before dy.
ELEMENTWISE = [
    ("Relu6Grad", F.relu6, {}, "x"),
    ("LeakyReluGrad", lambda x: F.leaky_relu(x, 0.25), {"alpha": 0.25}, "x"),
    ("ThresholdedReluGrad", lambda x: F.threshold(x, 1, 0), {}, "x"),
    ("CeluGrad", lambda x: F.celu(x, 2), {"alpha": 2.0}, "x"),
    (
        "HardSigmoidGrad",
        lambda x: F.hardtanh(x / 4 + 0.75, 0, 1),
        {"alpha": 0.25, "beta": 0.75},
        "x",
    ),
    ("HardSwishGrad", F.hardswish, {}, "x"),
    ("SwishGrad", lambda x: F.silu(1.5 * x) / 1.5, {"alpha": 1.5}, "x"),
    ("MishGrad", F.mish, {}, "x"),
    ("GeluGrad", F.gelu, {}, "x"),
    ("GeluGrad", lambda x: F.gelu(x, approximate="tanh"), {"approximate": "tanh"}, "x"),
    ("SoftsignGrad", F.softsign, {}, "x"),
    ("EluGrad", lambda x: F.elu(x, 0.5), {"alpha": 0.5}, "y"),
    ("SeluGrad", lambda x: 0.75 * F.elu(x, 1.5), {"alpha": 1.5, "gamma": 0.75}, "y"),
    ("SigmoidGrad", torch.sigmoid, {}, "first"),
    ("TanhGrad", torch.tanh, {}, "first"),
    ("SqrtGrad", torch.sqrt, {}, "first"),
    ("RsqrtGrad", torch.rsqrt, {}, "first"),
    ("ReciprocalGrad", torch.reciprocal, {}, "first"),
]


@pytest.mark.parametrize("dtype", [F32, np.float64, np.float16], ids=name_of)
@pytest.mark.parametrize(("op", "forward", "attributes", "takes"), ELEMENTWISE)
def test_elementwise(op, forward, attributes, takes, dtype):
    example = [sample(dtype, 1)] * 2
    general = list(sessions(one_node(f"frit.{op}", example, symbolic=True, **attributes)))
    for length in LENGTHS:
        x = sample(dtype, length)
        if takes == "x" and length > 20:
            x[:9] = [0, 1, 6, -3, 3, 30, -30, 6e4, -6e4]
        if "qrt" in op:
            x = np.abs(x)
        y, dy, [dx] = autograd(forward, x)
        inputs = {"x": [dy, x], "y": [dy, y], "first": [y, dy]}[takes]
        # The rounding of y is multiplied by dy, and by up to three where y is cubed.
        scale = 1 if takes == "x" else 4 + 2 * np.abs(exact(dx)).max(initial=0)
        for session in general:
            assert_agrees(run(session, inputs)[0], dx, scale=scale)


@pytest.mark.parametrize(
    ("op", "limits", "attributes", "slopes"),
    [
        ("ReluGrad", [], {}, [0, 0, 1, 0]),
        ("Relu6Grad", [], {}, [0, 0, 0, 0]),
        ("LeakyReluGrad", [], {"alpha": 0.25}, [0.25, 0.25, 1, 0.25]),
        ("EluGrad", [], {"alpha": 0.25}, [1, 1, 1, 1]),
        ("ClipGrad", [0, 6], {}, [1, 1, 1, 0]),
    ],
)
def test_edges_are_those_of_tensorflow(op, limits, attributes, slopes):
    x = np.array([-0.0, 0, 6, np.nan], F32)
    inputs = [np.ones_like(x), x, *(np.array(limit, F32) for limit in limits)]
    check_gradient(op, inputs, [np.array(slopes, F32)], symbolic=[False], **attributes)


def test_smooth_gates_are_flat_far_out():
    x = np.array([-3e38, -1e20, 1e20, 3e38, np.nan], F32)
    inputs, wanted = [np.ones_like(x), x], [np.array([0, 0, 1, 1, np.nan], F32)]
    for op in ("SwishGrad", "MishGrad", "GeluGrad"):
        check_gradient(op, inputs, wanted, symbolic=[False])
    check_gradient("GeluGrad", inputs, wanted, symbolic=[False], approximate="tanh")


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (None, 2), (-1, None), (2, -1)])
def test_clip(low, high):
    x = np.arange(-5.125, 5, 0.25, F32)
    _, dy, wanted = autograd(lambda x: x.clamp(low, high), x)
    limits = [None if limit is None else np.array(limit, F32) for limit in (low, high)]
    check_gradient("ClipGrad", [dy, x, *limits], wanted, symbolic=[True])


def test_clip_passes_the_gradient_at_its_limits():
    x, limits = np.arange(5, dtype=F32), [np.array(1, F32), np.array(3, F32)]
    check_gradient("ClipGrad", [x + 1, x, *limits], [np.array([0, 2, 3, 4, 0], F32)], 0, [False])


@pytest.mark.parametrize("shape", [(3, 1), (), (17,), (2, 3, 17)])
def test_prelu(shape):
    x, slope = sample(F32, 2, 3, 17), sample(F32, *shape, seed=1)
    _, dy, wanted = autograd(lambda x, slope: torch.where(x > 0, x, slope * x), x, slope)
    check_gradient("PReluGrad", [dy, x, slope], wanted, scale=8)


# ---- Softmax and the norms ----


@pytest.mark.parametrize("axis", [-1, 1])
@pytest.mark.parametrize(("op", "forward"), [("Softmax", F.softmax), ("LogSoftmax", F.log_softmax)])
def test_softmax(op, forward, axis):
    y, dy, wanted = autograd(lambda x: forward(x, axis), sample(F32, 2, 5, 33))
    check_gradient(f"{op}Grad", [dy, y], wanted, scale=4, axis=axis)


EPSILON = 2**-7


def layer_norm(x, scale, bias):
    return F.layer_norm(x, scale.shape, scale, bias, EPSILON)


def rms_norm(x, scale):
    return F.rms_norm(x, scale.shape, scale, EPSILON)


def two_groups(x, scale, bias):
    each = x.shape[1] // len(scale)
    return F.group_norm(x, 2, scale.repeat_interleave(each), bias.repeat_interleave(each), EPSILON)


def instance_norm(x, scale, bias):
    return F.instance_norm(x, weight=scale, bias=bias, eps=EPSILON)


def batch_norm(x, scale, bias):
    return F.batch_norm(x, None, None, scale, bias, training=True, eps=EPSILON)


def norm_case(forward, dtype, shape, scale_shape):
    x, scale = sample(dtype, *shape), sample(dtype, *scale_shape, seed=1)
    _, dy, wanted = autograd(forward, *([x, scale] if forward is rms_norm else [x, scale, scale]))
    return [dy, x, scale], wanted


@pytest.mark.parametrize(
    ("op", "forward", "shape", "scale_shape", "attributes"),
    [
        ("LayerNormalizationGrad", layer_norm, (2, 3, 67), (67,), {}),
        ("LayerNormalizationGrad", layer_norm, (3, 4, 9), (4, 9), {"axis": 1, "stash_type": 11}),
        ("LayerNormalizationGrad", layer_norm, (0, 8), (8,), {}),
        ("RMSNormalizationGrad", rms_norm, (5, 33), (33,), {}),
        ("GroupNormalizationGrad", two_groups, (2, 6, 3, 7), (6,), {"num_groups": 2}),
        ("InstanceNormalizationGrad", instance_norm, (2, 3, 17), (3,), {}),
        ("FusedBatchNormGrad", batch_norm, (3, 4, 2, 9), (4,), {"training_mode": 1}),
        ("FusedBatchNormGrad", batch_norm, (9, 17), (17,), {"training_mode": 1}),
    ],
)
def test_norms(op, forward, shape, scale_shape, attributes):
    inputs, wanted = norm_case(forward, F32, shape, scale_shape)
    check_gradient(op, inputs, wanted, 8, epsilon=EPSILON, **attributes)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=name_of)
def test_norm_with_a_scale_for_each_group(dtype):
    inputs, wanted = norm_case(two_groups, dtype, (2, 6, 17), (2,))
    check_gradient(
        "GroupNormalizationGrad", inputs, wanted, 1, [False], epsilon=EPSILON, num_groups=2
    )


@pytest.mark.parametrize("training", [0, 1])
def test_batch_norm_with_given_statistics(training):
    x, scale = sample(F32, 3, 4, 17), sample(F32, 4)
    mean, variance = exact(x).mean((0, 2)), exact(x).var((0, 2))

    def forward(x, scale, bias):
        given = torch.tensor(mean), torch.tensor(variance)
        return F.batch_norm(x, *given, scale, bias, training=bool(training), eps=EPSILON)

    _, dy, wanted = autograd(forward, x, scale, scale)
    inputs = [dy, x, scale, mean, variance]
    check_gradient("FusedBatchNormGrad", inputs, wanted, 8, epsilon=EPSILON, training_mode=training)


# ---- Images ----


def padded(x, pads, value=0.0):
    ends = zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True)
    return F.pad(x, [pad for pair in reversed(list(ends)) for pad in pair], value=value)


@pytest.mark.parametrize(
    ("dtype", "shape", "filters", "attributes"),
    [
        (F32, (2, 5, 9, 18), (17, 5, 3, 3), {"pads": [1, 1, 1, 1]}),
        (F32, (2, 4, 10, 11), (6, 2, 3, 2), {"group": 2, "strides": [2, 3], "pads": [0, 2, 1, 0]}),
        (F32, (1, 33, 8, 8), (3, 33, 1, 1), {"strides": [2, 2]}),
        (F32, (2, 8, 7, 17), (8, 1, 3, 3), {"group": 8, "pads": [1, 1, 1, 1]}),
        (F32, (0, 2, 5), (3, 2, 2), {}),
        (np.float16, (2, 3, 35), (4, 3, 3), {"strides": [2], "dilations": [2], "pads": [7, 1]}),
        (
            np.float64,
            (1, 2, 5, 6, 7),
            (3, 2, 2, 3, 2),
            {"strides": [1, 2, 1], "dilations": [2, 1, 3]},
        ),
    ],
)
def test_convolution(dtype, shape, filters, attributes):
    x, weights, rank = sample(dtype, *shape), sample(dtype, *filters, seed=1), len(shape) - 2

    def forward(x, weights):
        return getattr(F, f"conv{rank}d")(
            padded(x, attributes.get("pads", [])),
            weights,
            stride=attributes.get("strides", 1),
            dilation=attributes.get("dilations", 1),
            groups=attributes.get("group", 1),
        )

    _, dy, [dx, dw] = autograd(forward, x, weights)
    symbolic = [False, True] if rank == 1 or "group" in attributes else [False]
    check_gradient(
        "ConvBackpropInput", [shape_of(x), weights, dy], [dx], 40, symbolic, **attributes
    )
    check_gradient(
        "ConvBackpropFilter", [x, shape_of(weights), dy], [dw], 40, symbolic, **attributes
    )


def test_shapes_may_come_in_the_run():
    x, weights = sample(F32, 2, 3, 8), sample(F32, 4, 3, 3)
    _, dy, [dx, dw] = autograd(lambda x, w: F.conv1d(padded(x, [0, 1]), w, stride=2), x, weights)
    same = {"strides": [2], "auto_pad": "SAME_UPPER"}
    sizes = np.array(x.shape, np.int32)
    check_gradient("ConvBackpropInput", [sizes, weights, dy], [dx], 8, [False], **same)
    check_gradient("ConvBackpropFilter", [x, np.array([4, 3, 3]), dy], [dw], 8, [False], **same)
    _, dy, wanted = autograd(lambda x: F.avg_pool1d(x, 3, 2), x)
    check_gradient("AvgPoolGrad", [sizes, dy], wanted, 1, [False], kernel_shape=[3], strides=[2])


# The data's dtype and shape, the window, its strides, the padding of both ends, and ceil_mode.
POOLS = [
    (F32, (2, 3, 9, 35), [3, 3], [2, 2], [1, 1], 0),
    (F32, (1, 2, 7, 17), [2, 2], [2, 2], [0, 0], 1),
    (F32, (0, 2, 5), [2], [1], [0], 0),
    (np.float16, (2, 3, 33), [3], [1], [1], 0),
    (np.float64, (1, 2, 4, 6, 9), [2, 3, 2], [1, 2, 3], [0, 1, 0], 1),
]


@pytest.mark.parametrize(("dtype", "shape", "taps", "strides", "pads", "ceil"), POOLS)
def test_pooling(dtype, shape, taps, strides, pads, ceil):
    x = np.round(sample(dtype, *shape))  # so that there are ties
    window = {"kernel_shape": taps, "strides": strides, "pads": pads * 2, "ceil_mode": ceil}
    largest, mean = (getattr(F, f"{kind}_pool{len(taps)}d") for kind in ("max", "avg"))
    y, dy, wanted = autograd(lambda x: largest(x, taps, strides, pads, 1, bool(ceil)), x)
    check_gradient("MaxPoolGrad", [x, y, dy], wanted, **window)
    for counts in (0, 1):
        _, dy, wanted = autograd(
            lambda x, c=counts: mean(x, taps, strides, pads, bool(ceil), bool(c)), x
        )
        inputs = [shape_of(x), dy]
        check_gradient(
            "AvgPoolGrad", inputs, wanted, 1, [counts], count_include_pad=counts, **window
        )
    _, dy, wanted = autograd(lambda x: x.mean(list(range(2, x.ndim)), keepdim=True), x)
    check_gradient("GlobalAveragePoolGrad", [shape_of(x), dy], wanted, symbolic=[False])


@pytest.mark.parametrize("stride", [1, 2, 3])
def test_dilated_pooling(stride):
    x = sample(F32, 1, 2, 33)
    window = {"kernel_shape": [3], "strides": [stride], "dilations": [2]}
    _, dy, wanted = autograd(lambda x: F.max_pool1d(x, 3, stride, 0, 2), x)
    check_gradient("MaxPoolGrad", [x, None, dy], wanted, symbolic=[False], **window)
    _, dy, wanted = autograd(lambda x: x.unfold(2, 5, stride)[..., ::2].mean(-1), x)
    check_gradient("AvgPoolGrad", [shape_of(x), dy], wanted, symbolic=[False], **window)


def test_a_window_that_is_all_padding_gives_nothing():
    x, dy = np.array([[[-np.inf, np.nan, 1]]], F32), np.array([[[1, 2, 4, 8]]], F32)
    window = {"kernel_shape": [2], "pads": [2, 0]}
    check_gradient("MaxPoolGrad", [x, None, dy], [np.array([[[2, 12, 0]]], F32)], **window)


MAPPING = "coordinate_transformation_mode"
NEAREST = {MAPPING: "asymmetric", "nearest_mode": "floor"}
SMOOTHED = {"mode": "cubic", "antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}


@pytest.mark.parametrize(
    ("dtype", "sizes", "attributes", "options"),
    [
        (F32, (12, 51), NEAREST, {"mode": "nearest"}),
        (F32, (4, 40), NEAREST, {"mode": "nearest"}),
        (F32, (12, 34), {"mode": "linear"}, {"mode": "bilinear"}),
        (
            np.float16,
            (6, 9),
            {"mode": "linear", MAPPING: "align_corners"},
            {"mode": "bilinear", "align_corners": True},
        ),
        (np.float64, (11, 5), {"mode": "cubic"}, {"mode": "bicubic"}),
        (F32, (3, 7), SMOOTHED, {"mode": "bicubic", "antialias": True}),
    ],
)
def test_resize(dtype, sizes, attributes, options):
    x = sample(dtype, 2, 3, 6, 17)
    _, dy, wanted = autograd(lambda x: F.interpolate(x, sizes, **options), x)
    inputs = [x, None, None, Fixed(np.array(sizes)), dy]
    check_gradient("ResizeGrad", inputs, wanted, 4, axes=[2, 3], **attributes)


def test_cropping_resize_is_the_transpose_of_onnx_runtimes():
    attributes = {"mode": "linear", MAPPING: "tf_crop_and_resize"}
    others = [Fixed(np.array([0, 1.25, 1, 0.125], F32)), None, Fixed(np.array([9, 14]))]
    basis, dy = np.eye(9, dtype=F32), sample(F32, 9, 14)
    [matrix] = run_peer(one_node("Resize", [basis, *others], **attributes), [basis])
    check_gradient("ResizeGrad", [basis, *others, dy], [dy @ matrix.T], 4, **attributes)


def test_results_do_not_depend_on_the_thread_count():
    x, dy = sample(F32, 8, 16, 24, 24), sample(F32, 8, 16, 22, 22)
    for op, inputs, attributes in [
        ("ConvBackpropFilter", [x, Fixed(np.array([16, 16, 3, 3])), dy], {}),
        ("MaxPoolGrad", [x, None, dy], {"kernel_shape": [3, 3]}),
    ]:
        model = one_node(f"frit.{op}", inputs, **attributes).SerializeToString()
        one, many = (run(frit.InferenceSession(model, threads=n), inputs)[0] for n in (1, 3))
        np.testing.assert_array_equal(one, many)


X, C = sample(F32, 2, 4, 6), sample(F32, 4)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("EluGrad", [X, X], {"alpha": -1.0}, "must be positive"),
        ("PReluGrad", [X, X, C], {}, "cannot broadcast"),
        ("SoftmaxGrad", [X, X[:1]], {}, '"gradients" has size 2; expected 1'),
        ("LayerNormalizationGrad", [X[0], X, C], {}, "expected rank 3"),
        ("GroupNormalizationGrad", [X, X, C], {"num_groups": 3}, "4 channels cannot"),
        ("FusedBatchNormGrad", [X, X, C], {}, "needs both"),
        ("ConvBackpropInput", [shape_of(X), sample(F32, 4, 4, 2), X], {}, "has size 6; expected 5"),
        ("ConvBackpropFilter", [X, Fixed(np.array([4, 3, 1])), X], {}, "the weights take 3"),
        ("MaxPoolGrad", [X, None, X], {"kernel_shape": [2]}, "has size 6; expected 5"),
        ("AvgPoolGrad", [shape_of(C), X], {"kernel_shape": [2]}, "expected batch, channels"),
        ("GlobalAveragePoolGrad", [shape_of(X), X], {}, "has size 6; expected 1"),
        (
            "ResizeGrad",
            [X, None, None, Fixed(np.array([2, 4, 7])), X],
            {},
            "has size 6; expected 7",
        ),
    ],
)
def test_refusals(op, inputs, attributes, message):
    check_refused(one_node(f"frit.{op}", inputs, **attributes), inputs, message)
