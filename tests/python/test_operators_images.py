"""Convolution, pooling and resampling, on seeded odd shapes."""

import itertools
from typing import Any

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from onnx_models import (
    ENGINES,
    FLOATS,
    Array,
    Fixed,
    assert_agrees,
    check,
    check_refused,
    exact,
    name_of,
    one_node,
    parse,
    run,
    run_peer,
    sample,
    sessions,
)
from text_graphs import Graph


def noise(*shape: int, dtype: Any = np.float32) -> Array:
    return sample(dtype, *shape)


def random_window(seed: int) -> tuple[list[int], dict[str, Any]]:
    """Spatial sizes, and the attributes of a window that fits them."""
    random = np.random.default_rng(seed)
    rank = seed % 3 + 1
    taps, strides = random.integers(1, 6 - rank, (2, rank))
    dilations = random.choice([1, 1, 2, 3], rank)
    sizes = (taps - 1) * dilations + 1 + random.integers(0, 24 // rank**2 + 1, rank)
    pads = random.integers(0, np.tile(taps, 2))
    window = {"kernel_shape": taps, "strides": strides, "dilations": dilations, "pads": pads}
    return sizes.tolist(), {name: values.tolist() for name, values in window.items()}


def tap_slices(window: dict[str, Any], places: Any) -> Any:
    """Each tap, with the elements of the padded tensor that it meets."""
    for tap in itertools.product(*map(range, window["kernel_shape"])):
        steps = zip(tap, window["dilations"], window["strides"], places, strict=True)
        yield (..., *tap), (..., *(slice(t * d, t * d + n * s, s) for t, d, s, n in steps))


def spans(window: dict[str, Any]) -> Array:
    return (np.array(window["kernel_shape"]) - 1) * window["dilations"] + 1


def convolve(x: Array, w: Array, groups: int, window: dict[str, Any]) -> Array:
    x = np.pad(exact(x), [(0, 0), (0, 0), *np.reshape(window["pads"], (2, -1)).T])
    places = (x.shape[2:] - spans(window)) // window["strides"] + 1
    x = x.reshape(len(x), groups, w.shape[1], *x.shape[2:])
    w = exact(w).reshape(groups, -1, *w.shape[1:])
    y = sum(
        np.einsum("ngc...,gfc->ngf...", x[at], w[tap]) for tap, at in tap_slices(window, places)
    )
    return np.reshape(y, (len(x), groups * w.shape[1], *places))


def spread(x: Array, w: Array, groups: int, window: dict[str, Any], extra: Any) -> Array:
    whole = (np.array(x.shape[2:]) - 1) * window["strides"] + spans(window) + extra
    y = np.zeros((len(x), groups, w.shape[1], *whole))
    parts = exact(x).reshape(len(x), groups, len(w) // groups, *x.shape[2:])
    w = exact(w).reshape(groups, -1, *w.shape[1:])
    for tap, at in tap_slices(window, x.shape[2:]):
        y[at] += np.einsum("ngc...,gcf->ngf...", parts, w[tap])
    ends = zip(*np.reshape(window["pads"], (2, -1)), whole, strict=True)
    y = y.reshape(len(x), groups * w.shape[2], *whole)
    return y[(..., *(slice(before, size - after) for before, after, size in ends))]


# Groups, and the channels and filters of each.
CHANNELS = [(1, 3, 19), (1, 17, 5), (2, 5, 18), (19, 1, 1), (1, 9, 70), (9, 1, 2), (3, 4, 1)]
CHANNELS += [(17, 3, 4)]


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_convolution_agrees_with_numpy(op: str, seed: int) -> None:
    sizes, window = random_window(seed)
    groups, channels, filters = CHANNELS[seed % len(CHANNELS)]
    x, bias = noise(seed % 2 + 1, groups * channels, *sizes), noise(groups * filters)
    if op == "Conv":
        w = noise(groups * filters, channels, *window["kernel_shape"])
        y = convolve(x, w, groups, window)
    else:
        w = noise(groups * channels, filters, *window["kernel_shape"])
        window["output_padding"] = [seed % stride for stride in window["strides"]]
        y = spread(x, w, groups, window, window["output_padding"])
    y = y + np.expand_dims(bias, tuple(range(1, x.ndim - 1)))
    inputs = [x, Fixed(w) if seed % 4 else w, Fixed(bias)]
    model = one_node(op, inputs, symbolic=seed % 5 < 2, group=groups, **window)
    check(model, inputs, [y.astype(np.float32)], scale=np.abs(y).max())


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=name_of)
def test_convolution_takes_every_float(dtype: Any) -> None:
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "dilations": [1, 1], "pads": [1, 0, 1, 1]}
    x, w = noise(2, 5, 7, 6, dtype=dtype), noise(5, 5, 3, 2, dtype=dtype)
    results = {"Conv": convolve(x, w, 1, window), "ConvTranspose": spread(x, w, 1, window, 0)}
    for op, y in results.items():
        check(one_node(op, [x, Fixed(w)], **window), [x], [y.astype(dtype)], scale=20)


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
def test_automatic_padding_follows_the_size_of_each_run(op: str, auto_pad: str) -> None:
    weights = [Fixed(noise(3, 3, 4, 3))] if "Conv" in op else []
    attributes: dict[str, Any] = {"auto_pad": auto_pad, "kernel_shape": [4, 3], "strides": [3, 2]}
    model = one_node(op, [noise(1, 3, 1, 1), *weights], symbolic=True, **attributes)
    for session in sessions(model):
        for shape in [(1, 3, 4, 3), (2, 3, 8, 18), (1, 3, 9, 7)]:
            x = noise(*shape)
            assert_agrees(run(session, [x])[0], run_peer(model, [x])[0], scale=30)


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("symbolic", [False, True])
def test_an_empty_batch_gives_an_empty_result(op: str, symbolic: bool) -> None:
    inputs = [noise(0, 3, 5, 5), *([Fixed(noise(3, 3, 3, 3))] if "Conv" in op else [])]
    model = one_node(op, inputs, symbolic=symbolic, kernel_shape=[3, 3], pads=[1] * 4)
    check(model, inputs, inputs[:1])


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_no_channels_leave_the_bias(op: str) -> None:
    weights = noise(2, 0, 1) if op == "Conv" else noise(0, 2, 1)
    inputs = [noise(1, 0, 3), Fixed(weights), Fixed(np.float32([5, 6]))]
    check(one_node(op, inputs), inputs, [np.float32([[[5] * 3, [6] * 3]])])


