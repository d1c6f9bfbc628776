"""MatMulNBits: weights of a few bits, with a scale for each block."""

import numpy as np
import pytest

from onnx_models import (
    Fixed,
    assert_agrees,
    check,
    check_refused,
    exact,
    one_node,
    run,
    run_peer,
    sample,
)
from test_precision import loops_of, session_for

OP = "com.microsoft.MatMulNBits"


def unpacked(data, bits):
    fields = data[..., None] >> np.arange(0, 8, bits) & (1 << bits) - 1
    return fields.reshape(*data.shape[:-1], -1)


def problem(depth, columns, block=32, bits=4, zeros=None, dtype=np.float32):
    """The inputs after A, the attributes, and the weights that they stand for."""
    blocks = -(-depth // block)
    data = sample(np.uint8, columns, blocks, block * bits // 8)
    scales = (sample(np.float32, columns, blocks) / (1 << bits)).astype(dtype)
    given, points = None, np.full((columns, blocks), 1 << bits - 1)
    if zeros == "packed":
        given = sample(np.uint8, columns, -(-blocks * bits // 8), seed=1)
        points = unpacked(given, bits)[:, :blocks]
    elif zeros == "real":
        given = points = sample(dtype, columns, blocks, seed=1)
    weights = (unpacked(data, bits) - exact(points)[..., None]) * exact(scales)[..., None]
    inputs = [Fixed(data), Fixed(scales), None if given is None else Fixed(given)]
    attributes = {"K": depth, "N": columns, "block_size": block, "bits": bits}
    return inputs, attributes, weights.reshape(columns, -1)[:, :depth].T


def assert_near(actual, expected, tolerance):
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max(initial=1))


@pytest.mark.parametrize("zeros", [None, "real", "packed"])
def test_rows_in_the_groups_of_g_idx(zeros):
    given, attributes, _ = problem(96, 19, zeros=zeros)
    groups = np.random.default_rng(0).permutation(np.arange(96, dtype=np.int32) // 32)
    inputs = [sample(np.float32, 2, 3, 96), *given, Fixed(groups), Fixed(sample(np.float32, 19))]
    model = one_node(OP, inputs, symbolic=True, **attributes)
    theirs = list(inputs)
    if zeros == "packed":
        # ONNX Runtime misreads these beside a g_idx, even one that changes no group.
        theirs[3] = Fixed(unpacked(given[2].value, 4)[:, :3].astype(np.float32))
    check(model, inputs, run_peer(one_node(OP, theirs, **attributes), theirs), scale=32)
    for wrong, message in ((groups + 1, "out of range"), (groups[1:], "95 elements, but K is 96")):
        inputs[4] = wrong
        check_refused(one_node(OP, inputs, **attributes), inputs, message)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize(
    ("depth", "columns", "block", "bits", "zeros"),
    [
        (96, 48, 32, 4, None),
        (70, 19, 16, 4, "packed"),
        (300, 33, 128, 4, "packed"),
        (10, 1, 32, 4, None),
        (64, 20, 32, 4, "real"),
        (100, 17, 32, 8, "packed"),
        (80, 16, 16, 2, None),
        (128, 70, 64, 2, "packed"),
    ],
)
def test_any_number_of_rows(depth, columns, block, bits, zeros, level):
    inputs, attributes, weights = problem(depth, columns, block, bits, zeros)
    bias = sample(np.float32, columns)
    inputs = [sample(np.float32, 2, 2, depth), *inputs, None, Fixed(bias)]
    session = session_for(one_node(OP, inputs, symbolic=True, accuracy_level=level, **attributes))
    for shape in [(1, 1), (3, 7), (1, 0)]:
        a = sample(np.float32, *shape, depth)
        assert_near(run(session, [a])[0], exact(a) @ weights + bias, 0.02 if level else 1e-6)


@pytest.mark.parametrize("level", [0, 4])
def test_each_target_keeps_the_weights_small(variant, level):
    inputs, attributes, weights = problem(256, 64)
    # Each run of 32 holds 127, so quantising these changes nothing.
    a = np.maximum(sample(np.int8, 11, 256), -127).astype(np.float32)
    a[:, ::32], a[1] = 127, 0
    model = one_node(OP, [a, *inputs], accuracy_level=level, **attributes)
    session = session_for(model, target=variant)
    assert_near(run(session, [a])[0], exact(a) @ weights, 1e-6)
    assert session.plan()["weight_bytes"] == inputs[0].value.nbytes + inputs[1].value.nbytes
    assert ("dot_" in loops_of(session)) == (level == 4)


@pytest.mark.parametrize("zeros", [None, "packed", "real"])
def test_the_definition_agrees_with_onnx_runtime(zeros):
    inputs, attributes, _ = problem(80, 9, zeros=zeros)
    inputs = [sample(np.float32, 3, 80), *inputs]
    model = one_node(OP, inputs, **attributes)
    assert_near(
        run(session_for(model, interpret=True), inputs)[0], run_peer(model, inputs)[0], 1e-5
    )


@pytest.mark.parametrize("fed", [False, True])
def test_f16_with_weights_that_are_fixed_or_fed(fed):
    inputs, attributes, weights = problem(64, 24, zeros="packed", dtype=np.float16)
    a = sample(np.float16, 5, 64)
    inputs = [a, *(given.value if fed else given for given in inputs)]
    (y,) = run(session_for(one_node(OP, inputs, **attributes)), inputs)
    assert_agrees(y, exact(a) @ weights, np.float16)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"K": 63}, "K is 63"),
        ({"N": 9}, 'input "B" has 256 elements'),
        ({"N": 0}, '"N" is 0'),
        ({"block_size": 24}, "power of two"),
        ({"bits": 3}, "2, 4 or 8"),
    ],
)
def test_bad_attributes_are_refused(change, message):
    inputs, attributes, _ = problem(64, 8)
    inputs = [sample(np.float32, 2, 64), *inputs]
    check_refused(one_node(OP, inputs, **attributes | change), inputs, message)
