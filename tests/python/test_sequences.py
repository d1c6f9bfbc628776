"""Sequences and optionals, against Python's lists."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_equal

import frit
from onnx_models import load, parse, sample, sessions

F32 = np.float32


def tensors(*shapes, dtype=F32):
    return [sample(dtype, *shape, seed=index) for index, shape in enumerate(shapes)]


def run(session, inputs):
    return session.run(
        None, dict(zip((port.name for port in session.get_inputs()), inputs, strict=True))
    )


def agrees(model, *cases):
    saved = onnx.load_from_string(frit.Graph.load(model.SerializeToString()).to_bytes())
    for session in [*sessions(model), load(saved)]:
        for inputs, wanted in cases:
            found = run(session, inputs)
            assert_equal(found, wanted)
            assert [type(each) is list for each in found] == [type(each) is list for each in wanted]
            session.verify()


RAGGED = tensors((2, 3), (0, 3), (5, 1), (1, 17))


@pytest.mark.parametrize("item", ["float[a,b]", "float[]"])
def test_at_insert_and_erase_at_every_position(item):
    model = parse(f"""g (seq({item}) s, float[n,m] t, int64 p) => (at, more, fewer, length) {{
        element = SequenceAt(s, p)  at = Neg(element)  more = SequenceInsert(s, t, p)
        fewer = SequenceErase(s, p)  length = SequenceLength(more) }}""")
    extra, cases = sample(F32, 3, 3), []
    for p in range(-4, 4):
        before, after = RAGGED[: p % 4], RAGGED[p % 4 :]
        wanted = [-RAGGED[p], [*before, extra, *after], before + after[1:], 5]
        cases.append(([RAGGED, extra, np.array(p)], wanted))
    agrees(model, *cases)
    with pytest.raises(frit.Error, match="position 4 is out of range for a sequence of 4"):
        run(load(model), [RAGGED, extra, np.array(4)])


def test_tensors_of_several_ranks():
    model = parse("g (seq(int32[]) s, int64 p) => (y) { t = SequenceAt(s, p)  y = Abs(t) }")
    items = tensors((), (4,), (2, 1, 3), dtype=np.int32)
    agrees(model, *(([items, np.array(p)], [abs(items[p])]) for p in range(3)))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_splitting_and_joining(axis):
    model = parse(f"""g (float[a,b,c] x, int64 chunk) => (parts, whole, rows, stack) {{
        parts = SplitToSequence<axis = {axis}>(x, chunk)
        whole = ConcatFromSequence<axis = {axis}>(parts)
        rows = SplitToSequence<axis = {axis}, keepdims = 0>(x)
        stack = ConcatFromSequence<axis = 1, new_axis = 1>(rows) }}""")
    cases = []
    for shape, chunk in [((5, 7, 19), 2), ((1, 1, 1), 1), ((6, 3, 9), 3), ((2, 2, 2), 9)]:
        x = sample(F32, *shape)
        parts = np.split(x, range(chunk, shape[axis], chunk), axis)
        rows = list(np.moveaxis(x, axis, 0))
        cases.append(([x, np.array(chunk)], [parts, x, rows, np.stack(rows, 1)]))
    agrees(model, *cases)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("count", ["40", "n"])
def test_splitting_by_a_long_list_or_one_of_any_length(axis, count):
    model = parse(f"""g (float[a,b,c] x, int64[{count}] lengths) => (parts) {{
        parts = SplitToSequence<axis = {axis}>(x, lengths) }}""")
    cases = []
    for parts, others in [(40, (3, 5)), (40, (0, 2)), (1, (2, 1)), (0, (2, 2))][
        : 4 if count == "n" else 2
    ]:
        lengths = np.random.default_rng(parts).integers(0, 4, parts)
        x = sample(F32, *others[:axis], lengths.sum(), *others[axis:])
        cases.append(([x, lengths], [np.split(x, lengths.cumsum(), axis)[:-1]]))
    agrees(model, *cases)
    x, lengths = cases[0][0]
    for first, message in [(lengths[0] + 1, "add up to"), (-1, "a part is -1"), (2**62, "a part")]:
        for session in sessions(model):
            with pytest.raises(frit.Error, match=message):
                run(session, [x, np.append(first, lengths[1:])])


def test_a_list_of_many_lengths_takes_few_tasks():
    model = parse("g (float[n,6] x, int64[65535] cuts) => (s) { s = SplitToSequence(x, cuts) }")
    assert len(load(model).plan()["tasks"]) <= 4


def test_joining_checks_its_tensors():
    model = parse("g (seq(float[a,b]) s) => (y) { y = ConcatFromSequence<axis = 1>(s) }")
    items = tensors((3, 2), (3, 0), (3, 5))
    agrees(
        model, ([items], [np.concatenate(items, 1)]), ([tensors((0, 2), (0, 1))], [np.ones((0, 3))])
    )
    for bad, message in [
        ([], "is empty"),
        (RAGGED, "tensor 1 has a size of 0 where the first has 2"),
    ]:
        with pytest.raises(frit.Error, match=message):
            run(load(model), [bad])


def test_a_loop_grows_a_sequence_in_a_branch():
    model = parse("""g (float[n] x, int64 turns) => (all, last) {
        none = SequenceEmpty()  zero = Constant<value_ints = [0]>()
        first = SequenceInsert(none, x)
        all = Loop(turns, , first) <body = b (i, go, s) => (again, next) {
            again = Identity(go)  two = Constant<value_int = 2>()  rest = Mod(i, two)
            odd = Cast<to = 9>(rest)
            next = If(odd) <else_branch = e () => (same) { same = Identity(s) },
                then_branch = t () => (longer) {
                    end = Unsqueeze(i, zero)  head = Slice(x, zero, end)
                    longer = SequenceInsert(s, head) }> }>
        back = Constant<value_int = -1>()  last = SequenceAt(all, back) }""")
    x = sample(F32, 40)
    grown = {turns: [x] + [x[:i] for i in range(1, turns, 2)] for turns in (0, 1, 2, 37)}
    agrees(model, *(([x, np.array(turns)], [s, s[-1]]) for turns, s in grown.items()))


def test_mapping():
    model = parse("""g (seq(float[a,b]) s, float k) => (scaled, sizes) {
        scaled, sizes = SequenceMap(s, k) <body = b (t, f) => (p, q) { p = Mul(t, f)  q = Size(t) }>
    }""")
    agrees(model, *(([s, F32(3)], [[3 * t for t in s], [t.size for t in s]]) for s in (RAGGED, [])))


def test_optionals():
    model = parse("""g (optional(float[n]) o, optional(seq(float[a,b])) s) => (y, same, also, has) {
        here = OptionalHasElement(o)  same = Identity(o)  also = Identity(s)
        has = OptionalHasElement(s)
        y = If(here) <then_branch = t () => (p) { p = OptionalGetElement(o) },
                      else_branch = e () => (q) { q = Constant<value_floats = [7.0]>() }> }""")
    x = sample(F32, 3)
    agrees(model, ([x, []], [x, x, [], True]), ([None, None], [F32([7]), None, None, False]))
    session = load(model)
    assert_equal(session.run(["also", "y"], {"s": RAGGED}), [RAGGED, [7]])
    assert [port.type for port in session.get_inputs()] == [
        "optional(tensor(float))",
        "optional(seq(tensor(float)))",
    ]
    with pytest.raises(frit.Error, match="the optional is absent"):
        run(load(parse("g (optional(float[n]) o) => (y) { y = OptionalGetElement(o) }")), [None])


def test_the_builder_and_the_passes_keep_sequences():
    g = frit.Graph()
    pair = g.op("SequenceConstruct", [1.0, 2.0], [3.0, 4.0])
    g.output("pair", g.op("Identity", pair))
    g.output("second", g.op("SequenceAt", pair, 1))
    assert g.outputs["second"].shape == (2,)
    g.optimize()
    session = frit.InferenceSession(g)
    assert [port.type for port in session.get_outputs()] == ["seq(tensor(float))", "tensor(float)"]
    assert_equal(session.submit(None, {}).result(), [[[1, 2], [3, 4]], [3, 4]])


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({}, 'input "s" is missing'),
        ({"s": RAGGED[0]}, 'input "s" is no sequence'),
        ({"s": [sample(F32, 3)]}, r'a tensor of input "s" is f32\[3\].*sequence of f32\[a,b\]'),
        ({"s": [sample(np.int32, 1, 1)]}, "is i32"),
        ({"s": [], "s (table)": np.ones((9, 18), np.int64)}, "given twice"),
    ],
)
def test_bad_inputs(feed, message):
    session = load(parse("g (seq(float[a,b]) s) => (y) { y = SequenceLength(s) }"))
    with pytest.raises(frit.Error, match=message):
        session.run(None, feed)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Neg(s)", 'input "X" must be a tensor'),
        ("y = SequenceLength(x)", "must be a sequence"),
        (
            "y = If(c) <then_branch = t () => (p) { p = Identity(s) },"
            " else_branch = e () => (q) { q = Neg(x) }>",
            "is a sequence and then a tensor",
        ),
    ],
)
def test_a_value_of_the_wrong_kind(nodes, message):
    with pytest.raises(frit.Error, match=message):
        load(parse(f"g (seq(float[a]) s, float[2] x, bool c) => (y) {{ {nodes} }}"))
