"""Derives the constants of the elementary functions.

    python tools/derive_coefficients.py > src/ops/coefficients.h

Each polynomial minimises the largest weighted error on a grid (Lawson's algorithm). Coefficients
are rounded from the lowest power up, and the rest are fitted again after each rounding.
All arithmetic is in software, so every machine prints the same file.
"""

import decimal
import struct
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import mpmath as mp

DIGITS = {32: 60, 64: 120}  # By the width of the float.
GRID_POINTS = 120
ITERATIONS = 40

Real = Any  # mpmath has no annotations.


@dataclass(frozen=True)
class Fit:
    """A polynomial P that makes `weight * (P - target)` small."""

    name: str
    formula: str
    terms: dict[int, int]  # By the width of the float.
    low: float
    high: float
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]


def odd_fit(
    name: str, function: Callable[[Real], Real], terms: dict[int, int], limit: float
) -> Fit:
    """Fits x + x^3 P(x^2) to an odd function, in relative error."""
    return Fit(
        f"k{name.capitalize()}",
        f"{name}(x) = x + x^3 P(x^2) for |x| <= {limit}",
        terms,
        0,
        limit * limit,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
    )


def log_erfc_fit(terms: dict[int, int], limit: int) -> Fit:
    """From the limit on, erf rounds to 1."""
    return Fit(
        "kLogErfc",
        f"erf(x) = 1 - exp(P(x - 1)) for 1 <= x <= {limit}",
        terms,
        0,
        limit - 1,
        lambda x: mp.log(mp.erfc(x + 1)),
        lambda x: mp.erfc(x + 1),
    )


FITS = [
    Fit(
        "kExp",
        "exp(x) = 1 + x + x^2 P(x) for |x| <= ln(2) / 2",
        {32: 5, 64: 10},
        -0.3466,
        0.3466,
        lambda x: (mp.exp(x) - 1 - x) / x**2,
        lambda x: x**2 / mp.exp(x),
    ),
    Fit(
        "kExpm1",
        "expm1(x) = x + x^2 P(x) for |x| <= ln(2) / 2",
        {32: 6, 64: 11},
        -0.3466,
        0.3466,
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / abs(mp.expm1(x)),
    ),
    Fit(
        "kExp2",
        "2^x = 1 + x P(x) for |x| <= 1/2",
        {32: 5, 64: 11},
        -0.5001,
        0.5001,
        lambda x: (2**x - 1) / x,
        lambda x: x / 2**x,
    ),
    Fit(
        "kShortExp2",
        "2^x = 1 + x P(x) for |x| <= 1/2",
        {32: 3},
        -0.5001,
        0.5001,
        lambda x: (2**x - 1) / x,
        lambda x: x / 2**x,
    ),
    Fit(
        "kLog",
        "log(1 + x) = x + x^2 P(x) for |x| <= 1/3",
        {32: 9},
        -0.3334,
        0.3334,
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / abs(mp.log1p(x)),
    ),
    Fit(
        "kAtanh",
        "atanh(x) = x + x^3 / 3 + x^5 P(x^2) for |x| <= 0.1716",
        {32: 3, 64: 8},
        0,
        0.1716 * 0.1716,
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
    ),
    odd_fit("sin", mp.sin, {32: 3, 64: 6}, 0.7854),
    Fit(
        "kCos",
        "cos(x) = 1 + x^2 P(x^2) for |x| <= 0.7854",
        {32: 4, 64: 7},
        0,
        0.7854 * 0.7854,
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
    ),
    odd_fit("tanh", mp.tanh, {32: 6, 64: 13}, 0.75),
    odd_fit("atan", mp.atan, {32: 5, 64: 11}, 0.4143),
    Fit(
        "kErf",
        "erf(x) = x + x P(x^2) for |x| <= 1",
        {32: 7, 64: 12},
        0,
        1,
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
    ),
    log_erfc_fit({32: 7}, 4),
    log_erfc_fit({64: 18}, 6),
]

CONSTANTS: dict[str, tuple[str, Callable[[], Real]]] = {
    "kLn2": ("ln(2)", lambda: mp.log(2)),
    "kLog2OfE": ("1 / ln(2)", lambda: 1 / mp.log(2)),
    "kLog10OfE": ("1 / ln(10)", lambda: 1 / mp.log(10)),
    "kHalfPi": ("pi / 2", lambda: mp.pi / 2),
    "kThird": ("1 / 3", lambda: mp.mpf(1) / 3),
}


def rounded(value: Real, width: int) -> float:
    code = "f" if width == 32 else "d"
    return float(struct.unpack(code, struct.pack(code, float(value)))[0])


def dot(left: list[Decimal], right: list[Decimal]) -> Decimal:
    return sum((a * b for a, b in zip(left, right, strict=True)), Decimal(0))


