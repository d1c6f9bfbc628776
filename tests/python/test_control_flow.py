"""If and Loop, from files."""

from typing import Any

import numpy as np
import pytest

from onnx_models import (
    Array,
    assert_agrees,
    check,
    check_refused,
    check_with_peer,
    load,
    parse,
    run,
    sample,
    sessions,
)

X = sample(np.float32, 19)
TRUE, FALSE = np.array(True), np.array(False)

either_way = pytest.mark.parametrize("condition", [TRUE, FALSE], ids=["then", "else"])
any_trips = pytest.mark.parametrize("trips", [np.array(n) for n in (0, 1, 2, 5)], ids=str)


@either_way
def test_branches_capture_values_and_differ_in_size(condition: Array) -> None:
    model = parse("""g (bool c, float[n] x) => (float[?] y, float[n] z) {
        grown = Exp(x)
        picked, z = If(c) <
            then_branch = yes () => (float[?] a, float[n] b) {
                a = Concat<axis=0>(x, grown)
                b = Identity(x)
            },
            else_branch = no () => (float[?] a, float[n] b) { a = ReduceMax(grown) b = Neg(x) }>
        y = Sqrt(picked)
    }""")
    check_with_peer(model, [condition, X])


@pytest.mark.parametrize("length", [2, 3])
def test_a_branch_on_a_size_guards_its_requirements(length: int) -> None:
    model = parse("""g (float[n] x) => (float[?] y) <float[3] w = {1, 2, 3}, int64 three = {3}> {
        size = Size(x)
        fits = Equal(size, three)
        y = If(fits) <then_branch = yes () => (float[?] a) { a = Add(x, w) },
                      else_branch = no () => (float[?] b) { b = Neg(x) }>
    }""")
    check_with_peer(model, [X[:length]])


def test_a_requirement_in_a_branch_is_made_again_after_it() -> None:
    model = parse("""g (bool c, float[n] x) => (y, z) <float[3] w = {1, 2, 3}> {
        y = If(c) <then_branch = yes () => (a) { a = Add(x, w) },
                   else_branch = no () => (b) { b = Neg(x) }>
        z = Mul(x, w)
    }""")
    check_refused(model, [FALSE, X], r"\(Mul\): cannot broadcast")


def test_an_error_in_a_branch_is_raised_only_if_it_is_taken() -> None:
    model = parse("""g (bool c, int64[2] x) => (y) <int64[2] w = {1, 0}> {
        y = If(c) <then_branch = yes () => (a) { a = Div(w, w) },
                   else_branch = no () => (b) { b = Neg(x) }>
    }""")
    check(model, [FALSE, np.array([4, 5])], [np.array([-4, -5])])
    check_refused(model, [TRUE, np.array([4, 5])], "integer division by zero")


def test_a_constant_condition_lowers_one_branch() -> None:
    model = parse("""g (float[n] x) => (y) <bool c = {0}> {
        y = If(c) <then_branch = yes () => (a) { a = Softmax<axis=9>(x) },
                   else_branch = no () => (b) { b = Neg(x) }>
    }""")
    check(model, [X], [-X])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("(b) { b = Cast<to=7>(x) }", "the dtypes differ"),
        ("(b, c) { b = Neg(x) c = Abs(x) }", "its branches have 1 and 2 outputs"),
    ],
)
def test_branches_that_disagree(other: str, message: str) -> None:
    model = parse(f"""g (bool go, float[n] x) => (y) {{
        y = If(go) <then_branch = yes () => (a) {{ a = Neg(x) }}, else_branch = no () => {other}>
    }}""")
    check_refused(model, [TRUE, X], message)


def choice_of_rank(source: str) -> Any:
    return parse(f"""g ({source} flag, float[n] x) => (y) {{
        go = Cast<to=9>(flag)
        y = If(go) <then_branch = yes () => (a) {{ a = Neg(x) }},
                    else_branch = no () => (b) {{ b = ReduceMax<keepdims=0>(x) }}>
    }}""")


@pytest.mark.parametrize(("source", "dtype"), [("bool", np.bool_), ("float", np.float32)])
def test_an_input_may_choose_between_ranks(source: str, dtype: Any) -> None:
    for session in sessions(choice_of_rank(source)):
        for flag in (1, 0, 1):
            assert_agrees(run(session, [np.array(flag, dtype), X])[0], -X if flag else X.max())


def loop(body: str, outputs: str = "y", inputs: str = "trips, go, x") -> Any:
    """A loop over `x`, whose body takes `i`, `going` and `v` and gives `next` and `rows`."""
    results = "float[?] next" + (", float[?] row" if "rows" in outputs else "")
    again = "" if "again" in body else "again = Identity(going)"
    return parse(f"""g (int64 trips, bool go, float[n] x) => ({outputs}) {{
        {outputs} = Loop({inputs}) <
            body = step (int64 i, bool going, float[?] v) => (bool again, {results}) {{
                {again}
                {body}
            }}>
    }}""")


@any_trips
def test_carried_values_and_scan_outputs(trips: Array) -> None:
    model = loop("f = Cast<to=1>(i) row = Mul(x, f) next = Add(v, row)", "y, rows")
    rows = np.arange(trips, dtype=np.float32)[:, None] * X
    check(model, [trips, TRUE, X], [X + rows.sum(0), rows])


