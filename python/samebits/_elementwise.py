"""Elementwise functions. Operands broadcast and promote. Error bounds are for real numbers."""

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
abs = _unary("abs", "The absolute value, which is real.")
sign = _unary("sign", "-1, 0, 1 or NaN; `x / abs(x)` for a complex number.")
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
expm1 = _unary("expm1", "`exp(x) - 1`, within 2 ULP.")
log1p = _unary("log1p", "`log(1 + x)`, within 2 ULP.")
log2 = _unary("log2", "The logarithm to base 2, within 2 ULP.")
log10 = _unary("log10", "The logarithm to base 10, within 2 ULP.")
tan = _unary("tan", "The tangent, within 2 ULP.")
asin = _unary("asin", "The inverse sine, within 2 ULP.")
acos = _unary("acos", "The inverse cosine, within 2 ULP.")
atan = _unary("atan", "The inverse tangent, within 2 ULP.")
sinh = _unary("sinh", "The hyperbolic sine, within 2 ULP.")
cosh = _unary("cosh", "The hyperbolic cosine, within 2 ULP.")
asinh = _unary("asinh", "The inverse hyperbolic sine, within 2 ULP.")
acosh = _unary("acosh", "The inverse hyperbolic cosine, within 2 ULP.")
atanh = _unary("atanh", "The inverse hyperbolic tangent, within 2 ULP.")
real = _unary("real", "The real part.")
imag = _unary("imag", "The imaginary part.")
conj = _unary("conj", "The complex conjugate.")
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
nextafter = _binary("nextafter", "The float next to `x1` in the direction of `x2`.")
atan2 = _binary("atan2", "The angle of the point (`x2`, `x1`), from -pi to pi, within 2 ULP.")
hypot = _binary("hypot", "`sqrt(x1**2 + x2**2)` without overflow on the way, within 2 ULP.")
logaddexp = _binary("logaddexp", "`log(exp(x1) + exp(x2))` without overflow on the way.")
make_complex = _binary("make_complex", "The complex numbers with exactly the parts `x1` and `x2`.")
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
    """Rounds to the nearest whole number, ties to even.

    >>> print(sb.round([0.5, 1.5, 2.6]))
    [0. 2. 3.]
    """
    return _core.round(x)


def fma(a: ArrayLike, b: ArrayLike, c: ArrayLike, /) -> Array:
    """`a * b + c`, rounded once.

    >>> print(sb.fma([2.0], 3, 4))
    [10.]
    """
    return _core.fma(a, b, c)


def clip(x: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """Holds `x` between the bounds, and keeps its dtype.

    >>> print(sb.clip([1, 5, 9], 2, 8))
    [2 5 8]
    """
    return _core.clip(x, min, max)


def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1` where the condition holds, and `x2` elsewhere.

    >>> print(sb.where([True, False], [1, 2], 0))
    [1 0]
    """
    return _core.where(condition, x1, x2)
