"""frit.Loops, as a model of its own and as an operator of an ONNX model."""

import numpy as np
import pytest

import frit
from onnx_models import (
    ENGINES,
    FLOATS,
    LENGTHS,
    assert_agrees,
    exact,
    name_of,
    parse,
    sample,
)


@pytest.fixture(params=ENGINES)
def options(request):
    return ENGINES[request.param]


def give(loops, name, value, **tensor):
    loops.node(name, "output", loops.node(f"{name}_stored", "store", value, **tensor))


def matrix(dtype=np.float32, rows="n", **load):
    """A loop graph with the input x, loaded as the value "a"."""
    loops = frit.Loops("matrix")
    loops.size("n", "p", "q", "m")
    loops.axis("i", rows)
    loops.axis("j", "m")
    loops.node("a", "load", loops.node("x", "data", dtype=dtype), loops=["i", "j"], **load)
    return loops


def softmax(dtype=np.float32):
    loops = matrix(dtype, rows="n*p*q")
    top = loops.node("top", "max", "a", strides=[1, 0])
    powers = loops.node("powers", "exp", loops.node("shifted", "subtract", "a", top))
    total = loops.node("total", "sum", powers, axes="i")
    give(loops, "y", loops.node("shares", "divide", powers, total))
    give(loops, "row_max", top)
    return loops


def numpy_softmax(x):
    powers = np.exp(exact(x) - exact(x).max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def with_operator(graph, loops, **options):
    model = parse(graph)
    model.opset_import.add(domain="my.ops", version=1)
    return frit.InferenceSession(
        model.SerializeToString(), operators={"my.ops.It": loops}, **options
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=name_of)
def test_a_loop_graph_is_a_model(dtype, options):
    session = frit.InferenceSession(softmax(dtype), **options)
    for length in LENGTHS[1:]:
        x = sample(dtype, 2, 1, 3, length)
        y, row_max = session.run(None, {"x": x})
        assert_agrees(y, numpy_softmax(x).reshape(6, length), dtype)
        assert_agrees(row_max, x.max(-1).reshape(6, 1))


def test_its_ports_and_name_are_reported():
    session = frit.InferenceSession(softmax())
    assert [(port.name, port.type) for port in session.get_inputs()] == [("x", "tensor(float)")]
    assert [port.name for port in session.get_outputs()] == ["y", "row_max"]
    assert session.get_modelmeta().graph_name == "matrix"


def test_sizes_are_given_by_name(options):
    session = frit.InferenceSession(softmax(), **options)
    x = sample(np.float32, 24)
    for columns in (4, np.int32(6)):
        (y,) = session.run(["y"], {"x": x}, sizes={"m": columns})
        assert_agrees(y, numpy_softmax(x.reshape(-1, columns)), np.float32)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        (None, "does not follow from the shapes"),
        ({}, "does not follow from the shapes"),
        ({"m": 5}, "cannot be 24"),
        ({"k": 4}, 'no size "k"'),
        ({"m": -1}, "must be a whole number"),
        ({"m": 4.0}, "must be a whole number"),
        ({"m": np.ones(2)}, "must be a whole number"),
        ({"m": 1 << 70}, "must be a whole number"),
        ({"m\0": 4}, "must be a name"),
        ({3: 4}, "must be a name"),
        (("m", 4), "must be a dict"),
    ],
)
def test_faulty_sizes_are_errors(sizes, message):
    session = frit.InferenceSession(softmax(), interpret=True)
    with pytest.raises(frit.Error, match=message):
        session.run(None, {"x": sample(np.float32, 24)}, sizes=sizes)


def test_strides_offsets_and_constants_reach_the_builder(options):
    loops = matrix(np.int32, strides="p,-1", offset=2)
    ten = loops.node("ten", "constant", dtype="int32", value=10)
    give(loops, "y", loops.node("b", "add", "a", ten), extents=("n", "m"), strides=(1, "n"))
    x = np.arange(8, dtype=np.int32).reshape(2, 4)
    session = frit.InferenceSession(loops, **options)
    (y,) = session.run(None, {"x": x}, sizes={"n": 2, "m": 3, "p": 4})
    assert_agrees(y, x[:, 2::-1] + 10)
    assert y.flags.f_contiguous


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda loops: loops.size(3), "a size must be a name"),
        (lambda loops: loops.size("n"), "declared twice"),
        (lambda loops: loops.axis("k", 1.5), "text or a whole number"),
        (lambda loops: loops.axis("k", "n/2"), "cannot read the formula"),
        (lambda loops: loops.node("b\0", "exp", "a"), "a node must be a name"),
        (lambda loops: loops.node("b", "expo", "a"), "no such operation"),
        (lambda loops: loops.node("b", "exp", None), 'an input of node "b"'),
        (lambda loops: loops.node("b", "fma", *"aaaa"), "has 4 inputs"),
        (lambda loops: loops.node("b", "exp", "a", strides=[1, None]), "text or a whole number"),
        (lambda loops: loops.node("b", "cast", "a", dtype="real"), "is not a dtype"),
        (lambda loops: loops.node("b", "cast", "a", dtype=complex), "complex128, which Frit lacks"),
        (lambda loops: loops.node("b", "constant", value=None), "must be a number"),
    ],
)
def test_faulty_declarations_are_errors(mistake, message):
    def build():
        loops = softmax()
        mistake(loops)
        frit.InferenceSession(loops)

    with pytest.raises(frit.Error, match=message):
        build()


