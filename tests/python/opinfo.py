"""Runs PyTorch's operator samples (OpInfo) through torch.compile, and holds them to eager mode.

The samples of one operator share a graph. Dynamo does not look into the function that applies
them, which saves most of its time; AOTAutograd and the back end work as they do for any model.
"""

import copy
import warnings
from dataclasses import dataclass, field
from unittest import mock

import torch
from torch.testing._comparison import default_tolerances
from torch.testing._internal import common_methods_invocations
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import frit.torch
from frit.torch.decompositions import decompositions
from frit.torch.operators import TABLE
from frit.torch.support import Support


def _core_aten():
    names = (name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
    parts = (name.removeprefix("aten::").partition(".") for name in names)
    every = (getattr(getattr(torch.ops.aten, op), kind or "default") for op, _, kind in parts)
    return {str(op) for op in every if torch.Tag.core in op.tags}


CORE_ATEN = _core_aten()


@dataclass
class Outcome:
    used: set = field(default_factory=set)  # the overloads that eager mode or Frit ran
    left: dict = field(default_factory=dict)  # those left to PyTorch, with the reasons


class _Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.seen.add(op)
        return op(*args, **(kwargs or {}))


class _Samples:
    """As a function of all their tensors, which gives the tensors of each one's result."""

    def __init__(self, function, samples):
        self._function = function
        self._leaves, self._tree = tree_flatten([(x.input, x.args, x.kwargs) for x in samples])

    def tensors(self, widened=False):
        """Copies that lie as the originals do."""
        originals = filter(torch.is_tensor, self._leaves)
        return [_copy(x, widened).requires_grad_(x.requires_grad) for x in originals]

    def __call__(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if torch.is_tensor(x) else x for x in self._leaves]
        calls = tree_unflatten(leaves, self._tree)
        results = [self._function(first, *rest, **keywords) for first, rest, keywords in calls]
        # A view that is only returned would never reach Frit.
        return [[x.clone() for x in tree_leaves(each) if torch.is_tensor(x)] for each in results]


def _copy(x, widened):
    x = copy.deepcopy(x.detach())
    return x.double() if widened and x.is_floating_point() else x


def _evaluate(function, tensors):
    """The results, the inputs as they are afterwards, and the gradients, each by its name."""
    results = enumerate(function(*tensors))
    found = {f"result {j} of sample {i}": x for i, each in results for j, x in enumerate(each)}
    roots = [x for x in found.values() if x.requires_grad]
    sources = {i: x for i, x in enumerate(tensors) if x.requires_grad}
    found |= {f"input {i}": x for i, x in enumerate(tensors)}
    if roots:
        draws = torch.Generator().manual_seed(0)
        weights = [torch.randint(-8, 9, x.shape, generator=draws).to(x.dtype) / 8 for x in roots]
        grads = torch.autograd.grad(roots, [*sources.values()], weights, materialize_grads=True)
        found |= {f"gradient of input {i}": x for i, x in zip(sources, grads, strict=True)}
    return found


def _tolerances(info, dtype):
    """PyTorch's for the dtype, or the widest that it gives the operator in a test on the CPU."""
    pairs = [default_tolerances(dtype)]
    for entry in info.decorators:
        on_cpu = getattr(entry, "device_type", None) in (None, "cpu")
        for decorator in getattr(entry, "decorators", [entry]) if on_cpu else []:
            if (own := getattr(decorator, "d", {}).get(dtype)) is not None:
                pairs.append((0, own) if isinstance(own, float | int) else (own.rtol, own.atol))
    return dict(zip(("rtol", "atol"), map(max, zip(*pairs, strict=True)), strict=True))


def _is_arbitrary(op):
    """Whether two runs may give different values."""
    return torch.Tag.nondeterministic_seeded in op.tags and "attention" not in str(op)


def _compare(info, samples, got, wanted, *, values):
    """A result that is not close to eager mode's must be close to what eager mode gives in f64,
    allowing for twice the largest error that eager mode itself makes in that result."""
    assert got.keys() == wanted.keys()
    exact = None
    for name, theirs in wanted.items():
        ours = got[name]
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), name
        limits = _tolerances(info, theirs.dtype)
        close = torch.isclose(ours, theirs, equal_nan=True, **limits)
        if not values or close.all():
            continue
        exact = exact or _evaluate(samples, samples.tensors(widened=True))
        if theirs.is_floating_point():
            limits["atol"] += 2 * (theirs - exact[name]).abs().nan_to_num(0, 0).max().item()
        close |= torch.isclose(ours, exact[name].to(ours.dtype), equal_nan=True, **limits)
        places = (~close).nonzero()[:8].tolist()
        assert close.all(), (
            f"{name} at {places}: {ours[~close][:8].tolist()}, not {theirs[~close][:8].tolist()}"
        )