def test_a_transposing_copy_may_have_lanes_that_are_all_padding() -> None:
    x, w = noise(2, 3, 12, 11), noise(3, 2, 3, 3)
    window = {"kernel_shape": [3, 3], "strides": [1, 1], "dilations": [1, 1], "pads": [0, 2, 0, 0]}
    y = spread(x, w, 1, window, 0).astype(np.float32)
    check(one_node("ConvTranspose", [x, w], **window), [x, w], [y], scale=30)


@pytest.mark.parametrize("taps", [1, 3, 4])
def test_transposed_convolution_spreads_an_infinity_only_over_its_window(taps: int) -> None:
    x = np.float32([[[1, np.inf, 2]]])
    inputs = [x, Fixed(np.ones((1, 1, taps), np.float32))]
    window = {"kernel_shape": [taps], "strides": [2], "dilations": [1], "pads": [0, 0]}
    y = spread(x, np.ones((1, 1, taps)), 1, window, 0)
    check(one_node("ConvTranspose", inputs, **window), inputs, [y.astype(np.float32)])


@pytest.mark.parametrize("seed", range(9))
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_pooling_agrees_with_onnx_runtime(op: str, seed: int) -> None:
    sizes, window = random_window(seed + 100)
    x = noise(2, seed * 4 + 1, *sizes)
    window["ceil_mode"] = seed % 2
    if op == "MaxPool":
        x = np.round(x)
        window |= {"storage_order": seed // 2 % 2, "outputs": 2}
    elif op == "LpPool":
        window["p"] = seed // 3 + 1
    elif seed > 3:
        window |= {"count_include_pad": 1, "dilations": [1] * len(sizes)}
    model = one_node(op, [x], symbolic=seed % 4 == 3, **window)
    check(model, [x], run_peer(model, [x]))


@pytest.mark.parametrize("node", ["Conv<group=35, WINDOW>(x, w)", "MaxPool<WINDOW>(x)"])
@pytest.mark.parametrize(("taps", "stride"), [(3, 1), (3, 2), (5, 3), (9, 4)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_overlapping_windows_read_nothing_outside_the_input(
    node: str, taps: int, stride: int, channels_last: bool
) -> None:
    window = f"kernel_shape={[taps] * 2}, strides={[stride] * 2}, pads={[taps // 2] * 4}"
    nodes = f"y = {node.replace('WINDOW', window)}"
    x = noise(1, 35, 17, 71)
    if channels_last:
        nodes = f"t = Transpose<perm=[0,3,1,2]>(x) {nodes.replace('(x', '(t')}"
        nodes += " z = Transpose<perm=[0,2,3,1]>(y)"
        x = x.transpose(0, 2, 3, 1)
    graph = Graph(nodes, {"x": x}, "z" if channels_last else "y", {"w": noise(35, 1, taps, taps)})
    (expected,) = graph.interpret()
    for engine in sorted(ENGINES.keys() - {"interpreted"}):
        session = graph.load(symbolic=taps == 5, **ENGINES[engine])
        for at_end in (False, True):
            assert_agrees(graph.run(session, at_end)[0], expected, scale=10 * taps)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.float16], ids=name_of)
def test_padding_never_wins_a_maximum(dtype: Any) -> None:
    x = np.full((1, 2, 3), np.iinfo(dtype).min if dtype != np.float16 else -np.inf, dtype)
    model = one_node("MaxPool", [x], outputs=2, kernel_shape=[3], pads=[1, 1])
    check(model, [x], [x, np.array([[[0, 0, 1], [3, 3, 4]]])])


def test_a_maximum_passes_nan_on() -> None:
    x = np.float32([[[1, np.nan, 3, 2]]])
    model = one_node("MaxPool", [x], outputs=2, kernel_shape=[2])
    check(model, [x], [np.float32([[[np.nan, np.nan, 3]]]), np.array([[[1, 1, 2]]])])


@pytest.mark.parametrize("symbolic", [False, True])
def test_global_pooling(symbolic: bool) -> None:
    x = noise(2, 19, 5, 7)
    planes = exact(x).reshape(2, 19, 1, 1, -1)
    for op, attributes, y in [
        ("GlobalAveragePool", {}, planes.mean(-1)),
        ("GlobalMaxPool", {}, planes.max(-1)),
        ("GlobalLpPool", {}, np.linalg.norm(planes, axis=-1)),
        ("GlobalLpPool", {"p": 75}, np.linalg.norm(planes, 75, axis=-1)),
    ]:
        check(one_node(op, [x], symbolic=symbolic, **attributes), [x], [y.astype(np.float32)])


MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
FILTERS: list[dict[str, Any]] = [
    *(
        {"nearest_mode": mode}
        for mode in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    ),
    {"mode": "linear"},
    {"mode": "linear", "antialias": 1},
    {"mode": "cubic", "exclude_outside": 1},
]


@pytest.mark.parametrize("case", range(len(MAPPINGS) * len(FILTERS)))
def test_resize_agrees_with_the_reference(case: int) -> None:
    mapping, attributes = MAPPINGS[case % len(MAPPINGS)], FILTERS[case % len(FILTERS)]
    x = noise(2, 3, 9, 19)
    targets = [
        [Fixed(np.float32([1, 1, 2, 4]))],
        [Fixed(np.float32([1, 1, 0.25, 1.90625]))],
        [None, Fixed(np.array([2, 3, 1, 38]))],
    ]
    inputs = [x, None, *targets[case % 3]]
    model = one_node(
        "Resize",
        inputs,
        symbolic=case % 4 == 0,
        coordinate_transformation_mode=mapping,
        **attributes,
    )
    check(model, inputs, ReferenceEvaluator(model).run(None, {"x0": x}), scale=np.abs(x).max())


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (7, "Upsample<mode=MODE, scales=[1.0, 1.0, 2.0, 1.5]>(x)"),
        (9, "Upsample<mode=MODE>(x, s)"),
        (10, "Resize<mode=MODE>(x, s)"),
        (11, "Resize<mode=MODE>(x, none, s)"),
    ],
)
@pytest.mark.parametrize("mode", ['"nearest"', '"linear"'])
def test_older_ways_to_resize(opset: int, node: str, mode: str) -> None:
    header = "g (float[1,2,3,4] x) => (y) <float[4] s = {1, 1, 2, 1.5}, float[0] none = {}>"
    model, x = parse(f"{header} {{ y = {node.replace('MODE', mode)} }}", opset), noise(1, 2, 3, 4)
    check(model, [x], run_peer(model, [x]))


