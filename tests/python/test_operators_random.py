"""Random operators: their distributions, and when they repeat themselves."""

import math
from typing import Any

import numpy as np
import pytest
from onnx import helper

import frit
from onnx_models import (
    FLOATS,
    Array,
    Fixed,
    assert_agrees,
    check_refused,
    exact,
    load,
    one_node,
    parse,
    run,
    sample,
    sessions,
)

COUNT = 1 << 16
# Chance passes this bound on a share of COUNT draws once in a million times.
SLACK = math.sqrt(math.log(2e6) / (2 * COUNT))


def assert_follows(draws: Array, points: Any, shares: Any) -> None:
    """The given shares of the draws lie below the points, and neighbours are unrelated."""
    draws = exact(draws).ravel()
    np.testing.assert_allclose([np.mean(draws < point) for point in points], shares, atol=SLACK)
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 2 * SLACK


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_and_normal(dtype: Any) -> None:
    like = [np.zeros((256, 256), dtype)]
    (draws,) = run(load(one_node("RandomUniformLike", like, seed=1.0)), like)
    assert draws.dtype == dtype
    assert 0 <= draws.min() < draws.max() < 1
    assert_follows(draws, np.arange(8) / 8, np.arange(8) / 8)
    (draws,) = run(load(one_node("RandomNormalLike", like, seed=1.0, mean=1.0, scale=2.0)), like)
    points = np.arange(-3, 3.5, 0.5)
    assert_follows(draws, 1 + 2 * points, [(1 + math.erf(z / math.sqrt(2))) / 2 for z in points])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("op", "points", "share"),
    [
        ("Uniform", np.arange(9) / 8, lambda x: x),
        ("Normal", np.arange(-3, 3.5, 0.5), lambda z: (1 + math.erf(z / math.sqrt(2))) / 2),
    ],
)
def test_stateless_draws_follow_from_the_seed(op: str, points: Any, share: Any, dtype: Any) -> None:
    shape, code = Fixed([4, COUNT // 4]), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    seeds = np.array([[1, 2], [1, 2], [1, 3], [2, 1]])
    for session in sessions(one_node(f"frit.StatelessRandom{op}", [shape, seeds[0]], dtype=code)):
        first, again, *others = (run(session, [shape, seed])[0] for seed in seeds)
        assert (first.dtype, first.shape) == (dtype, (4, COUNT // 4))
        assert_follows(first, points, [share(point) for point in points])
        assert op == "Normal" or first.max() < 1
        np.testing.assert_array_equal(exact(first), exact(again))
        for other in others:
            assert abs(np.corrcoef(exact(first).ravel(), exact(other).ravel())[0, 1]) < 2 * SLACK


def test_bounds_and_shape() -> None:
    model = one_node("RandomUniform", [], shape=[4, COUNT // 4], low=-2.0, high=6.0, seed=2.0)
    (draws,) = run(load(model), [])
    assert (draws.dtype, draws.shape) == (np.float32, (4, COUNT // 4))
    assert_follows(draws, [-2, 0, 4, 6], [0, 0.25, 0.75, 1])


def test_a_seed_fixes_each_run_whatever_runs_it() -> None:
    like = [np.zeros((301, 67), np.float32)]
    general = one_node("RandomUniformLike", like, symbolic=True, seed=3.0)
    fixed = one_node("RandomUniformLike", like, seed=3.0).SerializeToString()
    models = [*sessions(general), *(frit.InferenceSession(fixed, threads=n) for n in (1, 3))]
    runs = [[run(model, like)[0] for _ in range(2)] for model in models]
    assert np.mean(runs[0][0] == runs[0][1]) < 0.01
    for other in runs[1:]:
        np.testing.assert_array_equal(other, runs[0])


def test_draws_without_a_seed_differ_by_node_model_run_and_turn() -> None:
    model = parse("""draws () => (double[2] a, double[2] b, double[3, 2, 2] turns) {
        like = Constant<value = double[2] {0, 0}>()
        first = RandomNormalLike(like)
        second = RandomNormalLike(like)
        a = Neg(first)
        b = Neg(second)
        two = Constant<value_int = 2>()
        three = Constant<value_int = 3>()
        turns = Loop<body = outer (int64 i, bool go) => (bool more, double[2, 2] rows) {
            more = Identity(go)
            rows = Loop<body = inner (int64 j, bool on) => (bool again, double[2] row) {
                again = Identity(on)
                row = RandomUniform<shape = [2], dtype = 11>()
            }>(two, "")
        }>(three, "")
    }""")
    drawn = [y.ravel() for each in sessions(model) for _ in range(2) for y in run(each, [])]
    values = np.concatenate(drawn)
    assert len(np.unique(values)) == len(values)


def test_an_unused_draw_is_dead_code() -> None:
    model = parse("""dead (float[2] x) => (float[2] y) {
        unused = RandomNormalLike(x)
        y = Neg(x)
    }""")
    assert "RandomNormalLike" not in str(load(model).plan(loops=True))


def test_bernoulli() -> None:
    chances = np.tile(np.array([0, 0.3, 0.9, 1], np.float32), (COUNT, 1))
    (hits,) = run(load(one_node("Bernoulli", [chances], dtype=9, seed=4.0)), [chances])
    assert hits.dtype == np.bool_
    assert not hits[:, 0].any()
    assert hits[:, 3].all()
    np.testing.assert_allclose(hits.mean(0), chances[0], atol=SLACK)


def test_multinomial() -> None:
    chances = np.array([[0, 0.2, 0.5, 0.3, 0], [0.1, 0, 0, 0.2, 0.7]])
    with np.errstate(divide="ignore"):
        logits = [(np.log(chances) + 200).astype(np.float32)]
    model = one_node("Multinomial", logits, symbolic=True, sample_size=COUNT, seed=5.0)
    for session in sessions(model):
        (classes,) = run(session, logits)
        assert classes.dtype == np.int32
        shares = np.array([np.bincount(row, minlength=5) for row in classes]) / COUNT
        np.testing.assert_allclose(shares, chances, atol=SLACK)
        np.testing.assert_array_equal(shares == 0, chances == 0)
        assert run(session, [logits[0][:0]])[0].shape == (0, COUNT)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_dropout_decided_in_the_run(dtype: Any) -> None:
    x, ratio = sample(dtype, COUNT), np.array(0.25, np.float32)
    model = one_node("Dropout", [x, ratio, np.array(True)], symbolic=True, outputs=2, seed=6)
    for session in sessions(model):
        y, mask = run(session, [x, ratio, np.array(True)])
        assert abs(mask.mean() - 0.75) < SLACK
        assert_agrees(y, exact(x) * mask / 0.75, dtype)
        y, mask = run(session, [x[:17], ratio, np.array(False)])
        np.testing.assert_array_equal(y, x[:17])
        assert mask.all()


def test_dropout_of_a_constant_is_not_folded() -> None:
    session = load(one_node("Dropout", [Fixed(np.ones(256, np.float32)), None, Fixed(True)]))
    first, second = run(session, [])[0], run(session, [])[0]
    assert set(first) == {0, 2}
    assert (first != second).any()


X = sample(np.float32, 2, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("Dropout", [X, np.array(1.0), Fixed(True)], {}, "at least 0 and below 1"),
        ("RandomUniform", [], {"shape": [-1]}, "cannot be negative"),
        ("RandomNormal", [], {"shape": [1], "dtype": 6}, "asks for i32"),
        ("RandomNormalLike", [X.astype(np.int32)], {}, "must name the type"),
        ("frit.StatelessRandomUniform", [Fixed([2]), np.arange(3)], {}, "seed"),
        ("Multinomial", [X[:, :0]], {}, "no classes"),
    ],
)
def test_bad_node(op: str, inputs: list[Any], options: dict[str, Any], message: str) -> None:
    check_refused(one_node(op, inputs, **options), inputs, message)