@any_trips
def test_a_carried_value_may_grow(trips: Array) -> None:
    model = loop("total = ReduceMax(v) half = Neg(total) next = Concat<axis=0>(half, v)")
    expected = np.concatenate([np.full(trips, -X.max()), X])
    check(model, [trips, TRUE, X], [expected])


@any_trips
def test_carried_values_are_handed_over_at_once(trips: Array) -> None:
    model = parse("""g (int64 trips, float[n] a, float[m] b) => (p, q) {
        p, q = Loop(trips, , a, b) <
            body = swap (int64 i, bool going, float[?] u, float[?] v) => (going, v, u) {}>
    }""")
    a, b = X, X[:3] + 1
    check(model, [trips, a, b], [b, a] if trips % 2 else [a, b])


def test_a_carried_value_that_is_read_out_of_place() -> None:
    model = loop("""
        start = Constant<value_ints=[-1]>()
        end = Constant<value_ints=[-100]>()
        axis = Constant<value_ints=[0]>()
        next = Slice(v, start, end, axis, start)""")
    check(model, [np.array(3), TRUE, X], [X[::-1]])


HALVING = """
    two = Constant<value_float=2.0>()
    next = Div(v, two)
    largest = ReduceMax<keepdims=0>(next)
    again = Greater(largest, two)"""


@pytest.mark.parametrize(
    ("inputs", "go", "trips", "expected"),
    [
        ("trips, go, x", TRUE, 100, 2),
        ("trips, go, x", TRUE, 2, 16),
        ("trips, go, x", TRUE, -1, 64),
        ("trips, go, x", FALSE, 100, 64),
        ('"", go, x', TRUE, 0, 2),
        ('trips, "", x', TRUE, 8, 0.25),
    ],
)
def test_what_ends_a_loop(inputs: str, go: Array, trips: int, expected: float) -> None:
    x = np.array([64], np.float32)
    check(loop(HALVING, inputs=inputs), [np.array(trips), go, x], [np.float32([expected])])


def test_a_scan_output_whose_size_is_found_in_the_body() -> None:
    model = loop(
        """next = Neg(v)
        largest = ReduceMax(x)
        size = Cast<to=7>(largest)
        row = Expand(largest, size)""",
        "y, rows",
    )
    x = np.array([3], np.float32)
    check(model, [np.array(2), TRUE, x], [x, np.full((2, 3), 3, np.float32)])
    check(model, [np.array(0), TRUE, x], [x, np.zeros((0, 0), np.float32)])


def test_rows_of_a_scan_output_must_agree() -> None:
    model = loop("next = Concat<axis=0>(v, v) row = Neg(v)", "y, rows")
    message = "a scan output changes size from 19 to 38 in iteration 1"
    check_refused(model, [np.array(2), TRUE, X], message)


def test_a_loop_without_an_end_is_refused() -> None:
    check_refused(loop("next = Neg(v)", inputs='"", "", x'), [np.array(1), TRUE, X], "never end")


@any_trips
def test_loops_and_branches_nest(trips: Array) -> None:
    model = parse("""g (int64 trips, float[n] x) => (float[?] y) <int64 two = {2}, bool go = {1}> {
        y = Loop(trips, go, x) <
            body = outer (int64 i, bool c, float[?] v) => (bool d, float[?] next) {
                d = Identity(c)
                rest = Mod(i, two)
                odd = Cast<to=9>(rest)
                next = If(odd) <
                    then_branch = yes () => (float[?] longer) {
                        longer = Loop(i, go, v) <
                            body = inner (int64 j, bool e, float[?] u) => (bool f, float[?] w) {
                                f = Identity(e)
                                w = Concat<axis=0>(u, x)
                            }>
                    },
                    else_branch = no () => (float[?] same) { same = Tanh(v) }>
            }>
    }""")
    check_with_peer(model, [trips, X])


def test_sizes_that_a_loop_keeps_stay_known() -> None:
    assert load(loop("next = Neg(v)")).get_outputs()[0].shape == ["n"]


def test_an_initial_value_stays_readable_in_and_after_the_loop() -> None:
    model = parse("""g (float[n] x) => (float[n] y) <int64 trips = {4}> {
        first = Softmax(x)
        last = Loop(trips, , first) <body = turn (int64 i, bool c, float[n] v)
            => (bool d, float[n] w) { d = Identity(c) w = Add(v, first) }>
        y = Add(last, first)
    }""")
    check_with_peer(model, [X])


def test_a_condition_from_before_the_loop_lasts_through_every_turn() -> None:
    model = parse("""g (float[n] x) => (float[n] y)
        <int64 trips = {4}, int64 axis = {0}, float zero = {0}> {
        top = ReduceMax<keepdims=0>(x)
        positive = Greater(top, zero)
        y = Loop(trips, , x) <body = turn (int64 i, bool c, float[n] v) => (bool d, float[n] w) {
            d = Identity(c)
            u = If(positive) <then_branch = yes () => (float[n] a) { a = Neg(v) },
                              else_branch = no () => (float[n] b) { b = Abs(v) }>
            zeros = Sub(u, u)
            sums = CumSum(zeros, axis)
            w = Add(u, sums)
        }>
    }""")
    check_with_peer(model, [sample(np.float32, 100_000)])
