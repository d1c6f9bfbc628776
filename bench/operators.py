"""Each operator alone, small and large, beside ONNX Runtime, or PyTorch where that lacks it.

ONNX Runtime's workers spin long after a run, so its session lasts only for each of its turns.
"""

import contextlib
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch

import frit
from bench.operator_cases import LARGE, SMALL, cases
from bench.operator_cases.case import Call, Captured, Case, Fixed, Maybe, Tensors, Variable
from bench.racing import race

TURN_SECONDS = 0.015
WORST_ALLOWED = 1.5
OLDER_OPSET = 21  # ONNX Runtime has some operators only up to here
RANDOM = ("frit.StatelessRandom", "Random", "Bernoulli", "Multinomial")
TITLE_WIDTH = 60
NO_PEER = "cannot"
CONTAINER_TYPES = {
    Tensors: onnx.helper.make_sequence_type_proto,
    Maybe: onnx.helper.make_optional_type_proto,
}


@dataclass
class Peer:
    name: str
    results: list[Any]
    start: Callable[[], Call]


def model_of(name: str, case: Case) -> tuple[Any, dict[str, Any]]:
    graph, feed, containers = frit.Graph(), {}, {}
    node = graph.node(name.partition(" ")[0])
    for index, given in enumerate(case.inputs):
        port = f"x{index}"
        if isinstance(given, Captured):
            feed[port] = given.value
            graph.input(port, given.value.dtype, given.value.shape)
            continue
        if isinstance(given, Tensors | Maybe):
            feed[port] = given.value
            containers[port] = CONTAINER_TYPES[type(given)]
            like = given.value[0] if isinstance(given, Tensors) else given.value
            given = graph.input(port, like.dtype, like.shape)
        elif isinstance(given, np.ndarray):
            feed[port] = given
            given = graph.input(port, given.dtype, given.shape)
        elif isinstance(given, Variable):
            given = graph.variable(port, given.value)
        node.connect(index, given.value if isinstance(given, Fixed) else given)
    for key, value in case.attributes.items():
        if callable(value):
            with node.subgraph(key) as body:
                value(body)
        else:
            node.attributes[key] = value
    for index in range(case.outputs):
        graph.output(f"y{index}", node.output(index))
    model = onnx.load_from_string(graph.to_bytes())
    model.opset_import[0].version = case.opset or model.opset_import[0].version
    for declared in model.graph.input:  # frit.Graph declares only tensors
        if declared.name in containers:
            declared.type.CopyFrom(containers[declared.name](declared.type))
    for declared in model.graph.output:  # each engine infers them
        declared.ClearField("type")
        declared.ClearField("metadata_props")
    return model, feed


def spellings(model: Any) -> Iterator[bytes]:
    """The model, and the other ways in which ONNX Runtime may know its operator."""
    yield model.SerializeToString()
    model.opset_import[0].version = OLDER_OPSET
    yield model.SerializeToString()
    model.graph.node[-1].domain = "com.microsoft"
    model.opset_import.add(domain="com.microsoft", version=1)
    yield model.SerializeToString()


def runtime_peer(model: Any, feed: dict[str, Any], threads: int) -> Peer | None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4

    def start(content: bytes) -> Call:
        return partial(onnxruntime.InferenceSession(content, options).run, None, feed)

    for content in spellings(model):
        with contextlib.suppress(Exception):  # its errors have no common class
            return Peer("onnxruntime", start(content)(), partial(start, content))
    return None


def eager_peer(case: Case, threads: int) -> Peer | None:
    if not case.eager:
        return None
    torch.set_num_threads(threads)
    values = [
        each.value if isinstance(each, Fixed | Variable | Captured) else each
        for each in case.inputs
    ]
    tensors = [torch.tensor(each) if isinstance(each, np.ndarray) else each for each in values]
    run = case.eager(*tensors)
    results = run()
    if not case.outputs:
        pairs = zip(tensors, case.inputs, strict=True)
        results = [tensor for tensor, given in pairs if isinstance(given, Variable)]
    results = results if isinstance(results, list | tuple) else [results]
    return Peer("torch", [result.numpy().copy() for result in results], lambda: run)


def check(name: str, found: Any, wanted: Any) -> None:
    found, wanted = np.asarray(found), np.asarray(wanted)
    assert found.shape == wanted.shape, name
    if found.size and not name.startswith(RANDOM):
        step = "Q" in name and found.dtype.kind in "iu"  # a tie may round either way
        share = 4e-3 if found.dtype == np.float16 else 1e-3
        found, wanted = found.astype(np.float64), wanted.astype(np.float64)
        scale = np.sqrt(np.mean(np.square(wanted)))
        np.testing.assert_allclose(found, wanted, share, share * scale + step, err_msg=name)


def microseconds(name: str, case: Case, threads: int, rounds: int) -> dict[str, float]:
    """Of Frit, and then of the peer if there is one."""
    model, feed = model_of(name, case)
    session = frit.InferenceSession(model.SerializeToString(), threads=threads, cache=False)
    own = partial(session.run, None, feed)
    results = own()
    if not case.outputs:
        ports = (index for index, each in enumerate(case.inputs) if isinstance(each, Variable))
        results = [session.variables[f"x{index}"] for index in ports]
    peer = None if name.startswith("frit.") else runtime_peer(model, feed, threads)
    if not (peer := peer or eager_peer(case, threads)):
        return {"frit": 1e6 * race([own], rounds, TURN_SECONDS)[0]}
    for pair in zip(results, peer.results, strict=True):
        check(name, *pair)
    turns = [
        race([own], 1, TURN_SECONDS) + race([peer.start()], 1, TURN_SECONDS) for _ in range(rounds)
    ]
    medians = [1e6 * statistics.median(times) for times in zip(*turns, strict=True)]
    return dict(zip(("frit", peer.name), medians, strict=True))


def summarise(peer: str, times: dict[str, dict[str, float]]) -> None:
    ratios = sorted((row[peer] / row["frit"], title) for title, row in times.items() if peer in row)
    if ratios:
        mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
        behind = [(ratio, title) for ratio, title in ratios if ratio < 1 / WORST_ALLOWED]
        print(f"ratio to {peer}: geometric mean {mean:.2f}x over {len(ratios)} cases")
        print(f"{len(behind)} take more than {WORST_ALLOWED} times as long")
        print("".join(f"  {ratio:.2f}x {title}\n" for ratio, title in behind), end="")


def report(threads: int, rounds: int, wanted: Callable[[str], bool]) -> dict[str, dict[str, float]]:
    times: dict[str, dict[str, float]] = {}
    for label, size in (("small", SMALL), ("large", LARGE)):
        for name, case in cases(size).items():
            title = f"{name}, {label}"
            if not wanted(title):
                continue
            if not times:
                print(f"\n{'operators, us':{TITLE_WIDTH}}{'frit':>12}{'peer':>12}{'ratio':>9}")
            times[title] = microseconds(name, case, threads, rounds)
            (_, own), *peers = times[title].items()
            rest = "".join(f"{time:12.1f}{time / own:8.2f}x  {peer}" for peer, time in peers)
            print(f"{title:{TITLE_WIDTH}}{own:12.1f}{rest or f'{NO_PEER:>12}'}", flush=True)
    for peer in ("onnxruntime", "torch"):
        summarise(peer, times)
    return times