@pytest.mark.parametrize("shape", ["2,3,4,17", "a,b,c,d", "a,3,c,17", "24,17", "rows,columns"])
def test_a_registered_softmax_fuses_with_its_neighbours(shape, options):
    last = shape.rpartition(",")[2]
    graph = f"""between (float[{shape}] x, float[{last}] bias) => (float[{shape}] y) {{
        [before] biased = Add(x, bias)
        [it] shares = my.ops.It(biased)
        [after] y = Mul(shares, x)
    }}"""
    session = with_operator(graph, softmax(), **options)
    x = sample(np.float32, *((2, 3, 4, 17) if shape.count(",") == 3 else (24, 17)))
    bias = sample(np.float32, 17)
    (y,) = session.run(None, {"x": x, "bias": bias})
    assert_agrees(y, numpy_softmax(exact(x) + bias) * x, np.float32)
    assert [str(size) for size in session.get_outputs()[0].shape] == shape.split(",")
    if not options.get("interpret"):
        (task,) = session.plan()["tasks"]
        assert sorted(task["nodes"]) == ["after", "before", "it"]


def test_it_fuses_with_neighbours_that_broadcast_along_outer_axes(options):
    graph = """masked (float[a,b,c,d] x, float[a,1,1,d] mask, float[b,1,1] scale) => (float y) {
        masked = Add(x, mask)
        shares = my.ops.It(masked)
        y = Mul(shares, scale)
    }"""
    session = with_operator(graph, softmax(), **options)
    for a, b, c, d in [(2, 3, 4, 17), (1, 1, 5, 8), (2, 0, 3, 4), (2, 2, 2, 0)]:
        shapes = {"x": (a, b, c, d), "mask": (a, 1, 1, d), "scale": (b, 1, 1)}
        feed = {name: sample(np.float32, *shape) for name, shape in shapes.items()}
        expected = numpy_softmax(exact(feed["x"]) + feed["mask"]) * feed["scale"]
        assert_agrees(session.run(None, feed)[0], expected, np.float32)
    assert options.get("interpret") or len(session.plan()["tasks"]) == 1


def test_an_axis_that_arrives_as_several_is_counted_reduced_and_reshaped_as_one(options):
    loops = matrix(np.int32, rows="n*p*q")
    loops.axis("k", "n*p*q*m")
    weighted = loops.node("b", "multiply", "a", loops.node("r", "index", loops="i", dtype=np.int32))
    give(loops, "y", loops.node("total", "sum", weighted, axes="j"))
    kept = loops.node("kept", "store", weighted, strides="1,n*p*q")
    give(loops, "flat", loops.node("again", "load", kept, axes="k"))
    x = sample(np.int16, 2, 3, 4, 5).astype(np.int32)
    expected = x.reshape(24, 5) * np.arange(24, dtype=np.int32)[:, None]
    for shape in ("a,b,c,d", "2,3,4,5"):
        graph = f"rows (int32[{shape}] x) => (int32 y, int32 z) {{ y, z = my.ops.It(x) }}"
        y, z = with_operator(graph, loops, **options).run(None, {"x": x})
        assert_agrees(y, expected.sum(0), np.int32)
        assert_agrees(z, expected.T.ravel())


def test_an_attribute_gives_a_size(options):
    graph = "pairs (float[length] x) => (float y, float top) { y, top = my.ops.It<m = 2>(x) }"
    session = with_operator(graph, softmax(), **options)
    x = sample(np.float32, 10)
    y, top = session.run(None, {"x": x})
    assert_agrees(y, numpy_softmax(x.reshape(5, 2)), np.float32)
    assert_agrees(top, x.reshape(5, 2).max(1, keepdims=True))
    with pytest.raises(frit.Error, match=r"n\*p\*q\*m cannot be 9"):
        session.run(None, {"x": x[:9]})


def test_an_operand_is_read_in_its_logical_order_and_bounds_are_checked(options):
    loops = frit.Loops()
    loops.size("n", "m")
    loops.axis("i", "n")
    loops.axis("j", "m - 1")
    loops.node("x", "data", dtype=np.float32, extents="n,m")
    for name, offset in [("left", 0), ("right", 1)]:
        loops.node(name, "load", "x", loops="i,j", strides="m,1", offset=offset)
    give(loops, "y", loops.node("steps", "subtract", "right", "left"), strides="1,n")
    graph = "steps (float[a,b] x) => (float y) { t = Transpose(x) [it] y = my.ops.It(t) }"
    session = with_operator(graph, loops, **options)
    x = sample(np.float32, 18, 5)
    assert_agrees(session.run(None, {"x": x})[0], np.diff(x.T))
    with pytest.raises(frit.Error, match=r'node "it" .* the axis j has the negative extent -1'):
        session.run(None, {"x": x[:0]})


@pytest.mark.parametrize(
    ("operators", "message"),
    [
        ({"Softmax": softmax()}, "is built in"),
        ({"New": softmax(), "ai.onnx.New": softmax()}, "already registered"),
        ({"my.": softmax()}, "cannot name an operator"),
        ({"my.It": frit.Loops()}, "has no output node"),
        ({"my.It": print}, "must be a frit.Loops"),
        ([softmax()], "must be a dict"),
    ],
)
def test_faulty_operators_are_errors(operators, message):
    model = parse("plain (float[2] x) => (float[2] y) { y = Neg(x) }").SerializeToString()
    with pytest.raises(frit.Error, match=message):
        frit.InferenceSession(model, operators=operators)
