"""Runs a transformer block with its weights split among the ranks, and compares with one process.

    mpirun -n 2 python examples/tensor_parallel.py

Each rank has some of the heads and some of the hidden units, so both halves of the block end in a
partial sum. After the attention, ReduceScatter leaves each rank the totals of some tokens to
normalise, and AllGather joins those again. After the second half, AllReduce gives all to all.
"""

import numpy as np

import frit
import frit.collectives
from frit import op

WIDTH, HEADS, HIDDEN = 96, 12, 384
rng = np.random.default_rng(0)
SHAPES = dict.fromkeys("qkvo", (WIDTH, WIDTH)) | {"up": (WIDTH, HIDDEN), "down": (HIDDEN, WIDTH)}
WEIGHTS = {name: rng.standard_normal(s, np.float32) / s[0] ** 0.5 for name, s in SHAPES.items()}


def block(rank: int, size: int, *, parallel: bool) -> frit.Graph:
    def columns(name: str) -> frit.Value:
        return graph.constant(np.split(WEIGHTS[name], size, axis=1)[rank])

    def rows(name: str) -> frit.Value:
        return graph.constant(np.split(WEIGHTS[name], size, axis=0)[rank])

    def across(kind: str, value: frit.Value, **attributes: int) -> frit.Value:
        return graph.op(kind, value, name="", **attributes) if parallel else value

    def normalised(value: frit.Value) -> frit.Value:
        return op("LayerNormalization", value, np.ones(WIDTH, np.float32))

    graph = frit.Graph("block")
    x = graph.input("x", np.float32, ["batch", "tokens", WIDTH])
    heads = HEADS // size
    q, k, v = (x @ columns(name) for name in "qkv")
    partial = op("Attention", q, k, v, q_num_heads=heads, kv_num_heads=heads, is_causal=1) @ rows(
        "o"
    )
    # One rank adds the residual, so that the sum has it once.
    own_tokens = across("ReduceScatter", partial if rank else partial + x, axis=1)
    middle = across("AllGather", normalised(own_tokens), axis=1)
    partial = op("Gelu", middle @ columns("up")) @ rows("down")
    graph.output("y", normalised(middle + across("AllReduce", partial)))
    return graph


rank, size = frit.collectives.load()
together = frit.InferenceSession(block(rank, size, parallel=True))
alone = frit.InferenceSession(block(0, 1, parallel=False))
for batch, tokens in [(1, 12), (3, 60)]:
    feed = {"x": rng.standard_normal((batch, tokens, WIDTH), np.float32)}
    (y,), (wanted,) = together.run(None, feed), alone.run(None, feed)
    np.testing.assert_allclose(y, wanted, atol=2e-5)
    if rank == 0:
        print(f"{batch} x {tokens} tokens on {size} ranks: within {abs(y - wanted).max():.1e}")
