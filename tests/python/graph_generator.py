"""Draws a random graph from a seed, and computes the bounds of all its values as it goes."""

import math
import random
from dataclasses import dataclass, field

import numpy as np
from onnx import helper

import bounded
from bounded import FLOATS, Bounded, elementwise, exactly, moved

BOOL, I32, I64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
SIGNED = [np.dtype(f"i{size}") for size in (1, 2, 4, 8)]
INTEGERS = SIGNED + [np.dtype(f"u{size}") for size in (1, 2, 4, 8)]
NUMBERS = FLOATS + INTEGERS
WIDE_NUMBERS = FLOATS + [dtype for dtype in INTEGERS if dtype.itemsize >= 4]
ALL = [*NUMBERS, BOOL]
ORDERED = [dtype for dtype in ALL if dtype not in (np.int16, np.uint16)]  # by ReduceMax
# The commoner a dtype is in models, the more often it is drawn.
DRAWN = [FLOATS[0]] * 14 + FLOATS[1:3] * 2 + [I32, I64] + ALL

SMALL_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6]
VECTOR_SIZES = [7, 8, 9, 12, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 96, 127, 128, 129, 197]
LONG_SIZES = [255, 256, 257, 384, 1000, 1024, 1025, 4099, 20000, 70001]
MAX_ELEMENTS = 300_000


@dataclass(eq=False)
class Value:
    """An input if it has `declared` sizes, a node's result if it has an `op`, else a constant."""

    name: str
    truth: Bounded
    declared: list | None = None
    op: str | None = None
    inputs: list = field(default_factory=list)
    attributes: dict = field(default_factory=dict)
    siblings: tuple = ()  # the names of all the node's results, if it has several

    @property
    def dtype(self):
        return self.truth.dtype

    @property
    def shape(self):
        return self.truth.value.shape

    @property
    def rank(self):
        return len(self.shape)


class DoesNotApply(Exception):
    """A move cannot be made on the value that was drawn for it."""


