"""Past a limit a model is refused within 1 GB, and below it memory grows in line with the model."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import frit
import limits


@pytest.mark.parametrize("name", limits.REFUSED)
def test_a_model_past_a_limit_is_refused_in_little_memory(name):
    build, words = limits.REFUSED[name]
    spent = limits.spend(build())
    assert spent.status == 1
    assert re.search(words, spent.message), spent.message


@pytest.mark.parametrize("name", [name for name in limits.GROWING if name.startswith("nested")])
def test_nesting_works_up_to_the_limit(name):
    spent = limits.spend(limits.GROWING[name][0](64))
    assert spent.status == 0, spent.message


@pytest.mark.parametrize(
    ("build", "copies"),
    [
        (limits.nested_loops, 2),
        (limits.nested_loops_that_start_afresh, 21),
        (limits.nested_loops_that_change_rank, (1, 1)),
    ],
)
def test_nested_loops_that_change_a_size_give_the_right_result(build, copies):
    x = np.arange(4, dtype=np.float32)
    (y,) = frit.InferenceSession(build(20)).run(None, {"x": x, "go": np.array(True)})
    assert_array_equal(y, np.tile(x, copies), strict=True)


@pytest.mark.parametrize(
    "name", [name for name in limits.REFUSED if re.search(" [GT]B|doubled", name)]
)
def test_optimizing_folds_no_huge_constant(name):
    graph = frit.Graph.load(limits.REFUSED[name][0]())
    graph.optimize()
    assert len(graph.to_bytes()) < 40e6  # folding stops at 2^22 elements


@pytest.mark.parametrize("count", [7, 8, 9, 300])
def test_a_split_by_many_fed_sizes_has_few_kernels(count):
    session = frit.InferenceSession(limits.fed_parts(count, "n"))
    parts = np.arange(count) * 7 % 5
    x = np.arange(parts.sum(), dtype=np.float32)
    found = session.run(None, {"x": x, "parts": parts})
    for part, expected in zip(found, np.split(x, parts.cumsum()[:-1]), strict=True):
        assert_array_equal(part, expected, strict=True)
    assert len({k for task in session.plan()["tasks"] for k in task["kernels"]}) <= 16
    with pytest.raises(frit.Error, match="the parts add up to"):
        session.run(None, {"x": x, "parts": parts + 1})


@pytest.mark.parametrize("name", ["fed parts of a Split", "slices in a Concat"])
def test_long_sums_of_sizes_take_little_memory(name):
    spent = limits.spend(limits.GROWING[name][0](500))
    assert spent.status == 0, spent.message
