"""Usage: neighbours.py LIBRARY... Imports and uses each in turn, and then uses each again.

Frit, Triton and JAX each have an LLVM of their own, and each call here makes it compile.
"""

import sys

import numpy as np


def check(result, x):
    np.testing.assert_allclose(np.asarray(result), np.tanh(x @ x), rtol=1e-5)


def use_frit(x):
    import frit

    graph = frit.Graph("layer")
    value = graph.input("x", np.float32, x.shape)
    graph.output("y", frit.op("Tanh", frit.op("MatMul", value, value)))
    session = frit.InferenceSession(graph, cache=False)
    check(session.run(None, {"x": x})[0], x)
    assert session.plan()["kernels_compiled"] > 0


def use_torch(x):
    import torch

    tensor = torch.from_numpy(x)
    check(torch.tanh(tensor @ tensor), x)


def use_jax(x):
    import jax

    check(jax.jit(lambda value: jax.numpy.tanh(value @ value))(x), x)


def use_triton(x):
    """Compiles a kernel for a GPU, which takes no GPU."""
    import triton
    import triton.language as tl
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    @triton.jit
    def square(values, size: tl.constexpr):
        elements = values + tl.arange(0, size)
        tl.store(elements, tl.load(elements) * tl.load(elements))

    source = ASTSource(square, {"values": "*fp32", "size": "constexpr"}, {"size": x.size})
    kernel = triton.compile(source, target=GPUTarget("cuda", 90, 32))
    assert "mul.f32" in kernel.asm["ptx"] and kernel.asm["cubin"]


USES = {"frit": use_frit, "torch": use_torch, "jax": use_jax, "triton": use_triton}

for size in (8, 16):
    matrix = np.random.default_rng(size).random((size, size), np.float32) / 4
    for name in sys.argv[1:]:
        USES[name](matrix)
        print(name)
