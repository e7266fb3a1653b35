"""Elementwise functions. Operands broadcast and promote."""

from __future__ import annotations

from collections.abc import Callable

from . import _core
from ._core import Array
from ._types import ArrayLike


def _unary(name: str, doc: str) -> Callable[[ArrayLike], Array]:
    compute = getattr(_core, name)

    def function(x: ArrayLike, /) -> Array:
        return compute(x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _binary(name: str, doc: str) -> Callable[[ArrayLike, ArrayLike], Array]:
    compute = getattr(_core, name)

    def function(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        return compute(x1, x2)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


negative = _unary("negative", "`-x`.")
positive = _unary("positive", "`+x`.")
abs = _unary("abs", "The absolute value.")
sign = _unary("sign", "-1, 0, 1 or NaN.")
square = _unary("square", "`x * x`.")
reciprocal = _unary("reciprocal", "`1 / x`.")
floor = _unary("floor", "Rounds down.")
ceil = _unary("ceil", "Rounds up.")
trunc = _unary("trunc", "Rounds toward zero.")
sqrt = _unary("sqrt", "The square root, correctly rounded.")
exp = _unary("exp", "The exponential, within 1 ULP.")
log = _unary("log", "The natural logarithm, within 1 ULP.")
sin = _unary("sin", "The sine, within 2 ULP.")
cos = _unary("cos", "The cosine, within 2 ULP.")
tanh = _unary("tanh", "The hyperbolic tangent, within 2 ULP.")
erf = _unary("erf", "The error function, within 2 ULP.")
signbit = _unary("signbit", "Whether the sign bit is set.")
isnan = _unary("isnan", "Whether each element is NaN.")
isinf = _unary("isinf", "Whether each element is infinite.")
isfinite = _unary("isfinite", "Whether each element is neither infinite nor NaN.")
logical_not = _unary("logical_not", "Whether each element is zero.")
bitwise_invert = _unary("bitwise_invert", "`~x`.")

add = _binary("add", "`x1 + x2`. Integers wrap.")
subtract = _binary("subtract", "`x1 - x2`. Integers wrap.")
multiply = _binary("multiply", "`x1 * x2`. Integers wrap.")
divide = _binary("divide", "`x1 / x2`. Integers give float32.")
floor_divide = _binary("floor_divide", "`x1 // x2`. An integer over 0 gives 0.")
remainder = _binary("remainder", "`x1 % x2`, with the sign of `x2`. An integer modulo 0 gives 0.")
pow = _binary("pow", "`x1 ** x2`. A small whole scalar exponent multiplies.")
maximum = _binary("maximum", "The larger: NaN if either is, and +0 rather than -0.")
minimum = _binary("minimum", "The smaller: NaN if either is, and -0 rather than +0.")
copysign = _binary("copysign", "`x1` with the sign bit of `x2`.")
equal = _binary("equal", "`x1 == x2`.")
not_equal = _binary("not_equal", "`x1 != x2`.")
less = _binary("less", "`x1 < x2`.")
less_equal = _binary("less_equal", "`x1 <= x2`.")
greater = _binary("greater", "`x1 > x2`.")
greater_equal = _binary("greater_equal", "`x1 >= x2`.")
logical_and = _binary("logical_and", "Whether both are non-zero.")
logical_or = _binary("logical_or", "Whether either is non-zero.")
logical_xor = _binary("logical_xor", "Whether just one is non-zero.")
bitwise_and = _binary("bitwise_and", "`x1 & x2`.")
bitwise_or = _binary("bitwise_or", "`x1 | x2`.")
bitwise_xor = _binary("bitwise_xor", "`x1 ^ x2`.")
bitwise_left_shift = _binary("bitwise_left_shift", "`x1 << x2`: 0 for a count outside the width.")
bitwise_right_shift = _binary(
    "bitwise_right_shift", "`x1 >> x2`: the sign for a count outside the width."
)


def round(x: ArrayLike, /) -> Array:
    """Rounds to the nearest whole number, ties to even."""
    return _core.round(x)


def fma(a: ArrayLike, b: ArrayLike, c: ArrayLike, /) -> Array:
    """`a * b + c`, rounded once."""
    return _core.fma(a, b, c)


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """Holds `x` between the bounds, and keeps its dtype."""
    return _core.clip(x, min, max)


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where the condition holds, and `x2` elsewhere."""
    return _core.where(condition, x1, x2)
