"""NumPy values with a bound, for each element, on how far a correct implementation may stray.

An implementation may compute f16, bf16 and f32 in f32 or in anything wider, may or may not round an
intermediate to its dtype, may fuse a multiplication with an addition and may sum in any order.
"""

import itertools
from dataclasses import dataclass

import ml_dtypes
import numpy as np

FLOATS = [np.dtype(t) for t in (np.float32, np.float16, ml_dtypes.bfloat16, np.float64)]


@dataclass(frozen=True)
class Bounded:
    """Floats are held as float64. An infinite error allows anything, NaN included."""

    dtype: np.dtype
    value: np.ndarray
    error: np.ndarray

    @property
    def is_float(self):
        return self.dtype in FLOATS

    @property
    def unknown(self):
        return np.isinf(self.error)

    def array(self):
        """One of the results that the bound allows."""
        value = round_to(self.value, self.dtype) if self.is_float else self.value
        return np.array(value, order="C").astype(self.dtype)

    def allows(self, found):
        if not self.is_float:
            return self.unknown | (found == self.value)
        return distance(found.astype(np.float64), self.value) <= self.error


def exactly(array):
    array = np.asarray(array)
    value = array.astype(np.float64) if array.dtype in FLOATS else array
    return Bounded(array.dtype, value, np.zeros(array.shape))


def discrete(value, unknown):
    value = np.asarray(value)
    return Bounded(value.dtype, value, np.where(np.broadcast_to(unknown, value.shape), np.inf, 0))


def distance(a, b):
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    gap = np.abs(a - b)
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def finite_part(array):
    return np.where(np.isfinite(array), np.abs(array), 0)


def round_to(value, dtype):
    """Rounds once, which NumPy's own conversions do not promise."""
    facts = ml_dtypes.finfo(dtype)
    exponent = np.maximum(np.frexp(value)[1] - 1, facts.minexp) - facts.nmant
    rounded = np.ldexp(np.rint(np.ldexp(value, -exponent)), exponent)
    return np.where(np.abs(rounded) > float(facts.max), np.copysign(np.inf, value), rounded)


def computed(dtype):
    return dtype if dtype == np.float64 else np.dtype(np.float32)


def ulp(magnitude, dtype):
    """At least one unit in the last place. In f64 the reference has errors of its own."""
    facts = ml_dtypes.finfo(dtype)
    unit = magnitude * float(facts.eps) + float(facts.smallest_subnormal)
    return 2 * unit if dtype == np.float64 else unit


def rounded(dtype, value, error, ulps, exact=False):
    """Adds `ulps` of arithmetic, and storing. Where `exact`, a value that fits takes no harm."""
    reach = np.abs(value) + error
    added = ulps * ulp(reach, computed(dtype)) + ulp(reach, dtype) / 2
    fits = round_to(value, np.float32 if dtype == np.float64 else dtype) == value
    added = np.where(reach + added <= float(ml_dtypes.finfo(dtype).max), added, np.inf)
    harmless = ~np.isfinite(value) | (exact & fits & (error == 0))
    return Bounded(dtype, np.asarray(value), np.asarray(error + np.where(harmless, 0, added)))


def spread(function, operands):
    """A function's value and error, if it is monotonic in each operand near its value."""
    value = np.asarray(function(*(x.value for x in operands)))
    error = np.zeros(value.shape)
    ends = [
        (x.value - x.error, x.value + x.error) if x.is_float and x.error.any() else (x.value,)
        for x in operands
    ]
    for corner in itertools.product(*ends):
        moved = function(*corner)
        if value.dtype == np.float64:
            error = np.maximum(error, distance(moved, value))
        else:
            error = np.where(moved == value, error, np.inf)
    for x in operands:
        error = np.where(x.unknown, np.inf, error)
    return value, error


def elementwise(function, *operands, ulps=0.0):
    """With `ulps` of 0 the function rounds nothing, and with 0.5 it rounds correctly."""
    value, error = spread(function, operands)
    if value.dtype != np.float64:
        return Bounded(value.dtype, value, error)
    if not ulps:
        return Bounded(operands[0].dtype, value, error)
    return rounded(operands[0].dtype, value, error, ulps, exact=ulps == 0.5)


def unknown_where(x, condition):
    return Bounded(x.dtype, x.value, np.where(condition, np.inf, x.error))


def wave(function, x):
    """sin or cos, whose slope is at most 1."""
    return rounded(x.dtype, function(x.value), x.error, ulps=4)


def quotient(a, b):
    """It may be a product with a reciprocal. The sign of a computed zero is not tracked."""
    return unknown_where(elementwise(np.divide, a, b, ulps=2), np.abs(b.value) <= b.error)


def equal(a, b):
    unsure = a.unknown | b.unknown
    if a.is_float:
        slack = a.error + b.error
        unsure = unsure | ((slack > 0) & (np.abs(a.value - b.value) <= slack))
    return discrete(a.value == b.value, unsure)


def where(condition, yes, no):
    value = np.where(condition.value, yes.value, no.value)
    error = np.where(condition.value, yes.error, no.error)
    return unknown_where(Bounded(yes.dtype, value, error), condition.unknown)