def _compiled(samples, dynamic):
    @torch.compiler.allow_in_graph
    def opaque(*tensors):
        return samples(*tensors)

    torch.compiler.reset()
    return torch.compile(
        lambda *tensors: opaque(*tensors),
        backend=frit.torch.backend,
        fullgraph=True,
        dynamic=dynamic,
    )


def _spread(items, most):
    if most is None or len(items) <= most:
        return items
    return [items[(2 * i + 1) * len(items) // (2 * most)] for i in range(most)]


def samples_of(info, dtype, most):
    """At most so many, evenly spaced, in lists of a size that one graph can take."""
    differentiable = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
    torch.default_generator.manual_seed(0)
    every = info.sample_inputs_func(info, "cpu", dtype, differentiable and dtype.is_floating_point)
    chosen = _spread(list(every), most)
    return [chosen[i : i + 12] for i in range(0, len(chosen), 12)]


def _unseeded(op, *arguments, **keywords):
    return op(*arguments, **keywords)


def _is_known(op):
    spelled = op in decompositions() or torch._C.DispatchKey.Autograd in op.py_kernels
    return spelled or op in TABLE or str(op) in CORE_ATEN or op._schema.is_mutable


def _noting(outcome):
    """Unlike the warning, this also learns of views that are left to PyTorch."""
    obstacle = Support.obstacle

    def noted(self, node, *rest):
        found = obstacle(self, node, *rest)
        makes_tensors = any(map(torch.is_tensor, tree_leaves(node.meta.get("val"))))
        reads_number = node.target is torch.ops.aten._local_scalar_dense.default
        if isinstance(node.target, torch._ops.OpOverload) and (makes_tensors or reads_number):
            outcome.used.add(str(node.target))
            if found and node.target is not torch.ops.aten.copy_.default:  # to a changed input
                outcome.left[str(node.target)] = found
        return found

    return mock.patch.object(Support, "obstacle", noted)


@torch._dynamo.config.patch(run_gc_after_compile=False)
@mock.patch.object(common_methods_invocations, "wrapper_set_seed", _unseeded)
def check(info, chosen, *, dynamic):
    """Samples that need an operator which is neither core ATen's nor Frit's are not compiled."""
    samples, outcome = _Samples(info.op, chosen), Outcome()
    tensors = samples.tensors()
    with warnings.catch_warnings(action="ignore"):
        with _Recording() as forward:
            samples(*tensors)
        if unknown := [str(op) for op in forward.seen if not _is_known(op)]:
            return Outcome(left=dict.fromkeys(unknown, "not mapped"))
        with _Recording() as both:
            wanted = _evaluate(samples, samples.tensors())
        with _noting(outcome):
            got = _evaluate(_compiled(samples, dynamic), samples.tensors())
        arbitrary = any(map(_is_arbitrary, forward.seen)) or "empty" in info.name
        _compare(info, samples, got, wanted, values=not arbitrary)
    outcome.used |= set(map(str, both.seen))
    return outcome