def need(condition):
    if not condition:
        raise DoesNotApply


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.data = np.random.default_rng(seed)
        self.count = 0
        self.pool = []  # the values that moves may start from
        self.symbolic = self.random.choice([0, 0, 0.5, 1])
        self.on_grid, self.has_specials = self.chance(0.5), self.chance(0.25)

    def chance(self, probability):
        return self.random.random() < probability

    def size(self):
        if self.chance(0.015):
            return 0
        return self.random.choice(SMALL_SIZES if self.chance(0.5) else VECTOR_SIZES)

    def first_shape(self):
        large = self.chance(0.15)
        while True:
            shape = [self.size() for _ in range(self.random.choice([1, 2, 2, 2, 3, 3, 4]))]
            if large:
                shape[self.random.randrange(len(shape))] = self.random.choice(LONG_SIZES)
            if (60_000 if large else 0) <= math.prod(shape) <= (200_000 if large else 10_000):
                return shape

    def contents(self, dtype, shape):
        if dtype == BOOL:
            return self.data.random(shape) < 0.6
        if dtype not in FLOATS:
            low, high = bounded.limits_of(dtype)
            if not self.has_specials:
                low, high = max(low, -9), 9
            return self.data.integers(low, high, shape, dtype, endpoint=True)
        values = self.data.normal(size=shape) * 2
        if self.on_grid:
            values = np.rint(values * 4) / 4
        if self.has_specials:
            specials = self.data.choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 90, -110], shape)
            rate = min(0.1, 4 / max(1, math.prod(shape)))
            values = np.where(self.data.random(shape) < rate, specials, values)
        return np.asarray(values).astype(dtype)

    def new(self, truth, **fields):
        need(truth.value.size <= MAX_ELEMENTS and truth.value.ndim <= 6)
        self.count += 1
        return Value(f"v{self.count}", truth, **fields)

    def constant(self, array, dtype=I64):
        return self.new(exactly(np.asarray(array).astype(dtype)))

    def given(self, array, fixed=False):
        """An input, or sometimes a constant. Sizes may share a name, or each have their own."""
        value = self.new(exactly(array))
        if self.pool and self.chance(0.25):
            return value
        value.declared = list(value.shape)
        for axis, size in enumerate(value.shape):
            if not fixed and self.chance(self.symbolic):
                value.declared[axis] = f"n{size}" if self.chance(0.8) else f"{value.name}_{axis}"
        return value

    def source(self, dtype, shape):
        need(math.prod(shape) <= MAX_ELEMENTS)
        return self.given(self.contents(dtype, shape))

    def node(self, op, inputs, truth, **attributes):
        return self.new(truth, op=op, inputs=inputs, attributes=attributes)

    def pick(self, dtypes=ALL, rank=0):
        fitting = [x for x in self.pool if x.dtype in dtypes and x.rank >= rank]
        need(fitting)
        return fitting[-1] if self.chance(0.65) else self.random.choice(fitting)

    def axis(self, x):
        return self.random.randrange(x.rank)

    def partner(self, x, dtype=None):
        """A value that broadcasts with x: an earlier one, or a new one."""
        dtype = x.dtype if dtype is None else dtype
        earlier = [y for y in self.pool if y.dtype == dtype and broadcasts(x.shape, y.shape)]
        if earlier and self.chance(0.55):
            return self.random.choice(earlier)
        shape = [self.size() if size == 1 and self.chance(0.3) else size for size in x.shape]
        if self.chance(0.6):
            shape = [1 if self.chance(0.4) else size for size in shape]
            shape = shape[self.random.randint(0, len(shape)) :]
        need(broadcasts(x.shape, shape))
        return self.source(dtype, shape)

    def apply(self, op, *inputs):
        return self.node(op, list(inputs), POINTWISE[op][2](*(x.truth for x in inputs)))

    def cast(self, x, dtype):
        code = helper.np_dtype_to_tensor_dtype(dtype)
        return self.node("Cast", [x], bounded.cast(x.truth, dtype), to=code)

    def reduce(self, op, x, axes, keep=True):
        truth = REDUCTIONS[op][1](x.truth, {"axis": tuple(axes), "keepdims": keep})
        return self.node(op, [x, self.constant(axes)], truth, keepdims=int(keep))

    def reshape(self, x, target):
        shape = [x.shape[axis] if size == 0 else size for axis, size in enumerate(target)]
        need(-1 not in shape or 0 not in shape)
        truth = moved(lambda a: a.reshape(shape), x.truth)
        return self.node("Reshape", [x, self.constant(target)], truth)

    def transpose(self, x, order):
        return self.node("Transpose", [x], moved(lambda a: a.transpose(order), x.truth), perm=order)

    def slice(self, x, axis, start, end, step=1):
        index = (slice(None),) * axis + (slice(start, end, step),)
        limits = [self.constant([number]) for number in (start, end, axis, step)]
        return self.node("Slice", [x, *limits], moved(lambda a: a[index], x.truth))

    def concat(self, parts, axis):
        truth = moved(lambda *a: np.concatenate(a, axis), *(x.truth for x in parts))
        return self.node("Concat", parts, truth, axis=axis)

    def matmul(self, a, b):
        need(a.truth.value.size * b.shape[-1] <= 20_000_000)
        return self.node("MatMul", [a, b], bounded.matmul(a.truth, b.truth))

    def indices(self, size, shape, fixed=False):
        need(size > 0 and math.prod(shape) <= MAX_ELEMENTS)
        array = self.data.integers(-size, size, shape).astype(self.random.choice([I32, I64]))
        return self.given(array, fixed)


def broadcasts(a, b):
    try:
        return math.prod(np.broadcast_shapes(a, b)) <= MAX_ELEMENTS
    except ValueError:
        return False