def test_a_scale_means_what_was_written() -> None:
    x = np.arange(10, dtype=np.uint8)
    for scale, y in [(0.7, [0, 1, 2, 4, 5, 7, 8]), (0.6, [0, 1, 3, 5, 6, 8])]:
        inputs = [x, None, np.float32([scale])]
        model = one_node(
            "Resize", inputs, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
        )
        check(model, inputs, [np.uint8(y)])


def test_resize_keeps_an_infinity_out_of_other_channels() -> None:
    inputs = [np.float32([[1, 3], [np.inf, np.inf]]), None, np.float32([1, 2])]
    y = np.float32([[1, 1.5, 2.5, 3], [np.inf] * 4])
    check(one_node("Resize", inputs, mode="linear"), inputs, [y])


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_blocks_move_to_space_and_back(mode: str) -> None:
    x = sample(np.int16, 2, 18, 5, 7)
    there = one_node("DepthToSpace", [x], symbolic=True, blocksize=3, mode=mode)
    y = ReferenceEvaluator(there).run(None, {"x0": x})
    check(there, [x], y)
    check(one_node("SpaceToDepth", y, symbolic=True, opset=28, blocksize=3, mode=mode), y, [x])


@pytest.mark.parametrize("symbolic", [False, True])
def test_norms_of_images(symbolic: bool) -> None:
    x, scale, bias = noise(2, 6, 5, 7) + 3, noise(6), sample(np.float32, 6, seed=1)
    for op, inputs, attributes in [
        ("InstanceNormalization", [x, scale, bias], {}),
        ("GroupNormalization", [x, scale, bias], {"num_groups": 2}),
        ("LpNormalization", [x], {"axis": 1, "p": 1}),
        ("LRN", [x], {"size": 5, "alpha": 0.3}),
    ]:
        model = one_node(op, inputs, symbolic=symbolic, opset=22, **attributes)
        check(model, inputs, run_peer(model, inputs), scale=4)


