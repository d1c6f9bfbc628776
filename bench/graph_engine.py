"""The graph engine: growth with the graph, loop turns, branches side by side, the arena and gears.

Frit and ONNX Runtime take turns in this one process, since none of these cases is long enough for
the threads of one to disturb the other.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnxruntime

import frit
from bench import models
from bench.export import onnx_file
from bench.racing import race, seconds
from frit import op

NODE_COUNTS = (10_000, 100_000)
TURNS = 20_000
BRANCHES = 8
Row = tuple[str, dict[str, float]]
random = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return random.standard_normal(shape, np.float32) / np.float32(shape[0] if shape else 1) ** 0.5


def input_for(graph: frit.Graph) -> Any:
    return normal(*(int(size or 0) for size in graph.inputs[0].shape or ()))


# ---- Growth ----


def layer(value: frit.Value, weights: frit.Value) -> frit.Value:
    """Five nodes, and a constant of their own."""
    return op("Softmax", op("Tanh", value @ weights + normal(16)) * value)


def chain(graph: frit.Graph, x: frit.Value, nodes: int) -> None:
    weights = graph.constant(normal(16, 16))
    for _ in range(nodes // 5):
        x = layer(x, weights)
    graph.output("y", x)


def wide(graph: frit.Graph, x: frit.Value, nodes: int) -> None:
    ends = [layer(x, graph.constant(normal(16, 16))) for _ in range(nodes // 5)]
    graph.output("y", op("Sum", *ends))


def growth(threads: int, _rounds: int) -> Iterator[Row]:
    for build in (chain, wide):
        for nodes in NODE_COUNTS:
            graph = frit.Graph()
            x = graph.input("x", np.float32, ["rows", 16])
            steps: dict[str, Callable[[], object]] = {
                "build": partial(build, graph, x, nodes),
                "infer": graph.infer,
                "save": graph.to_bytes,
                "compile": partial(frit.InferenceSession, graph, threads=threads, cache=False),
            }
            yield (
                f"{build.__name__}, {nodes} nodes",
                {f"{name}, us a node": 1e6 * seconds(step) / nodes for name, step in steps.items()},
            )


# ---- Loops ----


def loop(step: Callable[[frit.Value, frit.Value], Sequence[frit.Value]], size: int) -> frit.Graph:
    """`step` gives the next value, and then perhaps the condition and rows."""
    graph = frit.Graph()
    node = graph.node("Loop", TURNS, True, graph.input("x", np.float32, [size]))
    with node.subgraph("body") as body:
        turn, going, value = map(body.input, ("turn", "going", "value"))
        following, *rest = step(turn, value)
        for index, result in enumerate([rest[0] if rest else going, following, *rest[1:]]):
            body.output(f"result{index}", result)
    for index in range(max(len(rest), 1)):
        graph.output(f"y{index}", node.output(index))
    return graph


def halving(value: frit.Value) -> frit.Value:
    choice = frit.Graph._for(value).node("If", op("ReduceMax", value, keepdims=0) > 9)
    with choice.subgraph("then_branch") as inner:
        inner.output("half", value / 2)
    with choice.subgraph("else_branch") as inner:
        inner.output("more", value + 1)
    return choice.output()


def scan() -> frit.Graph:
    graph = frit.Graph()
    node = graph.node(
        "Scan", graph.input("x", np.float32, [4]), normal(TURNS, 4), num_scan_inputs=1
    )
    with node.subgraph("body") as body:
        total = body.input("total") + body.input("row")
        body.output("next", total)
        body.output("each", -total)
    graph.output("y", node.output(1))
    return graph


def loops(threads: int, rounds: int) -> Iterator[Row]:
    weights = normal(16, 16)
    cases = {
        "add one": loop(lambda _, v: [v + 1], 1),
        "add the counter": loop(lambda i, v: [v + op("CastLike", i, v)], 4),
        "with a condition": loop(lambda _, v: [v + 1, op("ReduceMax", v, keepdims=0) < 1e9], 4),
        "with rows": loop(lambda i, v: [v + 1, i >= 0, -v], 4),
        "with a branch": loop(lambda _, v: [halving(v)], 4),
        "a 16 by 16 cell": loop(lambda _, v: [op("Tanh", v @ weights + 0.5)], 16),
        "Scan": scan(),
    }
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    for name, graph in cases.items():
        content = graph.to_bytes()
        feed = {"x": np.ones_like(input_for(graph))}
        sessions = [
            frit.InferenceSession(content, options),
            onnxruntime.InferenceSession(content, options),
        ]
        runs = [partial(session.run, None, feed) for session in sessions]
        for found, wanted in zip(runs[0](), runs[1](), strict=True):
            np.testing.assert_allclose(found, wanted, 1e-3, 1e-3)
        own, peer = (1e9 * each / TURNS for each in race(runs, rounds))
        yield name, {"Frit, ns a turn": own, "ONNX Runtime": peer, "time taken": own / peer}


# ---- Branches ----


def side_by_side(branch: Callable[[frit.Value], frit.Value], shape: Sequence[int]) -> frit.Graph:
    graph = frit.Graph()
    x = graph.input("x", np.float32, shape)
    for index in range(BRANCHES):
        graph.output(f"y{index}", branch(x + normal(*shape)))
    return graph


def layers(count: int, width: int, value: frit.Value) -> frit.Value:
    for _ in range(count):
        value = op("Tanh", value @ normal(width, width))
    return value


def scans(count: int, value: frit.Value) -> frit.Value:
    for turn in range(count):
        value = op("CumSum", op("Sin", value), 0, reverse=turn % 2)
    return value


def branches(_threads: int, rounds: int) -> Iterator[Row]:
    cases = {
        "6 layers, 8 by 64": side_by_side(partial(layers, 6, 64), [8, 64]),
        "20 layers, 1 by 96": side_by_side(partial(layers, 20, 96), [1, 96]),
        "150 layers, 4 by 32": side_by_side(partial(layers, 150, 32), [4, 32]),
        "4 running sums of 2,000": side_by_side(partial(scans, 4), [2000]),
        "one running sum of 20,000": side_by_side(partial(scans, 1), [20000]),
    }
    for name, graph in cases.items():
        feed = {"x": input_for(graph)}
        runs = [
            partial(frit.InferenceSession(graph, threads=count).run, None, feed) for count in (1, 2)
        ]
        np.testing.assert_equal(runs[0](), runs[1]())
        one, two = race(runs, rounds)
        yield name, {"one core, us": 1e6 * one, "two": 1e6 * two, "speed-up": one / two}


# ---- The models ----


def peak_of_live_bytes(tasks: Sequence[Mapping[str, Any]]) -> int:
    """With the tasks run one at a time, as they are listed."""
    spans: dict[int, tuple[int, int, int]] = {}
    for index, task in enumerate(tasks):
        for tensor in task["inputs"] + task["outputs"]:
            if tensor["place"] == "arena":
                spans[tensor["tensor"]] = (
                    spans.get(tensor["tensor"], (index,))[0],
                    index,
                    tensor["bytes"],
                )
    return max(
        sum(size for first, last, size in spans.values() if first <= now <= last)
        for now in range(len(tasks))
    )


def arenas(threads: int, rounds: int) -> Iterator[Row]:
    for workload in models.MAIN:
        path, feed = (
            onnx_file(workload.network, "f32"),
            workload.network.draw({"past": 0, **workload.sizes[0]}),
        )
        plain = frit.InferenceSession(path, threads=threads)
        gears = {
            size: [feed[port.name].shape[axis]]
            for port in plain.get_inputs()
            for axis, size in enumerate(port.shape)
            if isinstance(size, str)
        }
        geared = frit.InferenceSession(path, threads=threads, gears=gears)
        symbolic, static = race([partial(each.run, None, feed) for each in (plain, geared)], rounds)
        plain.verify()
        geared.verify()
        plan, geared_plan = plain.plan(), geared.plan()
        yield (
            workload.name,
            {
                "arena, KiB": plan["arena_bytes"] / 1024,
                "over peak": plan["arena_bytes"] / peak_of_live_bytes(plan["tasks"]),
                "in a gear": geared_plan["arena_bytes"] / peak_of_live_bytes(geared_plan["tasks"]),
                "gear's speed-up": symbolic / static,
                "weights with it": geared_plan["weight_bytes"] / plan["weight_bytes"],
            },
        )


def report(threads: int, rounds: int, wanted: Callable[[str], bool]) -> dict[str, list[Row]]:
    tables: dict[str, list[Row]] = {}
    for measure in (growth, loops, branches, arenas):
        title = measure.__name__
        for name, figures in measure(threads, rounds) if wanted(title) else ():
            if title not in tables:
                print(f"\n{title:28}" + "".join(f"{heading:>20}" for heading in figures))
            tables.setdefault(title, []).append((name, figures))
            print(
                f"{name:28}"
                + "".join(f"{value:20.{0 if value >= 100 else 2}f}" for value in figures.values()),
                flush=True,
            )
    return tables