def with_size(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


# ---- Element by element ----


def function_of(function, ulps=0.0):
    return lambda *operands: elementwise(function, *operands, ulps=ulps)


erf = np.vectorize(math.erf, otypes=[np.float64])

# The number of operands, their dtypes, and the result.
POINTWISE = {
    "Add": (2, NUMBERS, function_of(np.add, 0.5)),
    "Sub": (2, NUMBERS, function_of(np.subtract, 0.5)),
    "Mul": (2, NUMBERS, function_of(np.multiply, 0.5)),
    "Div": (2, FLOATS, bounded.quotient),
    "Max": (2, NUMBERS, function_of(np.maximum)),
    "Min": (2, NUMBERS, function_of(np.minimum)),
    "Neg": (1, FLOATS + SIGNED, function_of(np.negative)),
    "Abs": (1, NUMBERS, function_of(np.abs)),
    "Relu": (1, FLOATS + SIGNED, function_of(lambda x: np.maximum(x, 0))),
    "Sign": (1, NUMBERS, function_of(np.sign)),
    "Floor": (1, FLOATS, function_of(np.floor, 0.5)),
    "Ceil": (1, FLOATS, function_of(np.ceil, 0.5)),
    "Round": (1, FLOATS, function_of(np.rint, 0.5)),
    "Sqrt": (1, FLOATS, function_of(np.sqrt, 0.5)),
    "Exp": (1, FLOATS, function_of(np.exp, 4)),
    "Log": (1, FLOATS, function_of(np.log, 4)),
    "Tanh": (1, FLOATS, function_of(np.tanh, 4)),
    "Sigmoid": (1, FLOATS, function_of(lambda x: 1 / (1 + np.exp(-x)), 4)),
    "Erf": (1, FLOATS, function_of(erf, 4)),
    "Atan": (1, FLOATS, function_of(np.arctan, 4)),
    "Sin": (1, FLOATS, lambda x: bounded.wave(np.sin, x)),
    "Cos": (1, FLOATS, lambda x: bounded.wave(np.cos, x)),
    "IsNaN": (1, FLOATS, function_of(np.isnan)),
    "Equal": (2, ALL, bounded.equal),
    "Less": (2, NUMBERS, function_of(np.less)),
    "GreaterOrEqual": (2, NUMBERS, function_of(np.greater_equal)),
    "And": (2, [BOOL], function_of(np.logical_and)),
    "Xor": (2, [BOOL], function_of(np.logical_xor)),
    "Not": (1, [BOOL], function_of(np.logical_not)),
    "BitwiseOr": (2, INTEGERS, function_of(np.bitwise_or)),
    "BitwiseNot": (1, INTEGERS, function_of(np.invert)),
}


def pointwise(g, ops=tuple(POINTWISE)):
    op = g.random.choice(ops)
    count, dtypes, _ = POINTWISE[op]
    x = g.pick(dtypes)
    if op in ("Sqrt", "Log") and g.chance(0.8):
        x = g.apply("Abs", x)
    return g.apply(op, *g.random.sample([x, g.partner(x)], 2)) if count == 2 else g.apply(op, x)


def arithmetic(g):
    return pointwise(g, ["Add", "Sub", "Mul"])


def integer_division(g):
    x = g.pick(INTEGERS)
    divisors = g.contents(x.dtype, x.shape[g.random.randint(0, x.rank) :])
    y = g.given(np.where((divisors == 0) | (divisors == -1), 7, divisors).astype(x.dtype))
    if g.chance(0.5):
        return g.node("Mod", [x, y], elementwise(np.mod, x.truth, y.truth))
    truth = elementwise(lambda a, b: (a - np.fmod(a, b)) // b, x.truth, y.truth)
    return g.node("Div", [x, y], truth)


def where(g):
    x = g.pick(NUMBERS)
    condition = g.partner(x, BOOL) if g.chance(0.5) else g.apply("Less", x, g.partner(x))
    other = g.partner(x)
    need(broadcasts(np.broadcast_shapes(condition.shape, x.shape), other.shape))
    inputs = [condition, *g.random.sample([x, other], 2)]
    return g.node("Where", inputs, bounded.where(*(y.truth for y in inputs)))


def cast(g):
    return g.cast(g.pick(), g.random.choice(DRAWN))


# ---- Reductions ----


def sum_of(x, over):
    return bounded.summed(lambda a: a.sum(**over), x)


def mean_of(x, over):
    count = math.prod(x.value.shape[axis] for axis in over["axis"])
    need(count)
    return elementwise(lambda total: total / count, sum_of(x, over), ulps=2)


def product_of(x, over):
    return bounded.discrete(x.value.prod(**over).astype(x.dtype), x.unknown.any(**over))


def extreme_of(function, end):
    return lambda x, over: bounded.extreme(
        lambda a: function(a, **over, initial=bounded.limits_of(x.dtype)[end]), x
    )


REDUCTIONS = {
    "ReduceSum": (WIDE_NUMBERS, sum_of),
    "ReduceMean": (FLOATS, mean_of),
    "ReduceProd": (WIDE_NUMBERS[len(FLOATS) :], product_of),
    "ReduceMax": (ORDERED, extreme_of(np.max, 0)),
    "ReduceMin": (ORDERED, extreme_of(np.min, 1)),
}


def reduction(g):
    op = g.random.choice([*REDUCTIONS, "ReduceSum"])
    x = g.pick(REDUCTIONS[op][0], rank=1)
    count = 1 if g.chance(0.6) else g.random.randint(1, x.rank)
    return g.reduce(op, x, g.random.sample(range(x.rank), count), keep=g.chance(0.6))


def position_of_extreme(g):
    x = g.pick(NUMBERS, rank=1)
    axis, largest, last = g.axis(x), g.chance(0.5), g.chance(0.3)
    need(x.shape[axis])
    truth = bounded.position_of_extreme(x.truth, axis, largest, last)
    op = "ArgMax" if largest else "ArgMin"
    found = g.node(op, [x], truth, axis=axis, select_last_index=int(last))
    return gather_along(g, x, found, axis) if g.chance(0.3) else found


def running_sum(g):
    x = g.pick(WIDE_NUMBERS, rank=1)
    axis, reverse = g.axis(x), g.chance(0.3)
    flipped = (axis,) if reverse else ()
    truth = bounded.summed(lambda a: np.flip(np.flip(a, flipped).cumsum(axis), flipped), x.truth)
    return g.node("CumSum", [x, g.constant(axis)], truth, reverse=int(reverse))


def softmax(g, x=None):
    x = x or g.pick(FLOATS, rank=1)
    axis = x.rank - 1 if g.chance(0.7) else g.axis(x)
    shifted = g.apply("Sub", x, g.reduce("ReduceMax", x, [axis]))
    powers = g.apply("Exp", shifted)
    total = g.reduce("ReduceSum", powers, [axis])
    if g.chance(0.75):
        op, spelled = "Softmax", g.apply("Div", powers, total)
    else:
        op, spelled = "LogSoftmax", g.apply("Sub", shifted, g.apply("Log", total))
    return spelled if g.chance(0.6) else g.node(op, [x], spelled.truth, axis=axis)


def norm(g):
    x = g.pick(FLOATS, rank=1)
    first, trailing, centres = g.axis(x), g.chance(0.7), g.chance(0.6)
    axes = list(range(first, x.rank)) if trailing else [first]
    centred = g.apply("Sub", x, g.reduce("ReduceMean", x, axes)) if centres else x
    variance = g.reduce("ReduceMean", g.apply("Mul", centred, centred), axes)
    deviation = g.apply("Sqrt", g.apply("Add", variance, g.constant(0.125, x.dtype)))
    scale = g.source(x.dtype, x.shape[first:])
    spelled = g.apply("Mul", g.apply("Div", centred, deviation), scale)
    if not trailing or x.dtype == np.float64 or g.chance(0.6):
        return spelled
    op = "LayerNormalization" if centres else "RMSNormalization"
    return g.node(op, [x, scale], spelled.truth, axis=first, epsilon=0.125)


def matmul(g):
    x = g.pick(WIDE_NUMBERS, rank=1)
    batch = [1 if g.chance(0.3) else size for size in x.shape[:-2]] if g.chance(0.4) else []
    if x.rank > 1 and g.chance(0.25):
        return g.matmul(g.source(x.dtype, [*batch, g.size(), x.shape[-2]]), x)
    if g.chance(0.1):
        return g.matmul(x, g.source(x.dtype, [x.shape[-1]]))
    if g.chance(0.3):
        return g.matmul(x, swap_last_axes(g, g.source(x.dtype, [*batch, g.size(), x.shape[-1]])))
    return g.matmul(x, g.source(x.dtype, [*batch, x.shape[-1], g.size()]))


def swap_last_axes(g, x):
    return g.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def attention(g):
    x = g.pick(FLOATS, rank=2)
    keys = x if g.chance(0.3) else g.source(x.dtype, with_size(x.shape, x.rank - 2, g.size()))
    scores = g.apply("Mul", g.matmul(x, swap_last_axes(g, keys)), g.constant(1 / 16, x.dtype))
    return g.matmul(softmax(g, scores), g.source(x.dtype, [*keys.shape[:-1], g.size()]))


# ---- Views ----


def reshape(g):
    """Keeps some leading axes, and merges or regroups the rest."""
    x = g.pick(rank=1)
    kept = g.axis(x)
    rest, sizes = math.prod(x.shape[kept:]), []
    need(rest)
    for _ in range(g.random.randint(0, 2)):
        sizes.append(g.random.choice([d for d in range(1, 130) if rest % d == 0]))
        rest //= sizes[-1]
    sizes.insert(g.random.randint(0, len(sizes)), -1 if g.chance(0.7) else rest)
    return g.reshape(x, [0] * kept + sizes)


def reshape_like(g):
    x = g.pick()
    like = g.random.choice([y for y in g.pool if y.truth.value.size == x.truth.value.size])
    shape = g.node("Shape", [like], exactly(np.array(like.shape, I64)))
    truth = moved(lambda a: a.reshape(like.shape), x.truth)
    return g.node("Reshape", [x, shape], truth, allowzero=1)


def transpose(g):
    x = g.pick(rank=2)
    return g.transpose(x, g.random.sample(range(x.rank), x.rank))


def slice_axis(g):
    x = g.pick(rank=1)
    axis = g.axis(x)
    size = x.shape[axis]
    start, step = g.random.randint(0, size // 2), g.random.choice([1, 1, 1, 2, 3, -1, -2])
    if step < 0:
        need(size > start)
        return g.slice(x, axis, -1 - start, -(2**62), step)
    end = g.random.choice([2**62, -1, g.random.randint(start, size)])
    return g.slice(x, axis, start, end, step)


def rotate_halves(g):
    x = g.pick(FLOATS + SIGNED, rank=1)
    axis = g.axis(x)
    half = x.shape[axis] // 2
    upper = g.apply("Neg", g.slice(x, axis, half, 2**62))
    return g.concat([upper, g.slice(x, axis, 0, half)], axis)


def split(g):
    x = g.pick(rank=1)
    axis = g.axis(x)
    size = x.shape[axis]
    cut = size // 2 if g.chance(0.6) else g.random.randint(0, size)
    inputs = [x, g.constant([cut, size - cut])]
    parts = [moved(lambda a, i=i: np.split(a, [cut], axis)[i], x.truth) for i in range(2)]
    first, second = (g.node("Split", inputs, part, axis=axis) for part in parts)
    first.siblings = second.siblings = (first.name, second.name)
    g.pool.append(first)
    return second


def concat(g):
    x = g.pick(rank=1)
    axis = g.axis(x)
    others = with_size(x.shape, axis, None)
    fitting = [y for y in g.pool if y.dtype == x.dtype and y.rank == x.rank]
    fitting = [y for y in fitting if with_size(y.shape, axis, None) == others]
    fitting.append(g.source(x.dtype, with_size(x.shape, axis, g.size())))
    parts = [x, *g.random.choices(fitting, k=g.random.randint(1, 3))]
    return g.concat(g.random.sample(parts, len(parts)), axis)


def pad(g):
    x = g.pick(rank=1)
    mode = g.random.choice(["constant", "constant", "edge", "reflect", "wrap"])
    widths = [[g.random.choice([0, 0, 0, 1, 2, 9]) for _ in range(2)] for _ in x.shape]
    if mode != "constant":
        need(all(x.shape))
        widths = np.minimum(widths, np.array(x.shape)[:, None] - 1)
    truth = moved(lambda a: np.pad(a, widths, mode), x.truth)
    return g.node("Pad", [x, g.constant(np.transpose(widths).ravel())], truth, mode=mode)


def expand(g):
    x = g.pick()
    axis = g.random.randint(0, x.rank)
    truth = moved(lambda a: np.expand_dims(a, axis), x.truth)
    x = g.node("Unsqueeze", [x, g.constant([axis])], truth)
    target = with_size([1] * x.rank, axis, g.size())
    need(broadcasts(x.shape, target))
    truth = moved(lambda a: np.broadcast_to(a, np.broadcast_shapes(x.shape, target)), x.truth)
    return g.node("Expand", [x, g.constant(target)], truth)


# ---- Indices that are data ----


def gather(g):
    x = g.pick(rank=1)
    axis = g.axis(x)
    at = g.indices(x.shape[axis], [g.size() for _ in range(g.random.choice([0, 1, 1, 2]))])
    need(math.prod(with_size(x.shape, axis, at.truth.value.size)) <= MAX_ELEMENTS)
    truth = moved(lambda a: np.take(a, at.truth.value, axis), x.truth)
    return g.node("Gather", [x, at], truth, axis=axis)


def gather_along(g, x, at, axis):
    truth = moved(lambda a: np.take_along_axis(a, at.truth.value, axis), x.truth)
    truth = bounded.unknown_where(truth, at.truth.unknown)
    return g.node("GatherElements", [x, at], truth, axis=axis)


def gather_elements(g):
    x = g.pick(rank=1)
    axis = g.axis(x)
    return gather_along(g, x, g.indices(x.shape[axis], with_size(x.shape, axis, g.size())), axis)


def scattered(mode, base, index, updates):
    """Of several plain updates to one element, the last stays."""

    def scatter(target, source):
        target = target.copy()
        if mode == "none":
            winners = np.full(target.shape, -1)
            np.maximum.at(winners, index, np.arange(source.size).reshape(source.shape))
            target[winners >= 0] = source.ravel()[winners[winners >= 0]]
        else:
            {"add": np.add, "max": np.maximum}[mode].at(target, index, source)
        return target

    if mode == "add":
        return bounded.summed(scatter, base, updates, kept_in=base.dtype)
    return (moved if mode == "none" else bounded.extreme)(scatter, base, updates)


def scatter(g):
    """The drawn value is the base or the updates."""
    x = g.pick(NUMBERS, rank=1)
    by_rows, mode = g.chance(0.5), g.random.choice(["none", "add", "max"])
    axis = 0 if by_rows else g.axis(x)
    base, updates = g.random.sample([x, g.source(x.dtype, with_size(x.shape, axis, g.size()))], 2)
    if by_rows:
        need(base.shape[0])
        rows = g.data.integers(0, base.shape[0], (updates.shape[0], 1))
        truth = scattered(mode, base.truth, rows[:, 0], updates.truth)
        return g.node("ScatterND", [base, g.given(rows, True), updates], truth, reduction=mode)
    at = g.indices(base.shape[axis], updates.shape)
    index = with_size(tuple(np.indices(at.shape, sparse=True)), axis, at.truth.value)
    truth = scattered(mode, base.truth, index, updates.truth)
    return g.node("ScatterElements", [base, at, updates], truth, axis=axis, reduction=mode)


MOVES = {
    pointwise: 22,
    arithmetic: 16,
    integer_division: 2,
    where: 3,
    cast: 4,
    reduction: 14,
    position_of_extreme: 2,
    running_sum: 2,
    softmax: 3,
    norm: 3,
    matmul: 6,
    attention: 1,
    reshape: 5,
    reshape_like: 2,
    transpose: 6,
    slice_axis: 4,
    rotate_halves: 1,
    split: 2,
    concat: 3,
    pad: 2,
    expand: 2,
    gather: 2,
    gather_elements: 1,
    scatter: 3,
}


def needed_for(outputs, cut=()):
    """The values that the outputs depend on, as far back as `cut`, each after its inputs."""
    found, waiting = set(), list(outputs)
    while waiting:
        value = waiting.pop()
        if value not in found:
            found.add(value)
            waiting += [] if value in cut else value.inputs
    return sorted(found, key=lambda value: int(value.name[1:]))


def generate(seed):
    """The outputs of a graph: every value that nothing uses, and perhaps some that are used."""
    g = Generator(seed)
    g.pool.append(g.source(g.random.choice(DRAWN), g.first_shape()))
    length = g.random.randint(2, 12)
    while len(g.pool) <= length:
        move = g.random.choices(list(MOVES), list(MOVES.values()))[0]
        try:
            with np.errstate(all="ignore"):
                g.pool.append(move(g))
        except DoesNotApply:
            continue
    values = needed_for(g.pool)
    used = {x for value in values for x in value.inputs}
    exported = g.random.choice([0, 0, 0.2, 0.7])
    return [x for x in values if x.op and (x not in used or g.chance(exported))]
