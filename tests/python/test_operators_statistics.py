"""GeGLU, LogCumSumExp, and the norms that take their statistics in less usual ways."""

import math

import numpy as np
import pytest

from onnx_models import (
    FLOATS,
    check,
    check_lengths,
    check_refused,
    exact,
    name_of,
    one_node,
    sample,
)

F32 = np.float32
ALL_FLOATS = pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
GATES = {
    "none": lambda a: np.array([math.erf(each / 2**0.5) for each in a]),
    "tanh": lambda a: np.tanh((2 / np.pi) ** 0.5 * (a + 0.044715 * a**3)),
}


@pytest.mark.parametrize(("form", "dtype"), [("none", np.float16), ("tanh", F32)])
def test_geglu(form, dtype):
    check_lengths(
        "GeGLU",
        lambda n: [sample(dtype, n), sample(dtype, n, seed=1)],
        lambda a, b: a / 2 * (1 + GATES[form](a)) * b,
        opset=29,
        approximate=form,
    )


@ALL_FLOATS
@pytest.mark.parametrize("axis", [0, -1])
def test_log_cumulative_sum_exp(dtype, axis):
    check_lengths(
        "LogCumSumExp",
        lambda n: [sample(dtype, 5, n)],
        lambda x: np.logaddexp.accumulate(x, axis),
        lengths=[0, 16, 17, 67],
        opset=29,
        axis=axis,
    )


def test_log_cumulative_sum_exp_keeps_range_and_small_terms():
    inf, nan = np.inf, np.nan
    rows = [[-inf, -inf, 1, -inf], [1, inf, inf, 2], [inf, nan, inf, 1], [-3e38, 3e38, 1, 3e38]]
    x = np.array([*rows, [-1000, -999, 1000, 1000], [-30, 0, -30, -31]], F32)
    with np.errstate(all="ignore"):
        wanted = np.logaddexp.accumulate(exact(x), 1).astype(F32)
    check(one_node("LogCumSumExp", [x], opset=29, axis=1), [x], [wanted], scale=0)


@pytest.mark.parametrize(
    ("dtype", "axes"), [(F32, None), (np.float16, [-1]), (np.float64, [1, 3]), (F32, [])]
)
def test_mean_variance_normalization(dtype, axes):
    x = sample(dtype, 2, 3, 4, 17)
    model = one_node("MeanVarianceNormalization", [x], symbolic=True, opset=29, epsilon=0.25)
    if axes is not None:
        model.graph.node[0].attribute.add(name="axes", type="INTS", ints=axes)
    over = (0, 2, 3) if axes is None else tuple(axes) or None
    centred = exact(x) - exact(x).mean(over, keepdims=True)
    check(model, [x], [(centred / (centred.std(over, keepdims=True) + 0.25)).astype(dtype)])


@ALL_FLOATS
def test_batch_normalization_in_training(dtype):
    x = sample(dtype, 3, 4, 17)
    scale, bias, mean, variance = (sample(F32, 4, seed=seed) for seed in range(4))
    inputs = [x, scale, bias, mean.astype(dtype), variance.astype(dtype)]
    new_mean, new_variance = exact(x).mean((0, 2)), exact(x).var((0, 2))
    normal = (exact(x) - new_mean[:, None]) / np.sqrt(new_variance[:, None] + 0.5)
    wanted = [
        normal * scale[:, None] + bias[:, None],
        0.75 * exact(inputs[3]) + 0.25 * new_mean,
        0.75 * exact(inputs[4]) + 0.25 * new_variance,
    ]
    attributes = {"training_mode": 1, "momentum": 0.75, "epsilon": 0.5}
    model = one_node("BatchNormalization", inputs, symbolic=dtype is F32, outputs=3, **attributes)
    check(model, inputs, [each.astype(dtype) for each in wanted])


def test_group_normalization_with_a_scale_for_each_group():
    inputs = x, scale, bias = sample(F32, 2, 6, 17), sample(F32, 3), sample(F32, 3, seed=1)
    groups = exact(x).reshape(2, 3, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 0.5)
    wanted = (normal * scale[:, None] + bias[:, None]).reshape(x.shape).astype(F32)
    check(
        one_node("GroupNormalization", inputs, opset=18, num_groups=3, epsilon=0.5),
        inputs,
        [wanted],
    )


X, C = sample(F32, 2, 4, 3), sample(F32, 4)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("LogCumSumExp", [X], {"axis": 3}, "axis 3 is out of range"),
        ("MeanVarianceNormalization", [X], {}, "expected rank 4 or more"),
        ("GroupNormalization", [X, C[:2], C], {"num_groups": 2}, "but are 2 and 4"),
        ("BatchNormalization", [X, C, C, C, C], {"outputs": 3}, "but it gives 1"),
    ],
)
def test_refusals(op, inputs, options, message):
    check_refused(one_node(op, inputs, opset=29, **options), inputs, message)
