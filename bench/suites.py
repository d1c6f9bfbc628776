"""The suites: for each, its cases, the engines that take part and the columns of its table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bench import columns, drawn, fusion, models, sweep
from bench.case import Case
from bench.columns import ratio
from bench.problem import Problem, pose
from bench.start_up import CACHED, FROM_FILE
from bench.table import Column

READ_ONNX = ["onnxruntime", "openvino"]
RUN_MODELS = [*READ_ONNX, "torch", "inductor"]
RUN_BF16 = ["openvino-bf16", "torch-bf16", "inductor-bf16"]


@dataclass(frozen=True)
class Suite:
    cases: dict[str, Callable[[], Problem]]
    engines: Sequence[str]
    columns: Sequence[Column]
    unit: str = "ms"
    note: str = ""  # for the title
    threads: int | None = None  # in place of --threads
    precision: str = "f32"  # of the arithmetic peak in the limit
    cold: bool = False  # Inductor starts with an empty cache, since its compile time is shown
    errors: bool = False  # whether the table shows them
    start_up: bool = False


def suites(seed: int, takes_part: Callable[[str], bool], unfair: Sequence[str]) -> dict[str, Suite]:
    """The peers in `unfair` are timed, and left out of ratios."""

    def lead(peers: Sequence[str], heading: str = "ratio", engine: str = "frit") -> Column:
        return ratio(heading, [name for name in peers if name not in unfair], engine)

    def of_models(workloads: Sequence[models.Workload], peers: Sequence[str] = RUN_MODELS) -> Suite:
        figures = [columns.GFLOP, columns.limit("ms"), columns.share_of_peak("frit"), lead(peers)]
        return Suite({each.name: each.pose for each in workloads}, ["frit", *peers], figures)

    def of_cases(cases: Sequence[Case], note: str = "", compilers: Sequence[str] = ()) -> Suite:
        peers = [*RUN_MODELS, "jax"]
        figures = [columns.limit("us"), lead(peers)]
        if takes_part("frit-symbolic"):
            figures.append(ratio("symbolic/static", ["frit-symbolic"], "frit"))
        figures += [columns.first_result(name) for name in compilers if takes_part(name)]
        named = {case.name: partial(pose, case) for case in cases}
        engines = ["frit", "frit-symbolic", *peers]
        return Suite(dict(named), engines, figures, "us", note, cold="inductor" in compilers)

    def through_pytorch(suite: Suite, *, cold: bool) -> Suite:
        backends = ["frit-torch", "inductor"]
        figures = [columns.share_of_peak("frit-torch")] if suite.unit == "ms" else []
        figures += [
            lead(["torch"], "over eager", "frit-torch"),
            lead(["inductor"], "ratio", "frit-torch"),
        ]
        if cold:
            figures += map(columns.first_result, backends)
            figures.append(columns.compiles("frit-torch"))
        return replace(suite, engines=[*backends, "torch"], columns=figures, cold=cold)

    seeded, compilers = f"--seed {seed}", ["frit", "inductor"]
    decoders = [*READ_ONNX, "torch"]
    every = {
        "models": of_models(models.MAIN),
        "bf16": replace(
            of_models(models.MAIN),
            engines=["frit-bf16", *RUN_BF16, *RUN_MODELS],
            columns=[
                columns.limit("ms"),
                lead(RUN_MODELS, "over f32", "frit-bf16"),
                lead(RUN_BF16, "over bf16", "frit-bf16"),
            ],
            precision="bf16",
            errors=True,
        ),
        "quantised": replace(of_models(models.QUANTISED, READ_ONNX), precision="int8", errors=True),
        "service": of_models(models.SERVICE),
        "one-thread": replace(of_models(models.ONE_THREAD), threads=1),
        "decoding": replace(
            of_models(models.DECODING, decoders),
            columns=[
                columns.limit("ms"),
                columns.tokens_a_second("frit"),
                columns.share_of_limit("frit"),
                lead(decoders),
            ],
            errors=True,
        ),
        "start-up": replace(
            of_models(models.START_UP, ["onnxruntime"]),
            engines=["frit", CACHED, FROM_FILE, "onnxruntime"],
            columns=[
                ratio("time taken", ["frit"], "onnxruntime"),
                ratio("cached", [CACHED], "onnxruntime"),
                ratio("from a file", [FROM_FILE], "onnxruntime"),
                columns.peak_memory("frit"),
                columns.peak_memory("onnxruntime"),
                ratio("memory taken", ["frit"], "onnxruntime", lambda timing: timing.peak_bytes),
            ],
            start_up=True,
        ),
        "further": of_models(models.FURTHER),
        "sweep": of_cases(sweep.draw_cases(seed), seeded, ["frit"]),
        "fusion": of_cases(fusion.CASES, "", compilers),
        "drawn": of_cases(drawn.draw_cases(seed), seeded, compilers),
        "torch-fusion": through_pytorch(of_cases(fusion.CASES), cold=True),
        "torch-drawn": through_pytorch(of_cases(drawn.draw_cases(seed), seeded), cold=True),
        "torch-models": through_pytorch(of_models(models.IN_PYTORCH), cold=True),
        "torch-training": through_pytorch(of_models(models.TRAINED), cold=False),
    }
    return {
        name: replace(suite, engines=list(filter(takes_part, suite.engines)))
        for name, suite in every.items()
    }
