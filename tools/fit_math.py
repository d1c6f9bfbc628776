"""Fits and prints the constants of src/expr/elementary.c."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def points(low: float, high: float) -> Array:
    """Denser towards the ends, where a minimax error swings fastest."""
    angles = np.linspace(0.001, math.pi, 2000)
    return np.asarray(low + (high - low) * (1 - np.cos(angles)) / 2, np.float64)


def minimax(basis: Array, target: Array, weight: Array) -> Array:
    """Lawson's method: least squares that stress the worst points more in each round."""
    rows, wanted = basis * weight[:, None], target * weight
    scale = np.abs(rows).max(axis=0)
    stress = np.ones_like(target)
    for _ in range(300):
        root = np.sqrt(stress)
        fit = np.linalg.lstsq(rows / scale * root[:, None], wanted * root, rcond=None)[0] / scale
        stress *= np.abs(rows @ fit - wanted)
        stress /= stress.sum()
    return np.asarray(fit, np.float64)


def minimax_in_f32(basis: Array, target: Array, weight: Array) -> Array:
    """Rounds one coefficient at a time, so that the later ones make up for it."""
    fit = np.zeros(basis.shape[1])
    for term in range(len(fit)):
        fit[term] = np.float32(minimax(basis[:, term:], target - basis @ fit, weight)[0])
    return fit


def powers(x: Array, first: int, last: int) -> Array:
    return np.stack([x**power for power in range(first, last + 1)], axis=1)


def show(name: str, coefficients: Array, error: Array, digits: int = 9) -> None:
    print(f"{name}, relative error {np.abs(error).max():.2g}:")
    print("    " + ", ".join(f"{value:.{digits}g}" for value in coefficients))


def fit_from_origin(
    name: str, function: Callable[[Array], Array], origin: float, x: Array, degree: int
) -> None:
    """A polynomial that is exact at 0."""
    y, basis = function(x), powers(x, 1, degree)
    fit = minimax_in_f32(basis, y - origin, 1 / np.abs(y))
    show(name, np.array([origin, *fit]), (origin + basis @ fit) / y - 1)


def fit_erf() -> None:
    """erf(a) = 1 - (1 - a P(a) / 8)^8, so an error in P counts for less as erf nears 1."""
    a = points(0, 4)
    erf = np.vectorize(math.erf)(a)
    root = np.vectorize(math.erfc)(a) ** (1 / 8)
    basis = powers(a, 1, 8)
    fit = minimax_in_f32(basis, 8 * (1 - root), root**7 / erf)
    show("erf", fit, (1 - (1 - basis @ fit / 8) ** 8) / erf - 1)


def fit_sine() -> None:
    turns = points(0, 0.25)
    y, basis = np.sin(2 * math.pi * turns) / turns, powers(turns * turns, 0, 4)
    fit = minimax(basis, y, 1 / y)
    show("sine", fit, basis @ fit / y - 1, digits=12)


def split_turns_per_radian(pieces: int = 4, bits: int = 29) -> None:
    def arctan_of_inverse(n: int) -> Fraction:
        terms = (Fraction((-1) ** k, (2 * k + 1) * n ** (2 * k + 1)) for k in range(80))
        return sum(terms, Fraction())

    rest = 1 / (32 * arctan_of_inverse(5) - 8 * arctan_of_inverse(239))  # Machin's formula
    print("1 / 2 pi:")
    for _ in range(pieces):
        unit = Fraction(2) ** (math.frexp(rest)[1] - bits)
        piece = round(rest / unit) * unit
        print(f"    {float(piece).hex()},")
        rest -= piece
    print(f"    {float(rest).hex()}")


def main() -> None:
    half_ln2 = math.log(2) / 2 * 1.0001  # the reductions round, so they overshoot a little
    fit_from_origin("exp", np.exp, 1, points(-half_ln2, half_ln2), 5)
    fit_from_origin("log", lambda f: np.log1p(f) / f, 1, points(0.5**0.5 - 1, 2**0.5 - 1), 8)
    quarter_ln2 = half_ln2 / 2
    fit_from_origin(
        "tanh", lambda r: -r / np.expm1(2 * r), -0.5, points(-quarter_ln2, quarter_ln2), 4
    )
    fit_from_origin("atan", lambda s: np.arctan(s**0.5) / s**0.5, 1, points(0, 1), 8)
    fit_from_origin("asin", lambda s: np.arcsin(s**0.5) / s**0.5, 1, points(0, 0.25), 5)
    fit_erf()
    fit_sine()
    split_turns_per_radian()


if __name__ == "__main__":
    main()