def solve(rows: list[list[Decimal]]) -> list[Decimal]:
    """Gauss-Jordan elimination of an augmented, positive definite system."""
    for i in range(len(rows)):
        pivot = [value / rows[i][i] for value in rows[i]]
        rows = [[a - row[i] * b for a, b in zip(row, pivot, strict=True)] for row in rows]
        rows[i] = pivot
    return [row[-1] for row in rows]


def minimax(columns: list[list[Decimal]], target: list[Decimal]) -> list[Decimal]:
    """The combination of `columns` whose largest distance from `target` is least."""
    emphasis = [Decimal(1)] * len(target)
    points = [list(point) for point in zip(*columns, strict=True)]
    for _ in range(ITERATIONS):
        weighted = [[e * v for e, v in zip(emphasis, column, strict=True)] for column in columns]
        solution = solve([[dot(row, column) for column in [*columns, target]] for row in weighted])
        errors = [abs(dot(point, solution) - t) for point, t in zip(points, target, strict=True)]
        total = dot(emphasis, errors)
        emphasis = [e * error / total for e, error in zip(emphasis, errors, strict=True)]
    return solution


def derive(fit: Fit, width: int) -> tuple[list[float], float]:
    """The coefficients from the lowest power up, and their largest weighted error."""
    mp.mp.dps = 2 * DIGITS[width]
    decimal.getcontext().prec = DIGITS[width]
    nodes = [mp.cospi(mp.mpf(2 * i + 1) / (2 * GRID_POINTS)) for i in range(GRID_POINTS)]
    grid = [fit.low + (fit.high - fit.low) * (node + 1) / 2 for node in nodes]
    columns = [[Decimal(str(fit.weight(x) * x**k)) for x in grid] for k in range(fit.terms[width])]
    residual = [Decimal(str(fit.weight(x) * fit.target(x))) for x in grid]
    coefficients = []
    for k, column in enumerate(columns):
        coefficient = rounded(minimax(columns[k:], residual)[0], width)
        residual = [r - Decimal(coefficient) * v for r, v in zip(residual, column, strict=True)]
        coefficients.append(coefficient)
    return coefficients, float(max(abs(r) for r in residual))


def literal(value: float) -> str:
    digits, exponent = value.hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}"


def print_array(comment: str, name: str, element: str, values: list[str]) -> None:
    print(f"\n/// {comment}")
    print(f"inline constexpr std::array<{element}, {len(values)}> {name} = {{")
    for value in values:
        print(f"    {value},")
    print("};")


def print_table(name: str, widths: list[int]) -> None:
    print(f"inline constexpr Table {name} = {{{', '.join(f'{name}In{w}' for w in widths)}}};")


def print_fits(name: str) -> None:
    fits = {width: fit for fit in FITS if fit.name == name for width in fit.terms}
    for width, fit in fits.items():
        coefficients, error = derive(fit, width)
        comment = f"{fit.formula}, within {error:.1e}."
        print_array(comment, f"{name}In{width}", "double", [literal(c) for c in coefficients])
    print_table(name, list(fits))


def print_constant(name: str, formula: str, value: Real) -> None:
    print(f"\n/// {formula}: the nearest float, and the rest.")
    for width in DIGITS:
        high = rounded(value, width)
        pair = f"{literal(high)}, {literal(rounded(value - high, width))}"
        print(f"inline constexpr std::array<double, 2> {name}In{width} = {{{pair}}};")
    print_table(name, list(DIGITS))


def print_two_over_pi(width: int, precision: int, count: int) -> None:
    """In `count` words of the float's width, of which the first `precision + 2` bits are zero."""
    scale = width * count - precision - 2
    table = int(mp.floor(2 / mp.pi * 2**scale))
    words = [(table >> width * i) % 2**width for i in reversed(range(count))]
    print_array(
        f"floor(2^{scale} * 2 / pi), from its highest word of {width} bits.",
        f"kTwoOverPiIn{width}",
        "uint64_t",
        [f"0x{word:0{width // 4}X}" for word in words],
    )


def main() -> None:
    print('#pragma once\n\n#include <array>\n#include <cstdint>\n\n#include "ops/floats.h"\n')
    print("/// Printed by tools/derive_coefficients.py. Changing a number changes users' bits.")
    print("/// Polynomials start at their lowest power.")
    print("namespace samebits::ops {\n// clang-format off")
    for name in dict.fromkeys(fit.name for fit in FITS):
        print_fits(name)
    mp.mp.prec = 1500
    for name, (formula, value) in CONSTANTS.items():
        print_constant(name, formula, value())
    print_two_over_pi(32, 24, 8)
    print_two_over_pi(64, 53, 20)
    print("\n// clang-format on\n}  // namespace samebits::ops")


if __name__ == "__main__":
    main()
