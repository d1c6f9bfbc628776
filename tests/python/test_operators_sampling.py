"""Operators that read images at coordinates that are data."""

from typing import Any

import numpy as np
import pytest
import torch

from onnx_models import (
    Array,
    Fixed,
    assert_agrees,
    check,
    check_refused,
    one_node,
    run,
    run_peer,
    sample,
    sessions,
)

# A coordinate's rounding error is multiplied by the image's size and slope.
COORDINATE_SCALE = 20
TORCH_MODES = {"linear": "bilinear", "nearest": "nearest", "cubic": "bicubic"}


def grid_sample(x: Array, grid: Array, mode: str, padding: str, aligned: int) -> Array:
    tensors = torch.tensor(x.astype(float)), torch.tensor(grid.astype(float))
    sampled = torch.nn.functional.grid_sample(*tensors, TORCH_MODES[mode], padding, bool(aligned))
    return sampled.numpy().astype(x.dtype)


@pytest.mark.parametrize("mode", TORCH_MODES)
@pytest.mark.parametrize(
    ("padding", "aligned"), [("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)]
)
def test_grid_sample(mode: str, padding: str, aligned: int) -> None:
    options: dict[str, Any] = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
    cases = [
        [sample(np.float32, 2, c, h, 5), sample(np.float32, 2, 3, w, 2) / 2]
        for c, h, w in [(3, 4, 19), (17, 1, 7), (33, 6, 1), (2, 2, 0)]
    ]
    general = list(sessions(one_node("GridSample", cases[0], symbolic=True, **options)))
    for x, grid in cases:
        for session in general:
            assert_agrees(
                run(session, [x, grid])[0],
                grid_sample(x, grid, mode, padding, aligned),
                scale=COORDINATE_SCALE,
            )
    x, grid = cases[0]
    check(
        one_node("GridSample", [x, grid], **options),
        [x, grid],
        [grid_sample(x, grid, mode, padding, aligned)],
        COORDINATE_SCALE,
    )


@pytest.mark.parametrize(
    ("dtype", "mode"), [(np.float16, "linear"), (np.float64, "linear"), (np.uint8, "nearest")]
)
def test_grid_sample_of_volumes(dtype: Any, mode: str) -> None:
    x, grid = sample(dtype, 1, 16, 3, 4, 5), sample(np.float64, 1, 2, 3, 9, 3) / 3
    check(
        one_node("GridSample", [x, grid], mode=mode),
        [x, grid],
        [grid_sample(x, grid, mode, "zeros", 0)],
    )


@pytest.mark.parametrize(("padding", "far"), [("zeros", [0, 0, 0]), ("border", [4, 4, 1])])
def test_grid_sample_far_away(padding: str, far: list[int]) -> None:
    x = np.array([[[1, 2, 4]]], np.float32)
    grid = np.array([1e30, np.inf, -np.inf, np.nan], np.float32).reshape(1, 4, 1)
    model = one_node("GridSample", [x, grid], symbolic=True, padding_mode=padding)
    check(model, [x, grid], [np.array([[[*far, np.nan]]], np.float32)])
    check(model, [x[..., :0], grid[:, :1]], [np.zeros((1, 1, 1), np.float32)])


@pytest.mark.parametrize("size", [[2, 3, 5, 17], [2, 1, 3, 1, 4]])
@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.filterwarnings("ignore:Since version 1.3.0")
def test_affine_grid(size: list[int], aligned: bool) -> None:
    theta = sample(np.float32, 2, len(size) - 2, len(size) - 1)
    expected = torch.nn.functional.affine_grid(torch.tensor(theta), size, aligned).numpy()
    inputs = [theta, Fixed(size) if aligned else np.array(size)]
    check(one_node("AffineGrid", inputs, align_corners=aligned), inputs, [expected])


@pytest.mark.parametrize(
    ("channels", "groups", "offset_groups", "symbolic"),
    [(3, 1, 1, False), (34, 1, 2, False), (12, 2, 3, False), (12, 6, 4, True), (16, 1, 1, True)],
)
def test_deform_conv(channels: int, groups: int, offset_groups: int, symbolic: bool) -> None:
    shapes = [
        (2, channels, 7, 9),
        (18, channels // groups, 3, 2),
        (2, 12 * offset_groups, 4, 8),
        (18,),
        (2, 6 * offset_groups, 4, 8),
    ]
    inputs = [sample(np.float32, *shape) for shape in shapes[: 3 if channels == 3 else 5]]
    given = inputs if symbolic else [inputs[0], Fixed(inputs[1]), *inputs[2:]]
    model = one_node(
        "DeformConv",
        given,
        symbolic=symbolic,
        group=groups,
        offset_group=offset_groups,
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 0, 1, 1],
    )
    check(model, given, run_peer(model, given), COORDINATE_SCALE * channels)


def regions(count: int, channels: int) -> list[Array]:
    """Some lie partly or wholly outside the image, and some are turned over."""
    corners = 3 * sample(np.float32, count, 4) + np.array([4, 4, 14, 14], np.float32)
    return [sample(np.float32, 2, channels, 8, 9), corners, np.arange(count) % 2]


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(
    ("ratio", "transformation"),
    [(0, "half_pixel"), (0, "output_half_pixel"), (2, "half_pixel"), (1, "half_pixel")],
)
def test_roi_align(mode: str, ratio: int, transformation: str) -> None:
    for channels in 2, 17:
        inputs = regions(12, channels)
        if not ratio:  # ONNX Runtime fails on a negative number of samples.
            inputs[1][:, 2:] = np.maximum(inputs[1][:, :2], inputs[1][:, 2:])
        model = one_node(
            "RoiAlign",
            inputs,
            symbolic=channels > 2,
            opset=21,
            mode=mode,
            sampling_ratio=ratio,
            coordinate_transformation_mode=transformation,
            output_height=2,
            output_width=3,
            spatial_scale=0.5,
        )
        check(model, inputs, run_peer(model, inputs), COORDINATE_SCALE)


@pytest.mark.parametrize("channels", [2, 33])
def test_max_roi_pool(channels: int) -> None:
    x, corners, batch = regions(20, channels)
    inputs = [x, np.round(np.column_stack([batch, corners])).astype(np.float32)]
    model = one_node(
        "MaxRoiPool",
        inputs,
        symbolic=channels > 2,
        opset=21,
        pooled_shape=[2, 3],
        spatial_scale=0.5,
    )
    check(model, inputs, run_peer(model, inputs))


@pytest.mark.parametrize("mode", ["avg", "max"])
def test_a_region_that_is_turned_over_has_no_samples(mode: str) -> None:
    inputs = [np.ones((1, 1, 9, 9)), np.array([[7.0, 7, 1, 1], [1, 7, 7, 1]]), np.array([0, 0])]
    check(one_node("RoiAlign", inputs, mode=mode), inputs, [np.zeros((2, 1, 1, 1))])


def test_no_regions() -> None:
    inputs = regions(0, 3)
    for symbolic in False, True:
        check(
            one_node("RoiAlign", inputs, symbolic=symbolic),
            inputs,
            [np.zeros((0, 3, 1, 1), np.float32)],
        )


IMAGE, BOX = np.ones((1, 2, 3, 3), np.float32), np.array([[0, 0, 2, 2]], np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("GridSample", [IMAGE, IMAGE], {}, "the last axis of the grid has size 3; expected 2"),
        ("AffineGrid", [IMAGE[0], Fixed([2, 1, 1, 1])], {}, "axis 1 of theta has size 3"),
        ("DeformConv", [IMAGE, IMAGE, IMAGE], {}, '"offset" has size 2; expected 18'),
        ("RoiAlign", [IMAGE, BOX, np.array([1])], {}, "region 0 is 1, out of range for 1 images"),
        ("RoiAlign", [IMAGE, BOX + np.inf, np.array([0])], {}, "region 0 is not finite"),
        ("MaxRoiPool", [IMAGE, BOX], {"pooled_shape": [1, 1]}, "4 values; expected 5"),
        (
            "MaxRoiPool",
            [IMAGE, np.ones((1, 5), np.float32)],
            {"pooled_shape": [1, 1]},
            "out of range",
        ),
    ],
)
def test_errors(op: str, inputs: list[Any], options: dict[str, Any], message: str) -> None:
    check_refused(one_node(op, inputs, **options), inputs, message)
