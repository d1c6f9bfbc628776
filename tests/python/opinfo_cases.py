"""PyTorch's OpInfos, and further ones for the overloads and the values that those do not reach."""

import copy
import math
from functools import partial
from operator import attrgetter

import torch
from torch.nn import functional
from torch.testing import make_tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, SampleInput, UnaryUfuncInfo

aten = torch.ops.aten
# They need a GPU, or sparse or complex tensors.
ELSEWHERE = ("jiterator", "sparse.", "to_sparse", "chalf")
CASES = {info.full_name: info for info in op_db if not info.full_name.startswith(ELSEWHERE)}
EXTREMES = [math.nan, -math.inf, -3e38, -90, -8, -2.5, -1, -0.5, -0.0]
EXTREMES += [-x for x in EXTREMES[1:]]


def _own_samples(info, dtype, requires_grad):
    return info.sample_inputs_func(info, "cpu", dtype, requires_grad)


def _derive(name, source, op=None, samples=None):
    """A case with the dtypes and tolerances of `source`, and its operator or its samples."""
    info = CASES[name] = copy.copy(CASES[source])
    info.op = op or info.op
    if samples:
        info.sample_inputs_func = lambda _, __, *wanted: samples(*wanted)


def _adapted(source, adapt):
    """`adapt` gives the arguments for a sample of `source`, or None."""

    def samples(dtype, requires_grad):
        given = _own_samples(CASES[source], dtype, requires_grad)
        return [SampleInput(*x) for x in map(adapt, given) if x]

    return samples


def _listed(arguments):
    """`arguments` takes a function that makes tensors, and lists those of each sample."""

    def samples(dtype, requires_grad):
        make = partial(make_tensor, dtype=dtype, device="cpu", requires_grad=requires_grad)
        return [SampleInput(x[0], args=tuple(x[1:])) for x in arguments(make)]

    return samples


# ---- Overloads that Python's functions do not call ----


def _with_number(sample):
    other = sample.args[0]
    return (sample.input, other.flatten()[0].item()) if other.numel() else None


for packet in "add sub mul eq ne lt le gt ge fmod remainder".split():  # noqa: SIM905
    _derive(
        f"{packet}.Scalar", packet, getattr(aten, packet).Scalar, _adapted(packet, _with_number)
    )
for packet in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    _derive(
        f"{packet}.Scalar", packet, getattr(aten, packet).Scalar, _adapted(packet, _with_number)
    )
for mode in ("trunc", "floor"):
    source = f"div.{mode}_rounding"
    divide = partial(aten.div.Scalar_mode, rounding_mode=mode)
    _derive(f"div.Scalar_{mode}", source, divide, _adapted(source, _with_number))
_derive(
    "atan2.out",
    "atan2",
    lambda y, x: aten.atan2.out(y.detach(), x.detach(), out=torch.empty_like(y / x)),
)
_derive("squeeze.each", "abs", lambda x: aten.squeeze.dim(x[None], 0))
_derive(
    "var.dim", "var", aten.var.dim, _listed(lambda t: [(t(3, 4), [1]), (t(3, 4), [0], False, True)])
)
_derive(
    "copy.default", "add", aten.copy.default, _listed(lambda t: [(t(3, 4).detach(), t(4).detach())])
)
_derive(
    "rand.default",
    "randn",
    lambda x: torch.rand(x.shape, dtype=x.dtype),
    _listed(lambda t: [(t(3, 4),)]),
)
_derive("randperm.default", "abs", lambda x: torch.randperm(len(x)), _listed(lambda t: [(t(9),)]))
_derive(
    "native_dropout.default",
    "nn.functional.dropout",
    aten.native_dropout.default,
    _listed(lambda t: [(t(9, 4), 0.3, True)]),
)
for name, arguments in {
    "any.default": lambda t: [(t(3, 4),), (t(0),)],
    "_native_batch_norm_legit.no_stats": lambda t: [(t(4, 3, 5), t(3), t(3), True, 0.1, 1e-5)],
    "any.dims": lambda t: [(t(3, 4, 2), [0, -1]), (t(3, 4), [])],
    "avg_pool1d.default": lambda t: [(t(2, 3, 9), [3], [2], [1], True, False)],
    "adaptive_avg_pool1d.default": lambda t: [(t(2, 3, 9), [4])],
    "upsample_nearest2d.vec": lambda t: [(t(2, 3, 4, 5), [7, 9], None)],
    "upsample_bilinear2d.vec": lambda t: [(t(2, 3, 4, 5), None, False, [2.0, 1.5])],
}.items():
    source = "any" if name.startswith("any") else "nn.functional.gelu"
    _derive(name, source, attrgetter(name)(aten), _listed(arguments))
for name, number in {
    "sym_size.int": lambda x: aten.sym_size.int(x, 1),
    "sym_stride.int": lambda x: aten.sym_stride.int(x, 0),
    "sym_numel.default": aten.sym_numel.default,
    "sym_storage_offset.default": lambda x: aten.sym_storage_offset.default(x[1:]),
    "sym_is_contiguous.default": lambda x: 2 if aten.sym_is_contiguous.default(x) else 3,
}.items():
    _derive(name, "abs", lambda x, number=number: x * number(x), _listed(lambda t: [(t(3, 4),)]))


# ---- Extreme values ----


