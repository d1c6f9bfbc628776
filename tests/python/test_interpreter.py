"""The interpreter takes up to 64 points through each step together."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import frit

COUNTS = [0, 1, 63, 64, 65, 200]


def interpreted(build, **arrays):
    graph = frit.Graph()
    inputs = [graph.input(name, x.dtype, [None] * x.ndim) for name, x in arrays.items()]
    graph.output("y", build(graph, *inputs))
    return frit.InferenceSession(graph, interpret=True).run(None, arrays)[0]


@pytest.mark.parametrize("count", COUNTS)
def test_each_point_has_its_own_total(count):
    a, b = np.arange(15).reshape(3, 5), np.arange(5 * count).reshape(5, count) % 7
    assert_array_equal(interpreted(lambda _, a, b: a @ b, a=a, b=b), a @ b, strict=True)


@pytest.mark.parametrize("count", COUNTS)
def test_each_point_has_its_own_scan(count):
    x = np.arange(count * 4).reshape(count, 4)
    found = interpreted(lambda graph, x: graph.node("CumSum", x, np.int64(1)).output(), x=x)
    assert_array_equal(found, x.cumsum(1), strict=True)


@pytest.mark.parametrize("place", [0, 37, 63, 64, 99])
def test_a_failed_check_has_the_details_of_its_own_point(place):
    indices = np.arange(100) % 10
    indices[place] = 1234
    with pytest.raises(frit.Error, match="1234"):
        interpreted(
            lambda graph, x, at: graph.node("Gather", x, at).output(), x=np.ones(10), at=indices
        )
