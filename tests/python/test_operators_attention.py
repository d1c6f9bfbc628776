"""Attention, rotary embedding and Einstein sums, beyond ONNX's own cases."""

from typing import Any

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from onnx_models import Array, check, check_refused, exact, one_node, sample


def noise(*shape: int, seed: int = 0) -> Array:
    return sample(np.float32, *shape, seed=seed) / 2


def check_with_reference(op: str, inputs: list[Any], **options: Any) -> None:
    wide = [None if given is None else exact(given) for given in inputs]
    feeds = {f"x{number}": given for number, given in enumerate(wide) if given is not None}
    results = ReferenceEvaluator(one_node(op, wide, opset=25, **options)).run(None, feeds)
    expected = [y.astype(np.float32) for y in results]
    for symbolic in (False, True):
        check(one_node(op, inputs, symbolic=symbolic, opset=25, **options), inputs, expected, 4)


Q, K, V = noise(2, 6, 19, 17), noise(2, 2, 35, 17), noise(2, 2, 35, 9)
PAST = [noise(2, 2, 5, 17), noise(2, 2, 5, 9)]


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ([Q, K, V], {"is_causal": 1, "softcap": 1.5}),
        ([Q[:, :, :1], K, V, noise(2, 1, 1, 40), *PAST], {"is_causal": 1, "outputs": 4}),
        ([Q, K, V, None, *(past[:, :, :0] for past in PAST)], {"scale": 0.5, "outputs": 3}),
        ([Q, K, V, sample(np.bool_, 6, 19, 3)], {}),
        ([Q, K, V, None, None, None, np.array([4, 35])], {"is_causal": 1, "left_window_size": 7}),
        ([noise(2, 5, 24), noise(2, 7, 8), noise(2, 7, 6)], {"q_num_heads": 6, "kv_num_heads": 2}),
    ],
)
def test_attention(inputs: list[Any], options: dict[str, Any]) -> None:
    check_with_reference("Attention", inputs, **options)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("turned", [0, 6])
def test_rotary_embedding(interleaved: int, turned: int) -> None:
    options = {"interleaved": interleaved, "rotary_embedding_dim": turned}
    pairs = (turned or 34) // 2
    tables = [noise(9, pairs), noise(9, pairs, seed=1)]
    positions = np.array([[8, 0, 3], [1, 2, 2]])
    check_with_reference("RotaryEmbedding", [noise(2, 4, 3, 34), *tables, positions], **options)
    rows = [table[positions] for table in tables]
    check_with_reference("RotaryEmbedding", [noise(2, 3, 68), *rows], num_heads=2, **options)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 9, 17), (2, 3, 19, 17)]),
        ("ij,jk,kl->li", [(5, 7), (7, 18), (18, 3)]),
        ("bi, bj, bij -> b", [(3, 5), (3, 7), (3, 5, 7)]),
        ("...ij,...jk", [(2, 1, 3, 5), (4, 5, 6)]),
        ("i...i->...", [(4, 3, 4)]),
        ("bA,c", [(2, 3), (4,)]),
        ("ij,->", [(5, 7), ()]),
        ("ij,jk", [(3, 0), (0, 4)]),
    ],
)
@pytest.mark.parametrize("symbolic", [False, True])
def test_einsum(equation: str, shapes: list[Any], symbolic: bool) -> None:
    inputs = [np.asarray(noise(*shape)) for shape in shapes]
    y = np.asarray(np.einsum(equation, *map(exact, inputs)), np.float32)
    check(one_node("Einsum", inputs, symbolic=symbolic, equation=equation), inputs, [y], 10)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Attention", [Q[0], K[0], V[0]], {}, 'needs attribute "q_num_heads"'),
        ("Attention", [Q[:, :5], K, V], {}, "5 query heads cannot be divided into 2"),
        ("Attention", [Q, K[..., :3], V], {}, "must be equal, but are 17 and 3"),
        ("Attention", [Q, K, V, noise(19, 36)], {}, "covers 36 keys, but there are 35"),
        ("Attention", [Q, K, V, noise(1, 1, 1, 19, 35)], {}, "expected rank 1 to 4"),
        ("Attention", [Q[0, 0], K, V], {}, "expected rank 3 or 4"),
        ("Attention", [Q, K, V, None, PAST[0]], {}, "go together"),
        ("RotaryEmbedding", [Q, Q[0], Q[0]], {}, "17 rotated features cannot be divided"),
        (
            "RotaryEmbedding",
            [noise(1, 1, 1, 4), *[noise(3, 2)] * 2, np.array([[3]])],
            {},
            "is 3, out",
        ),
        ("Einsum", [noise(2, 3)], {"equation": "i"}, "names 1 axes"),
        ("Einsum", [noise(2, 3)], {"equation": "ii"}, "i stands for both 2 and 3"),
        ("Einsum", [noise(2)], {"equation": "i,i"}, "one term for each input"),
        ("Einsum", [noise(2)], {"equation": "i->j"}, "has a new one"),
        ("Einsum", [noise(2)], {"equation": "i->i2"}, 'cannot be read at "2"'),
    ],
)
@pytest.mark.parametrize("symbolic", [False, True])
def test_bad_nodes_are_refused(
    op: str, inputs: list[Any], attributes: dict[str, Any], message: str, symbolic: bool
) -> None:
    check_refused(one_node(op, inputs, symbolic=symbolic, **attributes), inputs, message)