def _extremes(count, dtype, _):
    if dtype.is_floating_point:
        row = torch.tensor(EXTREMES).to(dtype)
    else:
        row = torch.tensor([-(1 << 40), -7, -1, 1, 2, 5, 70]).to(dtype)
    return [
        SampleInput(row)
        if count == 1
        else SampleInput(*map(torch.clone, torch.meshgrid(row, row, indexing="ij")))
    ]


# A cast of NaN to an integer is undefined, and the others need more arguments or are aliases.
WITHOUT_EXTREMES = ("byte", "char", "short", "int", "long", "fill", "nn.", "special.", "__")
for info in op_db:
    name, count = info.full_name, 2 if isinstance(info, BinaryUfuncInfo) else 1
    pointwise = isinstance(info, UnaryUfuncInfo | BinaryUfuncInfo) and not info.variant_test_name
    if pointwise and name in CASES and not name.startswith(WITHOUT_EXTREMES):
        _derive(f"{name}.extremes", name, samples=partial(_extremes, count))
for mode in ("trunc", "floor"):
    divide = partial(torch.div, rounding_mode=mode)
    _derive(f"div.{mode}.extremes", f"div.{mode}_rounding", divide, partial(_extremes, 2))


def _with_ties(dtype, _):
    rows = [[1, 3, 3, 0], [2, 2, 2, 2], [0.0, -0.0, 0, 0]]
    if dtype.is_floating_point:
        rows += [[1, math.nan, 5, 0], [-math.inf] * 4, [math.inf, 1, -math.inf, math.inf]]
    return [SampleInput(torch.tensor(rows).to(dtype), dim) for dim in (0, -1)]


for name in ("sort", "argmax", "argmin", "amax", "amin", "sum", "cumsum", "logsumexp", "softmax"):
    _derive(f"{name}.ties", name, samples=_with_ties)
for name in ("max", "min"):
    _derive(f"{name}.ties", f"{name}.reduction_with_dim", samples=_with_ties)


def _without_ties(source, dtype, requires_grad):
    """PyTorch leaves open which of equal elements `topk` gives first."""
    for sample in _own_samples(source, dtype, requires_grad):
        if len(sample.input.detach().unique()) < (count := sample.input.numel()):
            distinct = torch.randperm(count).view(sample.input.shape).to(dtype)
            sample.input = distinct.requires_grad_(requires_grad)
        yield sample


def _stable_if_tied(source, dtype, requires_grad):
    """The same holds for a sort that is not asked to be stable."""
    for sample in _own_samples(source, dtype, requires_grad):
        if len(sample.input.detach().unique()) < sample.input.numel():
            sample.kwargs |= dict(
                zip(("dim", "descending"), sample.args, strict=False), stable=True
            )
            sample.args = ()
        yield sample


for name in ("sort", "argsort"):
    _derive(name, name, samples=partial(_stable_if_tied, CASES[name]))
_derive("msort", "msort", lambda x: x.sort(dim=0, stable=True).values)
_derive("topk", "topk", samples=partial(_without_ties, CASES["topk"]))


# ---- Uses that models make ----


def _assigned(x, mask, values):
    x = x.clone()
    x[mask] = values
    return x


MASK = torch.tensor([[True, False, True], [False, False, True]])
_derive("index.mask", "abs", lambda x, mask: x[:, mask], _listed(lambda t: [(t(4, 2, 3, 5), MASK)]))
_derive(
    "index_put.mask",
    "abs",
    _assigned,
    _listed(lambda t: [(t(2, 3, 4), MASK, t(())), (t(2, 3, 4), MASK, t(4))]),
)
_derive(
    "as_strided.computed",
    "abs",
    lambda x, *rest: (x * 2).as_strided(*rest),
    _listed(
        lambda t: [
            (t(4, 6), (3, 2), (5, 2), 3),
            (t(4, 6).detach().T, (2, 2), (1, 7)),
            (t(4, 6), (0, 2), (1, 1)),
        ]
    ),
)
_derive(
    "pad.cropping",
    "nn.functional.pad.reflect",
    samples=_listed(
        lambda t: [
            (t(2, 3, 5, 6), (3, -4, -1, 2), mode) for mode in ("reflect", "replicate", "constant")
        ]
    ),
)
_derive(
    "log2.whole",
    "log2",
    lambda x: torch.floor(x.log2()),
    lambda dtype, _: [SampleInput((2.0 ** torch.arange(31)).to(dtype))],
)
_derive(
    "exp2.whole",
    "exp2",
    lambda x: x.exp2().long(),
    lambda dtype, _: [SampleInput(torch.arange(15).to(dtype))],
)
_derive(
    "interpolate.scaled",
    "nn.functional.interpolate.bilinear",
    lambda x, scale, mode: functional.interpolate(x, scale_factor=scale, mode=mode),
    _listed(
        lambda t: [
            (t(2, 3, 5, 7), 2, "nearest"),
            (t(2, 3, 5, 7), 2, "bilinear"),
            (t(2, 3, 5, 7), 1.5, "bicubic"),
        ]
    ),
)


def _lstm(x, state, *weights):
    with torch.no_grad():
        return torch.lstm(x, (state, state * 2), weights, True, 1, 0.0, False, True, False)


_derive(
    "lstm.inference",
    "nn.functional.gelu",
    _lstm,
    _listed(
        lambda t: [
            (
                t(5, 3, 4),
                t(2, 3, 6),
                *(t(*shape, low=-0.5, high=0.5) for shape in [(24, 4), (24, 6), (24,), (24,)] * 2),
            )
        ]
    ),
)