def saturated(value, dtype):
    limits = np.iinfo(dtype)
    low, high = value <= limits.min, value >= limits.max
    inside = np.where(low | high | np.isnan(value), 0, value).astype(dtype)
    return np.where(low, dtype.type(limits.min), np.where(high, dtype.type(limits.max), inside))


def cast(x, dtype):
    if dtype == np.bool_:
        return elementwise(np.logical_not, equal(x, exactly(np.zeros((), x.dtype))))
    if dtype in FLOATS and x.is_float:
        return Bounded(dtype, *spread(lambda value: round_to(value, dtype), [x]))
    if dtype in FLOATS:
        value = x.value.astype(np.float64)
        return rounded(dtype, value, x.error, ulps=0.5, exact=np.abs(value) < 2**53)
    if x.is_float:
        return elementwise(lambda value: saturated(value, dtype), x)
    return discrete(x.value.astype(dtype), x.unknown)


def moved(function, *operands):
    """For a function that only rearranges elements, and perhaps adds zeros."""
    value = np.asarray(function(*(x.value for x in operands)))
    return Bounded(operands[0].dtype, value, np.asarray(function(*(x.error for x in operands))))


def off_grid(x):
    """Multiples of 1/16, and products of two, add up exactly in f32 while they are below 2^16."""
    return ((x.error > 0) | (finite_part(x.value) * 16 % 1 != 0)).astype(np.float64)


def finish_sum(dtype, value, error, magnitude, inexact, terms, kept_in):
    """`error` is that of the terms, `magnitude` their absolute sum, `kept_in` the accumulator."""
    exact = (inexact == 0) & (magnitude < 2.0 ** min(16, ml_dtypes.finfo(kept_in).nmant - 7))
    growth = np.expm1(np.minimum(terms * float(ml_dtypes.finfo(kept_in).eps), 100))
    slack = growth * (magnitude + error) + terms * ulp(0, kept_in)
    error = error + np.where(exact, 0, slack)
    overflows = ~(magnitude + error <= float(ml_dtypes.finfo(kept_in).max))
    error = np.where(overflows, np.inf, np.where(np.isfinite(value), error, 0))
    return rounded(dtype, value, error, ulps=0, exact=True)


def summed(function, *operands, kept_in=None):
    """For a function each of whose results is a sum of elements."""
    dtype = operands[0].dtype

    def total(part):
        return np.asarray(function(*(part(x) for x in operands)))

    value, error = total(lambda x: x.value), total(lambda x: x.error)
    if dtype not in FLOATS:
        return discrete(value.astype(dtype), error > 0)
    magnitude = total(lambda x: finite_part(x.value))
    terms = total(lambda x: np.ones(x.value.shape))
    kept_in = computed(dtype) if kept_in is None else kept_in
    return finish_sum(dtype, value, error, magnitude, total(off_grid), terms, kept_in)


def extreme(function, *operands):
    """For a function each of whose results is the largest, or each the smallest, of elements."""
    value = np.asarray(function(*(x.value for x in operands)))
    dtype = operands[0].dtype
    if dtype not in FLOATS:
        ends = [[np.where(x.unknown, end, x.value) for x in operands] for end in limits_of(dtype)]
        return discrete(value, function(*ends[0]) != function(*ends[1]))
    low = function(*(np.where(x.unknown, np.nan, x.value - x.error) for x in operands))
    high = function(*(np.where(x.unknown, 0, x.value + x.error) for x in operands))
    return Bounded(dtype, value, np.maximum(distance(low, value), distance(high, value)))


def limits_of(dtype):
    if dtype in FLOATS:
        return -np.inf, np.inf
    if dtype == np.bool_:
        return np.False_, np.True_
    return dtype.type(np.iinfo(dtype).min), dtype.type(np.iinfo(dtype).max)


def position_of_extreme(x, axis, largest, last):
    """Known where a row is exact, or has a clear winner. NaN wins."""
    value = np.flip(x.value, axis) if last else x.value
    position = (np.argmax if largest else np.argmin)(value, axis, keepdims=True)
    if last:
        position = x.value.shape[axis] - 1 - position
    best, slack = (np.take_along_axis(part, position, axis) for part in (x.value, x.error))
    slack = slack + x.error
    close = (slack > 0) & (distance(x.value * 1.0, best * 1.0) <= slack)
    np.put_along_axis(close, position, False, axis)
    return discrete(position, (close | x.unknown).any(axis, keepdims=True))


def matmul(a, b):
    def meets(left, right):
        return left.astype(np.float64) @ right.astype(np.float64)

    def involves(left, right):
        return meets(left, np.ones(right.shape)) + meets(np.ones(left.shape), right)

    value, unknown = np.asarray(a.value @ b.value), involves(a.unknown, b.unknown) > 0
    if not a.is_float:
        return discrete(value, unknown)
    # An infinity takes its sign from a factor that may be on either side of zero.
    unknown |= meets(np.isinf(a.value), b.error > 0) + meets(a.error > 0, np.isinf(b.value)) > 0
    size_a, size_b, error_a, error_b = map(finite_part, (a.value, b.value, a.error, b.error))
    error = np.where(unknown, np.inf, size_a @ error_b + error_a @ (size_b + error_b))
    inexact, terms = involves(off_grid(a), off_grid(b)), a.value.shape[-1] + 1
    return finish_sum(a.dtype, value, error, size_a @ size_b, inexact, terms, computed(a.dtype))
