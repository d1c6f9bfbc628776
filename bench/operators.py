"""Each operator alone, small and large, beside ONNX Runtime.

ONNX Runtime's workers spin long after a run, so its session lasts only for each of its turns.
"""

import contextlib
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime

import frit
from bench.operator_cases import LARGE, SMALL, Case, Fixed, cases
from bench.racing import race

TURN_SECONDS = 0.015
WORST_ALLOWED = 1.5
OLDER_OPSET = 21  # ONNX Runtime has some operators only up to here
RANDOM = ("Random", "Bernoulli", "Multinomial")


def model_of(name: str, case: Case) -> tuple[bytes, dict[str, Any]]:
    graph, feed = frit.Graph(), {}
    node = graph.node(name.partition(" ")[0], **case.attributes)
    for index, given in enumerate(case.inputs):
        if isinstance(given, np.ndarray):
            feed[f"x{index}"] = given
            node.connect(index, graph.input(f"x{index}", given.dtype, given.shape))
        else:
            node.connect(index, given.value if isinstance(given, Fixed) else given)
    for index in range(case.outputs):
        graph.output(f"y{index}", node.output(index))
    return graph.to_bytes(), feed


def check(name: str, found: Any, wanted: Any) -> None:
    assert found.shape == wanted.shape, name
    if not name.startswith(RANDOM):
        step = 1 if "Q" in name else 0  # a tie may round either way
        scale = np.sqrt(np.mean(np.square(wanted)))
        np.testing.assert_allclose(found, wanted, 1e-3, 1e-3 * scale + step, err_msg=name)


def microseconds(name: str, case: Case, threads: int, rounds: int) -> list[float]:
    """Of Frit and of ONNX Runtime; of Frit alone if the other lacks the operator."""
    content, feed = model_of(name, case)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    own = partial(frit.InferenceSession(content, options).run, None, feed)

    model = onnx.load_from_string(content)

    def start_peer() -> Callable[[], Any]:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        return partial(session.run, None, feed)

    wanted = None
    for opset in (model.opset_import[0].version, OLDER_OPSET):
        model.opset_import[0].version = opset
        with contextlib.suppress(Exception):  # its errors have no common class
            wanted = start_peer()()
            break
    if wanted is None:
        return [1e6 * race([own], rounds, TURN_SECONDS)[0]]
    for pair in zip(own(), wanted, strict=True):
        check(name, *(np.asarray(each, np.float64) for each in pair))
    turns = [
        race([own], 1, TURN_SECONDS) + race([start_peer()], 1, TURN_SECONDS) for _ in range(rounds)
    ]
    return [1e6 * statistics.median(times) for times in zip(*turns, strict=True)]


def report(threads: int, rounds: int, wanted: Callable[[str], bool]) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {}
    for label, size in (("small", SMALL), ("large", LARGE)):
        for name, case in cases(size).items():
            title = f"{name}, {label}"
            if not wanted(title):
                continue
            if not times:
                print(f"\n{'operators, us':44}{'frit':>12}{'onnxruntime':>12}{'ratio':>9}")
            own, *peer = times[title] = microseconds(name, case, threads, rounds)
            rest = f"{peer[0]:12.1f}{peer[0] / own:8.2f}x" if peer else f"{'cannot':>12}"
            print(f"{title:44}{own:12.1f}{rest}", flush=True)
    ratios = sorted((pair[1] / pair[0], title) for title, pair in times.items() if len(pair) > 1)
    if ratios:
        mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
        behind = [(ratio, title) for ratio, title in ratios if ratio < 1 / WORST_ALLOWED]
        print(f"ratio: geometric mean {mean:.2f}x over {len(ratios)} cases")
        print(f"{len(behind)} take more than {WORST_ALLOWED} times as long")
        print("".join(f"  {ratio:.2f}x {title}\n" for ratio, title in behind), end="")
    return times
