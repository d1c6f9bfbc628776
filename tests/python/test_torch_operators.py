"""torch.compile against eager mode on PyTorch's operator samples, gradients included.

By default each operator gets a few samples in f32, and every eighth also gets dynamic shapes. With
FRIT_ALL_SAMPLES=1 it gets all its samples in five dtypes, and dynamic shapes for a few of each.
`pytest -s` prints the share of core ATen that passes.
"""

import math
import os
import tomllib
import zlib
from functools import cache
from pathlib import Path

import pytest
import torch

import frit.torch
from frit.torch.operators import TABLE
from opinfo import CORE_ATEN, Outcome, check, samples_of
from opinfo_cases import CASES

ALL_SAMPLES = os.environ.get("FRIT_ALL_SAMPLES") == "1"
DTYPES = (torch.float32, torch.int64, torch.float64, torch.bfloat16, torch.bool)
EXCEPTIONS = tomllib.loads(Path(__file__).with_name("torch_exceptions.toml").read_text())
NAMES = [name for name in CASES if name not in EXCEPTIONS["untraceable"]]


def runs_of(name):
    """Each with its dtype, the most samples, and whether the shapes are dynamic."""
    dtypes = [dtype for dtype in DTYPES if dtype in CASES[name].supported_dtypes("cpu")]
    if ALL_SAMPLES:
        yield from ((dtype, None, False) for dtype in dtypes)
    else:
        yield from ((dtype, 4, False) for dtype in dtypes[:1])
    dynamic = ALL_SAMPLES or name.startswith("sym_") or zlib.crc32(name.encode()) % 8 == 0
    if dynamic and name not in EXCEPTIONS["untraceable_when_dynamic"]:
        yield from ((dtype, 6 if ALL_SAMPLES else 2, True) for dtype in dtypes[:1])


@cache
def outcome_of(name):
    """It raises if a result is wrong. Frit has no complex numbers, so those are not counted."""
    whole = Outcome()
    for dtype, most, dynamic in runs_of(name):
        for chosen in samples_of(CASES[name], dtype, most):
            part = check(CASES[name], chosen, dynamic=dynamic)
            whole.left |= {op: why for op, why in part.left.items() if "complex" not in why}
            if not part.left:
                whole.used |= part.used | {f"aten.{name}"}
    return whole


@pytest.mark.parametrize("name", NAMES)
def test_samples_agree_with_eager_mode(name):
    mapped = set(map(str, TABLE))
    refusals = {why for op, why in outcome_of(name).left.items() if op in mapped}
    assert not {why for why in refusals if not any(x in why for x in EXCEPTIONS["refusals"])}


def test_share_of_core_aten():
    """An overload passes if it is used by samples that ran wholly in Frit, and no sample's graph
    left it to PyTorch. All samples must agree with eager mode."""
    outcomes = [outcome_of(name) for name in NAMES]
    used = set().union(*(each.used for each in outcomes))
    left = set().union(*(each.left for each in outcomes))
    left |= {op.replace(".default", "_.default") for op in left}  # which tracing turns into these
    passing = CORE_ATEN & used - left
    print(f"\n{len(passing)} of the {len(CORE_ATEN)} overloads of core ATen pass")
    assert len(passing) >= 0.9 * len(CORE_ATEN)
    listed = EXCEPTIONS["core"] | (EXCEPTIONS["core_with_all_samples"] if ALL_SAMPLES else {})
    assert CORE_ATEN - passing == {f"aten.{name}" for name in listed}


COUNT = 1 << 16
# Chance passes this bound on a share of COUNT draws once in a million times.
SLACK = math.sqrt(math.log(2e6) / (2 * COUNT))
DRAWS = {
    "rand": torch.rand_like,
    "rand in bf16": lambda x: torch.rand_like(x, dtype=torch.bfloat16).float(),
    "randn": torch.randn_like,
    "randint": lambda x: torch.randint(-3, 5, x.shape),
    "randperm": lambda x: torch.randperm(2 * COUNT)[:COUNT],
    "uniform": lambda x: x.clone().uniform_(-2, 5),
    "normal": lambda x: x.clone().normal_(3, 2),
    "bernoulli": lambda x: x.clone().bernoulli_(0.2),
    "bernoulli of a tensor": lambda x: torch.bernoulli(x / 4),
    "dropout": lambda x: torch.dropout(x, 0.3, True),
}


@pytest.mark.filterwarnings("error::frit.torch.FallbackWarning")
@pytest.mark.parametrize("name", DRAWS)
def test_draws_are_distributed_as_in_eager_mode(name):
    """The samples above can only compare their shapes and dtypes."""
    torch.compiler.reset()
    torch.manual_seed(0)
    x = torch.ones(COUNT)
    compiled = torch.compile(lambda x: DRAWS[name](x), backend=frit.torch.backend, fullgraph=True)
    ours, again, theirs = compiled(x), compiled(x), DRAWS[name](x)
    assert not torch.equal(ours, again)
    points = theirs.double().quantile(torch.linspace(0.05, 0.95, 19).double())[:, None] + 1e-5
    shares = [(each <= points).double().mean(1) for each in (ours, theirs)]
    torch.testing.assert_close(*shares, rtol=0, atol=2 * SLACK)
    assert name != "randperm" or len(ours.unique()) == COUNT


@pytest.mark.filterwarnings("error::frit.torch.FallbackWarning")
def test_dropout_passes_gradients_where_it_kept():
    torch.compiler.reset()
    x = torch.ones(1000, requires_grad=True)
    y = torch.compile(lambda x: torch.dropout(x, 0.5, True), backend=frit.torch.backend)(x)
    assert set(y.tolist()) == {0, 2}
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
