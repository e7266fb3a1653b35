"""Derives the constants of the elementary functions.

    python tools/derive_coefficients.py > src/ops/coefficients.h

Each polynomial minimises the largest weighted error on a grid (Lawson's algorithm). Coefficients
are rounded to float32 from the lowest power up, and the rest are fitted again after each rounding.
All arithmetic is in software, so every machine prints the same file.
"""

import decimal
import struct
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import mpmath as mp

DIGITS = 60
GRID_POINTS = 120
ITERATIONS = 40

Real = Any  # mpmath has no annotations.


@dataclass(frozen=True)
class Fit:
    """A polynomial P of `terms` coefficients that makes `weight * (P - target)` small."""

    name: str
    formula: str
    terms: int
    low: float
    high: float
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]


def odd_fit(name: str, function: Callable[[Real], Real], terms: int, limit: float) -> Fit:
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


FITS = [
    Fit(
        "kExp",
        "exp(x) = 1 + x + x^2 P(x) for |x| <= ln(2) / 2",
        5,
        -0.3466,
        0.3466,
        lambda x: (mp.exp(x) - 1 - x) / x**2,
        lambda x: x**2 / mp.exp(x),
    ),
    Fit(
        "kExp2",
        "2^x = 1 + x P(x) for |x| <= 1/2",
        5,
        -0.5001,
        0.5001,
        lambda x: (2**x - 1) / x,
        lambda x: x / 2**x,
    ),
    Fit(
        "kShortExp2",
        "2^x = 1 + x P(x) for |x| <= 1/2",
        3,
        -0.5001,
        0.5001,
        lambda x: (2**x - 1) / x,
        lambda x: x / 2**x,
    ),
    Fit(
        "kLog",
        "log(1 + x) = x + x^2 P(x) for |x| <= 1/3",
        9,
        -0.3334,
        0.3334,
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / abs(mp.log1p(x)),
    ),
    Fit(
        "kAtanh",
        "atanh(x) = x + x^3 / 3 + x^5 P(x^2) for |x| <= 0.1716",
        3,
        0,
        0.1716 * 0.1716,
        lambda z: (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1 - z / 3) / z**2,
        lambda z: z**2,
    ),
    odd_fit("sin", mp.sin, 3, 0.7854),
    Fit(
        "kCos",
        "cos(x) = 1 + x^2 P(x^2) for |x| <= 0.7854",
        4,
        0,
        0.7854 * 0.7854,
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        lambda z: z / mp.cos(mp.sqrt(z)),
    ),
    odd_fit("tanh", mp.tanh, 6, 0.75),
    Fit(
        "kErf",
        "erf(x) = x + x P(x^2) for |x| <= 1",
        7,
        0,
        1,
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
    ),
    Fit(
        "kLogErfc",
        "erf(x) = 1 - exp(P(x - 1)) for 1 <= x <= 4",
        7,
        0,
        3,
        lambda x: mp.log(mp.erfc(x + 1)),
        lambda x: mp.erfc(x + 1),
    ),
]


def to_float32(value: Real) -> float:
    return float(struct.unpack("f", struct.pack("f", float(value)))[0])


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


def derive(fit: Fit) -> tuple[list[float], float]:
    """The float32 coefficients from the lowest power up, and their largest weighted error."""
    nodes = [mp.cospi(mp.mpf(2 * i + 1) / (2 * GRID_POINTS)) for i in range(GRID_POINTS)]
    grid = [fit.low + (fit.high - fit.low) * (node + 1) / 2 for node in nodes]
    columns = [[Decimal(str(fit.weight(x) * x**k)) for x in grid] for k in range(fit.terms)]
    residual = [Decimal(str(fit.weight(x) * fit.target(x))) for x in grid]
    coefficients = []
    for k, column in enumerate(columns):
        coefficient = to_float32(minimax(columns[k:], residual)[0])
        residual = [r - Decimal(coefficient) * v for r, v in zip(residual, column, strict=True)]
        coefficients.append(coefficient)
    return coefficients, float(max(abs(r) for r in residual))


def literal(value: float) -> str:
    digits, exponent = value.hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{exponent}F"


def print_array(comment: str, name: str, element: str, values: list[str]) -> None:
    print(f"\n/// {comment}")
    print(f"inline constexpr std::array<{element}, {len(values)}> {name} = {{")
    for value in values:
        print(f"    {value},")
    print("};")


def main() -> None:
    mp.mp.dps = 2 * DIGITS
    decimal.getcontext().prec = DIGITS
    print("#pragma once\n\n#include <array>\n#include <cstdint>\n")
    print("/// Printed by tools/derive_coefficients.py. Changing a number changes users' bits.")
    print("/// Polynomials start at their lowest power.")
    print("namespace samebits::ops {\n// clang-format off")
    for fit in FITS:
        coefficients, error = derive(fit)
        comment = f"{fit.formula}, within {error:.1e}."
        print_array(comment, fit.name, "float", [literal(c) for c in coefficients])
    table = int(mp.floor(2 / mp.pi * 2**230))
    words = [f"0x{(table >> shift) & 0xFFFFFFFF:08X}" for shift in range(224, -1, -32)]
    print_array("floor(2^230 * 2 / pi), from its highest word.", "kTwoOverPi", "uint32_t", words)
    print("\n// clang-format on\n}  // namespace samebits::ops")


if __name__ == "__main__":
    main()