X, W = noise(1, 4, 5, 5), noise(6, 4, 3, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Conv", [X[0, 0], W[0, 0]], {}, "expected batch, channels and at least one more axis"),
        ("Conv", [X, W[0]], {}, "expected the same rank"),
        ("Conv", [X, W[:, :3]], {}, "the data has 4 channels, but the weights take 3 in each of 1"),
        ("Conv", [X, W[:, :1]], {"group": 4}, "6 filters cannot be divided into 4 equal parts"),
        ("Conv", [X, W], {"group": 0}, '"group" is 0; expected 1 to'),
        ("Conv", [X, W, noise(5)], {}, "must be equal, but are 5 and 6"),
        ("Conv", [X, W], {"strides": [1]}, '"strides" has 1 values; expected 2'),
        ("Conv", [X, W], {"strides": [1, 0]}, '"strides" has the value 0'),
        ("Conv", [X, W], {"pads": [0, 0, 0, -1]}, '"pads" has the value -1'),
        ("Conv", [X, W], {"dilations": [2**62, 1]}, '"dilations" has the value'),
        ("Conv", [X, W], {"dilations": [1, 4]}, "the window is larger than the input"),
        ("Conv", [X, W], {"kernel_shape": [3, 2]}, "has 2 where the weights have 3"),
        ("Conv", [X, W[..., :0]], {}, "the weights' window is empty"),
        ("Conv", [X, W], {"auto_pad": "SAME"}, "NOTSET, VALID, SAME_UPPER, SAME_LOWER"),
        ("Conv", [X, W], {"auto_pad": "VALID", "pads": [1] * 4}, "cannot both be set"),
        ("ConvTranspose", [X, W], {}, "must be equal, but are 4 and 6"),
        ("ConvTranspose", [X, W[:4]], {"group": 3}, "4 channels cannot be divided into 3"),
        ("ConvTranspose", [X, W[:4]], {"pads": [4] * 4}, "an output size after padding is -1"),
        ("MaxPool", [X], {}, '"kernel_shape" is not set'),
        ("LpPool", [X], {"kernel_shape": [2, 2], "p": 0}, '"p" is 0'),
        ("Resize", [X], {}, 'exactly one of "scales" and "sizes"'),
        ("Resize", [X, None, np.float32([1, 1, -2, 1])], {}, "scale of axis 2 is not positive"),
        ("Resize", [X, None, Fixed(np.float32([2, 2]))], {}, '"scales" has 2 values; expected 4'),
        ("Resize", [X[:0], None, None, Fixed([1, 4, 5, 5])], {}, "axis 0 is empty"),
        ("DepthToSpace", [X], {"blocksize": 3}, "4 channels cannot be divided into 9"),
        ("SpaceToDepth", [X], {"blocksize": 2}, "5 rows cannot be divided into 2"),
        ("GroupNormalization", [X, noise(4), noise(4)], {"num_groups": 3}, "4 channels cannot"),
    ],
)
@pytest.mark.parametrize("symbolic", [False, True])
def test_bad_nodes_are_refused(
    op: str, inputs: list[Any], attributes: dict[str, Any], message: str, symbolic: bool
) -> None:
    check_refused(one_node(op, inputs, symbolic=symbolic, **attributes), inputs, message)
