"""JAX, compiled by XLA, on arrays that are already on its device."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from bench.arrays import EPSILON, Array, NumpyLikeArrays
from bench.case import DTYPES, Case, Spelling, Tensor
from bench.engines import Engine, Settings
from bench.problem import Problem


class JaxArrays(NumpyLikeArrays):
    def __init__(self) -> None:
        super().__init__(jax.numpy)
        self.erf, self.sigmoid = jax.lax.erf, jax.nn.sigmoid
        self.cast = lambda x, dtype: x.astype(DTYPES[dtype])


class JaxLibrary(JaxArrays):
    def softmax(self, x: Array) -> Array:
        return jax.nn.softmax(x)

    def log_sum_exp(self, x: Array) -> Array:
        return jax.nn.logsumexp(x, -1, keepdims=True)

    def standardise(self, x: Array, axis: int) -> Array:
        return jax.nn.standardize(x, axis, epsilon=EPSILON)

    def gelu(self, x: Array) -> Array:
        return jax.nn.gelu(x, approximate=False)

    def silu(self, x: Array) -> Array:
        return jax.nn.silu(x)

    def attention(self, q: Array, k: Array, v: Array, mask: Array, scale: float) -> Array:
        by_token = (x.swapaxes(1, 2) for x in (q, k, v))
        return jax.nn.dot_product_attention(*by_token, mask, scale=scale).swapaxes(1, 2)


class Jax(Engine):
    library = JaxLibrary

    def __init__(self, settings: Settings) -> None:
        """XLA takes its thread count from the process's affinity, which the worker has set."""
        super().__init__(settings)
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_cpu_enable_async_dispatch", False)

    def describe(self) -> str:
        return str(jax.__version__)

    def translate(self, problem: Problem, spelling: Spelling) -> Any:
        assert isinstance(problem.source, Case)
        constants = {name: jax.device_put(array) for name, array in problem.constants.items()}
        xp = JaxLibrary() if spelling.library else JaxArrays()
        return problem.source.function(xp, spelling, constants)

    def load(self, source: Any, problem: Problem) -> Callable[[], Any]:
        compiled, arrays = jax.jit(source), jax.device_put(list(problem.inputs.values()))
        return lambda: [result.block_until_ready() for result in compiled(*arrays)]

    def to_numpy(self, results: Any) -> Sequence[Tensor]:
        return [np.asarray(result) for result in results]
