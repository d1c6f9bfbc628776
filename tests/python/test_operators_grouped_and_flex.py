"""GroupedMatMul and FlexAttention, against NumPy."""

import numpy as np
import onnx.parser
import pytest

from onnx_models import (
    BF16,
    Fixed,
    assert_agrees,
    check,
    check_refused,
    exact,
    one_node,
    run,
    sample,
    sessions,
)

F32 = np.float32


@pytest.mark.parametrize(("dtype", "transposed"), [(F32, 0), (F32, 1), (np.float64, 1), (BF16, 0)])
def test_grouped_matmul(dtype, transposed):
    def case(rows, picks, depth, columns):
        x, weights = sample(dtype, rows, depth), sample(dtype, 4, depth, columns)
        bias, groups = sample(dtype, 4, columns), sample(np.int32, rows, picks) % 4
        expected = np.einsum("mk,mskn->msn", exact(x), exact(weights)[groups]) + exact(bias)[groups]
        return [x, weights.swapaxes(1, 2).copy() if transposed else weights, groups, bias], expected

    sizes = [
        (5, 2, 17, 33),
        (1, 3, 16, 7),
        (40, 1, 9, 67),
        (0, 2, 3, 4),
        (2, 0, 3, 4),
        (2, 2, 0, 4),
    ]
    options = {"opset": 29, "transB": transposed}
    inputs, expected = case(*sizes[0])
    check(one_node("GroupedMatMul", inputs, **options), inputs, [expected.astype(dtype)], scale=10)
    for session in sessions(one_node("GroupedMatMul", inputs, symbolic=True, **options)):
        for inputs, expected in (case(*size) for size in sizes):
            assert_agrees(run(session, inputs)[0], expected, dtype, scale=10)


@pytest.mark.parametrize("spread", [1, 3, 12])
def test_grouped_matmul_with_fixed_weights_and_unused_groups(spread):
    x, weights = sample(F32, 50, 9), sample(F32, 12, 9, 70)
    groups = sample(np.int64, 50, 2) % spread
    inputs = [x, Fixed(weights), groups]
    expected = np.einsum("mk,mskn->msn", exact(x), exact(weights)[groups])
    check(one_node("GroupedMatMul", inputs, opset=29), inputs, [expected.astype(F32)], scale=10)


@pytest.mark.parametrize("group", [-1, 4, 2**40])
def test_a_group_out_of_range(group):
    inputs = [sample(F32, 2, 8), sample(F32, 4, 8, 16), np.array([[0], [group]])]
    model = one_node("GroupedMatMul", inputs, opset=29)
    check_refused(model, inputs, f"position 1 is {group}, out of range for 4 groups")


def flex(score_mod):
    return onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 24, "ai.onnx.preview": 1]>
        flex (float[b,4,n,8] q, float[b,2,m,8] k, float[b,2,m,5] v, float[n,m] bias) => (y) {{
            y = ai.onnx.preview.FlexAttention <
                score_mod = scores (s) => (t) {{ {score_mod} }},
                prob_mod = weights (p) => (r) {{ r = Mul(p, p) }}> (q, k, v)
        }}""")


def flex_inputs(queries, keys):
    shapes = [(2, 4, queries, 8), (2, 2, keys, 8), (2, 2, keys, 5), (queries, keys)]
    return [sample(F32, *shape) / 2 for shape in shapes]


def test_flex_attention_with_a_bias_from_outside():
    for session in sessions(flex("t = Add(s, bias)")):
        for sizes in [(3, 17), (16, 1), (0, 4), (33, 15)]:
            q, k, v, bias = map(exact, flex_inputs(*sizes))
            weights = np.exp(q @ k.repeat(2, 1).swapaxes(2, 3) / np.sqrt(8) + bias)
            expected = (weights / weights.sum(-1, keepdims=True)) ** 2 @ v.repeat(2, 1)
            assert_agrees(run(session, flex_inputs(*sizes))[0], expected, F32)


@pytest.mark.parametrize(
    ("score_mod", "message"),
    [
        ("t = Cast<to = 11>(s)", "its score_mod gives f64"),
        ("t = Concat<axis = 3>(s, s)", "must be equal"),
    ],
)
def test_a_subgraph_has_to_keep_the_type_and_shape(score_mod, message):
    check_refused(flex(score_mod), flex_inputs(3, 4), message)
