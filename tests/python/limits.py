"""Models at and past the limits, and what the `frit` command spends on them.

python tests/python/limits.py refusals growth huge
"""

import argparse
import json
import os
import resource
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import frit

COMMAND = Path(frit._native.__file__).with_name("frit")
GIGABYTE = 10**9
node = helper.make_node


def port(name, shape=None, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def model(nodes, inputs=None, outputs=("y",), functions=(), **constants):
    graph = helper.make_graph(
        nodes,
        "limits",
        [port("x", [4])] if inputs is None else inputs,
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions).SerializeToString()


def field(number, content):
    """A protobuf field. The onnx package is too slow for millions of nodes, and limits nesting."""
    head, size = bytearray([number << 3 | 2]), len(content)
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes(head) + bytes([size]) + content


def graph_bytes(nodes=(), inputs=(), outputs=()):
    ports = [[helper.make_empty_tensor_value_info(n) for n in names] for names in (inputs, outputs)]
    return helper.make_graph(nodes, "", *ports).SerializeToString()


def holder(plain, **subgraphs):
    """The bytes of a graph's field for a node with subgraphs."""
    attributes = (
        field(1, k.encode()) + field(6, v) + b"\xa0\x01\x05" for k, v in subgraphs.items()
    )
    return field(1, plain.SerializeToString() + b"".join(field(5, item) for item in attributes))


def with_nodes(nodes, **constants):
    inputs = [port("x", [4]), port("go", [], TensorProto.BOOL)]
    graph = helper.make_graph(
        [],
        "limits",
        inputs,
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    head = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
    head.ClearField("graph")
    return head.SerializeToString() + field(7, nodes + graph.SerializeToString())


# ---- Models that grow ----


def chain(count):
    kinds = [("Sin",), ("Add", "x"), ("Softmax",), ("MatMul", "w"), ("Mul", "x")]
    names = ["x", *(f"v{i}" for i in range(1, count)), "y"]
    steps = [kinds[i % len(kinds)] for i in range(count)]
    nodes = [node(kind, [names[i], *more], [names[i + 1]]) for i, (kind, *more) in enumerate(steps)]
    return model(nodes, w=np.eye(4, dtype=np.float32))


def pointwise_chain(count):
    names = ["x", *(f"v{i}" for i in range(1, count)), "y"]
    return model(
        [node(("Add", "Mul")[i % 2], [names[i], "x"], [names[i + 1]]) for i in range(count)]
    )


def shuffles(count):
    """Reshapes whose divisions never cancel."""
    names = ["x", *(f"v{i}" for i in range(1, count)), "y"]
    steps = [("Transpose",), ("Reshape", "shape")] * (count // 2)
    nodes = [node(kind, [names[i], *more], [names[i + 1]]) for i, (kind, *more) in enumerate(steps)]
    return model(nodes, [port("x", [6, 10])], shape=[6, 10])


def joined_inputs(kind, symbolic=False, **attributes):
    def build(count):
        names = [f"x{i}" for i in range(count)]
        inputs = [port(name, [f"size of {name}" if symbolic else 4]) for name in names]
        return model([node(kind, names, ["y"], **attributes)], inputs)

    return build


def inputs_and_outputs(count):
    nodes = [node("Relu", [f"x{i}"], [f"y{i}"]) for i in range(count)]
    inputs = [port(f"x{i}", ["n"]) for i in range(count)]
    return model(nodes, inputs, [f"y{i}" for i in range(count)])


def readers_of_one_value(count):
    nodes = [node("Add", ["x", f"c{i}"], [f"y{i}"]) for i in range(count)]
    constants = {f"c{i}": np.full(4, i, np.float32) + np.arange(4, dtype="f") for i in range(count)}
    return model(nodes, outputs=[f"y{i}" for i in range(count)], **constants)


def split_parts(count):
    names = [f"y{i}" for i in range(count)]
    return model([node("Split", ["x"], names, num_outputs=count)], [port("x", [4 * count])], names)


def fed_parts(count, size=0):
    names = [f"y{i}" for i in range(count)]
    inputs = [port("x", [size]), port("parts", [count], TensorProto.INT64)]
    return model([node("Split", ["x", "parts"], names)], inputs, names)


def joined_slices(count):
    """Each part's size is a maximum, which tempts the simplifier to a proof."""
    names = [f"x{i}" for i in range(count)]
    nodes = [node("Slice", [name, "first", "end"], [f"{name} cut"]) for name in names]
    nodes.append(node("Concat", [f"{name} cut" for name in names], ["y"], axis=0))
    return model(nodes, [port(name, [f"size of {name}"]) for name in names], first=[1], end=[9])


def loop_around(inner, level, source, result):
    body = inner + graph_bytes(
        inputs=[f"i{level}", f"go{level}", f"v{level}"], outputs=[f"go{level}", f"next{level}"]
    )
    return holder(node("Loop", ["one", "", source], [result]), body=body)


def growth_step(level):
    return graph_bytes([node("Concat", [f"v{level}", "x"], [f"next{level}"], axis=0)])


def nested_loops(depth, innermost=None):
    """Each turn of the innermost loop lengthens the value that all of them carry."""
    inner = innermost or growth_step(depth)
    for level in range(depth, 1, -1):
        inner = loop_around(inner, level, f"v{level - 1}", f"next{level - 1}")
    return with_nodes(loop_around(inner, 1, "x", "y"), one=np.int64(1))


def nested_loops_that_start_afresh(depth):
    """Each loop starts from a fixed size, and appends what the one inside it gives."""
    inner = growth_step(depth)
    for level in range(depth, 1, -1):
        joined = node("Concat", [f"v{level - 1}", f"r{level}"], [f"next{level - 1}"], axis=0)
        inner = loop_around(inner, level, "x", f"r{level}") + graph_bytes([joined])
    return with_nodes(loop_around(inner, 1, "x", "y"), one=np.int64(1))


def nested_loops_that_change_rank(depth):
    flatten = node("Flatten", [f"v{depth}"], [f"next{depth}"], axis=0)
    return nested_loops(depth, graph_bytes([flatten]))


def loops_in_a_row(count):
    names = ["x", *(f"r{i}" for i in range(1, count)), "y"]
    loops = (loop_around(growth_step(i), i, names[i], names[i + 1]) for i in range(count))
    return with_nodes(b"".join(loops), one=np.int64(1))


def nested_branches(depth):
    inner = graph_bytes([node("Relu", ["x"], [f"r{depth}"])])
    for level in range(depth, 0, -1):
        inner = holder(
            node("If", ["go"], [f"r{level - 1}" if level > 1 else "y"]),
            then_branch=inner + graph_bytes(outputs=[f"r{level}"]),
            else_branch=graph_bytes([node("Neg", ["x"], [f"e{level}"])], outputs=[f"e{level}"]),
        )
    return with_nodes(inner)


GROWING = {
    "nodes of five kinds": (chain, 2000),
    "pointwise nodes": (pointwise_chain, 2000),
    "transposes and reshapes": (shuffles, 200),
    "inputs of a Sum": (joined_inputs("Sum"), 1000),
    "inputs of a Concat": (joined_inputs("Concat", axis=0), 100),
    "symbolic sizes in a Sum": (joined_inputs("Sum", symbolic=True), 200),
    "symbolic sizes in a Concat": (joined_inputs("Concat", symbolic=True, axis=0), 300),
    "inputs, each with an output": (inputs_and_outputs, 1000),
    "readers of one value": (readers_of_one_value, 1000),
    "parts of a Split": (split_parts, 100),
    "fed parts of a Split": (fed_parts, 100),
    "slices in a Concat": (joined_slices, 100),
    "loops in a row": (loops_in_a_row, 100),
    "nested branches": (nested_branches, 6),
    "nested loops": (nested_loops, 6),
    "nested loops that change rank": (nested_loops_that_change_rank, 6),
    "nested loops that start afresh": (nested_loops_that_start_afresh, 6),
}

# ---- Models past a limit ----


def calls(levels, fan):
    """Functions, each of which calls the next `fan` times."""
    functions = []
    for level in range(levels):
        kind, domain = (f"F{level + 1}", "own") if level + 1 < levels else ("Relu", "")
        body = [node(kind, [f"v{i}"], [f"v{i + 1}"], domain=domain) for i in range(fan)]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("own", 1)]
        functions.append(
            helper.make_function("own", f"F{level}", ["v0"], [f"v{fan}"], body, opsets)
        )
    return model([node("F0", ["x"], ["y"], domain="own")], functions=functions)


def many_nodes(count):
    return with_nodes(graph_bytes([node("Relu", ["x"], [""])]) * count)


def filled(*shape, then="Relu"):
    nodes = [node("ConstantOfShape", ["shape"], ["big"]), node(then, ["big"], ["y"])]
    return model(nodes, shape=np.array(shape))


def applied(kind, *constants, **attributes):
    named = {f"c{i}": value for i, value in enumerate(constants)}
    return model([node(kind, list(named), ["y"], **attributes)], **named)


def doubled(times):
    nodes = [node("Concat", [f"v{i}"] * 2, [f"v{i + 1}"], axis=0) for i in range(times)]
    return model(nodes, outputs=[f"v{times}"], v0=np.arange(4))


ONES, COLUMN = np.ones(4, np.float32), np.ones((1 << 18, 1), np.float32)
TOO_LARGE = "memory_limit is|cannot allocate"
REFUSED = {
    "an input of rank 17": (
        lambda: model([node("Relu", ["x"], ["y"])], [port("x", [1] * 17)]),
        "16",
    ),
    "a constant of rank 17": (lambda: applied("Relu", np.ones([1] * 17, np.float32)), "16"),
    "a result of rank 17": (lambda: applied("Unsqueeze", ONES, np.arange(16)), "16"),
    "a shape of a million sizes": (
        lambda: applied("Reshape", ONES, np.ones(10**6, int)),
        "at most",
    ),
    "branches 65 deep": (lambda: nested_branches(65), "limit of 64"),
    "loops 2,000 deep": (lambda: nested_loops(2000), "limit of 64"),
    "calls 65 deep": (lambda: calls(65, 1), "64 deep"),
    "5,000,001 nodes": (lambda: many_nodes(5_000_001), "5000000"),
    "calls that make 2^40 nodes": (lambda: calls(40, 2), "5000000"),
    "a Split into 10^9 parts": (
        lambda: applied("Split", ONES, num_outputs=10**9),
        "limit is 5000000",
    ),
    "2^60 elements": (lambda: filled(1 << 30, 1 << 30), r"2\^47"),
    "a fill of 4 TB": (lambda: filled(1 << 20, 1 << 20), TOO_LARGE),
    "a fill of 4 GB": (lambda: filled(1 << 30), TOO_LARGE),
    "a Range of 8 TB": (lambda: applied("Range", 0, 1 << 40, 1), TOO_LARGE),
    "an Expand to 4 TB": (lambda: applied("Expand", ONES, [1 << 38, 4]), TOO_LARGE),
    "a Tile to 4 TB": (lambda: applied("Tile", ONES, [1 << 38]), TOO_LARGE),
    "a Pad to 4 TB": (lambda: applied("Pad", ONES, [0, 1 << 40]), TOO_LARGE),
    "a OneHot of 16 TB": (lambda: applied("OneHot", [0, 1, 2, 3], 1 << 40, ONES[:2]), TOO_LARGE),
    "a product of 275 GB": (lambda: applied("MatMul", COLUMN, COLUMN.T), TOO_LARGE),
    "a constant doubled 36 times": (lambda: doubled(36), TOO_LARGE),
}

# ---- Measuring ----


@dataclass
class Outcome:
    status: int
    message: str
    seconds: float  # of the processor
    megabytes: float


def spend(content, cap=GIGABYTE, most_seconds=120):
    """Runs the model once, on made-up inputs, in at most `cap` bytes of address space."""
    with tempfile.TemporaryDirectory() as folder:
        path, usage = Path(folder, "model.onnx"), Path(folder, "usage")
        path.write_bytes(content)
        measured = ["time", "-f", "[%U, %S, %M]", "-o", usage]
        capped = ["prlimit", f"--as={cap}", f"--cpu={most_seconds}"]
        done = subprocess.run(
            [*measured, *capped, COMMAND, "bench", path, "--threads", "1", "--runs", "1"],
            env=os.environ | {"FRIT_CACHE_DIR": folder},
            capture_output=True,
            text=True,
            check=False,
        )
        user, system, kilobytes = json.loads(usage.read_text().splitlines()[-1])
    return Outcome(done.returncode, done.stderr.strip(), user + system, kilobytes / 1000)


def report_refusals():
    for name, (build, _) in REFUSED.items():
        spent = spend(build())
        print(f"{name:32}{spent.seconds:6.2f} s{spent.megabytes:7.0f} MB  {spent.message[-80:]}")


def report_growth():
    for name, (build, count) in GROWING.items():
        usual, large = (spend(build(n), cap=8 * GIGABYTE) for n in (count, 10 * count))
        print(
            f"{name:32}{count:6}{usual.seconds:6.2f} s{usual.megabytes:6.0f} MB"
            f"{10 * count:8}{large.seconds:6.2f} s{large.megabytes:6.0f} MB  {large.message}"
        )


def check_huge():
    """Operators on a tensor of more than 2^31 elements, whose marks lie past that many."""
    for rows in (3277, 32773):
        x = np.full((rows, 1 << 16), 0, np.uint8)  # zeros() would all be one page
        x[-1, -3:], x[-2, 5] = (7, 9, 8), 4
        for name, nodes, wanted in huge_cases(x):
            constants = {"flat": [-1], "zero": [0], "one": [1], "last": [-3], "end": [1 << 40]}
            for shape in (x.shape, ["n", "m"]):
                content = model(nodes, [port("x", shape, TensorProto.UINT8)], **constants)
                session, start = frit.InferenceSession(content, threads=1), time.process_time()
                (found,) = session.run(None, {"x": x})
                seconds = time.process_time() - start
                assert wanted(found), (name, shape)
                del found
                print(f"{name:24}{x.size:12} as {shape!s:16}{seconds:6.2f} s", flush=True)
        print(f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:.0f} MB")


def huge_cases(x):
    flat, wide = node("Reshape", ["x", "flat"], ["row"]), node("Cast", ["x"], ["wide"], to=6)

    def holds(*values):
        return lambda y: y.ravel()[-len(values) :].tolist() == list(values)

    def marked(place, value):
        return lambda y: y[place] == value and np.count_nonzero(y) == 4

    return [
        ("Add", [node("Add", ["x", "x"], ["y"])], marked((-1, -2), 18)),
        ("Transpose", [node("Transpose", ["x"], ["y"])], marked((-2, -1), 9)),
        ("ReduceSum of all", [wide, node("ReduceSum", ["wide"], ["y"])], holds(28)),
        ("ReduceSum of rows", [wide, node("ReduceSum", ["wide", "one"], ["y"])], holds(4, 24)),
        ("ReduceMax of columns", [node("ReduceMax", ["x", "zero"], ["y"])], holds(7, 9, 8)),
        ("ArgMax", [flat, node("ArgMax", ["row"], ["y"])], holds(x.size - 2)),
        ("Gather", [flat, node("Gather", ["row", "last"], ["y"])], holds(7)),
        ("Slice", [flat, node("Slice", ["row", "last", "end"], ["y"])], holds(7, 9, 8)),
    ]


if __name__ == "__main__":
    PARTS = {"refusals": report_refusals, "growth": report_growth, "huge": check_huge}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    for part in parser.parse_args().parts:
        PARTS[part]()
