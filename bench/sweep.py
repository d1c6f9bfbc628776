"""The sweep suite: matrix products and convolutions of odd shapes, made from a seed."""

import math
from functools import partial
from random import Random

from bench.arrays import Array, Arrays
from bench.case import Case, Input, Sizes
from bench.convolution import Geometry
from bench.drawn import log_uniform

CASES_OF_A_KIND = 2
FLOPS = (2e5, 2e9)
MOST_ELEMENTS = 8e6

# The ranges of m, k and n.
PRODUCTS = {
    "plain": ((17, 1500), (17, 1500), (17, 1500)),
    "small": ((3, 100), (3, 100), (3, 100)),
    "one row": ((1, 1), (100, 4000), (100, 8000)),
    "few rows": ((2, 12), (100, 4000), (100, 4000)),
    "one column": ((100, 8000), (30, 4000), (1, 1)),
    "few columns": ((300, 30000), (10, 1000), (2, 15)),
    "shallow": ((100, 3000), (2, 15), (100, 3000)),
    "deep": ((3, 60), (3000, 60000), (3, 60)),
    "batched": ((5, 300), (5, 300), (5, 300)),
    "broadcast": ((5, 300), (17, 1000), (17, 1000)),
}
# The number of spatial axes.
CONVOLUTIONS = {
    "1-D": 1,
    "2-D": 2,
    "3-D": 3,
    "pointwise": 2,
    "stem": 2,
    "strided": 2,
    "dilated": 2,
    "grouped": 2,
    "depthwise 1-D": 1,
    "depthwise": 2,
    "transposed 1-D": 1,
    "transposed": 2,
}
LENGTHS = {1: (50, 16000), 2: (7, 160), 3: (5, 40)}
KERNELS = {1: (2, 3, 4, 5, 7, 9, 15), 2: (2, 3, 3, 3, 3, 5, 7), 3: (1, 2, 3, 3, 3)}


def product(flips: tuple[bool, bool], xp: Arrays, _: Sizes, a: Array, b: Array) -> Array:
    return xp.product(a, b, *flips)


def convolution(geometry: Geometry, xp: Arrays, _: Sizes, *operands: Array) -> Array:
    x, weights, bias = operands
    return xp.convolve(x, weights, bias, geometry)


def _flops(count: float, _: Sizes) -> float:
    return count


def _joined(numbers: tuple[int, ...]) -> str:
    return "x".join(map(str, numbers))


def _draw_product(kind: str, constant: bool, random: Random) -> tuple[Case, float]:
    """The case, and the number of elements in its result."""
    m, k, n = (log_uniform(random, *bounds) for bounds in PRODUCTS[kind])
    batch = log_uniform(random, 2, 200) if kind in ("batched", "broadcast") else 1
    flips = random.random() < 0.25, random.random() < 0.4
    constant = constant and kind != "batched"
    a = ("batch " if batch > 1 else "") + ("k m" if flips[0] else "m k")
    b = ("batch " if kind == "batched" else "") + ("n k" if flips[1] else "k n")
    if constant:
        a, b = (axes.replace("k", str(k)).replace("n", str(n)) for axes in (a, b))
    operands = "A" + "'" * flips[0] + ("W" if constant else "B") + "'" * flips[1]
    case = Case(
        f"matmul {kind} {operands} n{n}",
        partial(product, flips),
        [Input("a", a), Input("b", b, "weights", constant)],
        dict(batch=batch, m=m, k=k, n=n),
        flops=partial(_flops, 2 * batch * m * k * n),
    )
    return case, batch * m * n


def _draw_geometry(kind: str, groups: int, random: Random) -> Geometry:
    rank, transposed = CONVOLUTIONS[kind], "transposed" in kind
    kernel = (1 if kind == "pointwise" else random.choice(KERNELS[rank]),) * rank
    if kind != "pointwise" and random.random() < 0.25:
        kernel = tuple(random.choice((1, *KERNELS[rank])) for _ in range(rank))
    always_strided = transposed or kind == "strided"
    stride = random.choice((2, 2, 3) if always_strided else (1, 1, 1, 2))
    dilation = random.choice((2, 3, 4) if kind == "dilated" else (1, 1, 2) if rank == 1 else (1,))
    pads = tuple((k - 1) * dilation // 2 for k in kernel) if random.random() < 0.75 else (0,) * rank
    return Geometry(kernel, (stride,) * rank, (dilation,) * rank, pads, groups, transposed)


def _draw_convolution(kind: str, constant: bool, random: Random) -> tuple[Case, float]:
    """The case, and the number of elements in its result."""
    groups, inner, outer = 1, log_uniform(random, 5, 500), log_uniform(random, 5, 500)
    if kind == "stem":
        inner, outer = random.randint(1, 4), log_uniform(random, 8, 128)
    elif kind == "grouped":
        groups, inner, outer = (log_uniform(random, 2, 40) for _ in range(3))
    elif "depthwise" in kind:
        groups, inner, outer = log_uniform(random, 12, 1000), 1, random.choice((1, 1, 1, 2))
    geometry = _draw_geometry(kind, groups, random)
    bounds = LENGTHS[CONVOLUTIONS[kind]]
    lengths = tuple(max(span, log_uniform(random, *bounds)) for span in geometry.spans())
    batch, results = random.choice((1, 1, 1, 2, 3, 7)), geometry.output_lengths(lengths)
    channels = (groups * inner, outer) if geometry.transposed else (groups * outer, inner)
    weights = (*channels, *geometry.kernel)
    spatial = dict(zip(("depth", "height", "width")[-len(lengths) :], lengths, strict=True))
    positions = batch * math.prod(lengths if geometry.transposed else results)
    case = Case(
        f"conv {kind} {'W' if constant else 'B'}{_joined(weights)} s{geometry.strides[0]}"
        f" d{geometry.dilations[0]} p{max(geometry.pads)}",
        partial(convolution, geometry),
        [
            Input("x", f"batch {groups * inner} {' '.join(spatial)}"),
            Input("weights", " ".join(map(str, weights)), "weights", constant),
            Input("bias", str(groups * outer), constant=constant),
        ],
        dict(batch=batch, **spatial),
        flops=partial(_flops, 2 * positions * math.prod(weights)),
    )
    return case, batch * groups * outer * math.prod(results)


def _draw(kind: str, constant: bool, random: Random) -> Case:
    """Draws until the case is neither trivial nor slow to time."""
    draw = _draw_product if kind in PRODUCTS else _draw_convolution
    while True:
        case, result_size = draw(kind, constant, random)
        sizes = [result_size, *(math.prod(spec.shape(case.sizes)) for spec in case.inputs)]
        assert case.flops
        if FLOPS[0] <= case.flops(case.sizes) <= FLOPS[1] and max(sizes) <= MOST_ELEMENTS:
            return case


def draw_cases(seed: int) -> list[Case]:
    """In names, W is a constant, B is an input and ' marks a transposed operand."""
    random = Random(seed)
    # The share of cases whose weights are an input: rare for convolutions, common for products.
    shares = dict.fromkeys(PRODUCTS, 0.7) | dict.fromkeys(CONVOLUTIONS, 0.25)
    return [
        _draw(kind, number == 0 or random.random() >= share, random)
        for kind, share in shares.items()
        for number in range(CASES_OF_A_KIND)
    ]
