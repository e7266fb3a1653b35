#pragma once

#include "ops/arguments.h"
#include "ops/pair.h"

/// The elementary functions on float words, without branches. They follow C99's special cases, and
/// a NaN that they return is the canonical one.
namespace samebits::ops {

// These may be built in any tier.

Word exp(const Word& x);
/// The bits of `exp` in fewer primitives, for `x` that is at most zero or NaN.
Word exp_of_nonpositive(const Word& x);
/// `2^x` to all but two bits, and float32's `exp(x)` to 13, for `x` that is at most zero or NaN.
/// Both are 1 at zero, and zero from about the least normal number down. They serve where an
/// argument or a result is rounded more than that.
Word exp2_of_nonpositive(const Word& x);
Word short_exp_of_nonpositive(const Word& x);
/// The same bits, but 0 for a NaN. It clamps to [0, 1] only, which costs CUDA nothing.
Word saturating_short_exp(const Word& x);
Word log(const Word& x);
Word pow(const Word& base, const Word& exponent);
Word tanh(const Word& x);
Word erf(const Word& x);
Word sin(const Word& x);
Word cos(const Word& x);

/// The sine of `quarters * pi/2 + angle`, for unsigned `quarters` and an angle within pi/4 of zero.
Word sine_from_quarters(const Word& quarters, const Word& angle);

// The rest compute in Pairs, and so are built in the `exact` tier.

Word expm1(const Word& x);
Word sinh(const Word& x);
Word cosh(const Word& x);
Word logaddexp(const Word& a, const Word& b);
Word log1p(const Word& x);
Word log2(const Word& x);
Word log10(const Word& x);
Word asinh(const Word& x);
Word acosh(const Word& x);
Word atanh(const Word& x);
Word tan(const Word& x);
Word asin(const Word& x);
Word acos(const Word& x);
Word atan(const Word& x);
Word atan2(const Word& y, const Word& x);
Word hypot(const Word& a, const Word& b);

/// The logarithm of a positive finite number, with about ten bits to spare.
Pair precise_log(const Word& x);
Pair precise_log(const Pair& x);
/// `regular` where `x` is positive and finite, and else the logarithm of `x`.
Word with_log_special_cases(const Word& x, const Word& regular);

/// `value * 2^whole`, which may lie far outside the range of floats.
struct Scaled {
  Word value;
  Word whole;

  /// The product overflows only if it is too large itself.
  [[nodiscard]] Word times(const Word& factor) const { return scaled(value, factor, whole); }
};

Scaled scaled_exp(const Word& x);

/// Both have the same power of two.
struct Hyperbolic {
  Scaled sinh;
  Scaled cosh;
};

Hyperbolic hyperbolic(const Word& x);

struct Circular {
  Word sin;
  Word cos;
};

/// The bits of `sin` and `cos`, from one reduction.
Circular circular(const Word& x);

/// The dtype of a function that takes only real numbers.
DType elementary_dtype(Name name, DType dtype);

/// Applies `formula` to the float word of a real array, and rounds once.
template <typename Formula>
Array on_floats(Name name, const Array& x, Formula formula) {
  const DType dtype = elementary_dtype(name, x.dtype());
  return narrow(formula(widen(astype(x, dtype))), dtype);
}

/// The same for a function with this derivative.
Array on_floats(Name name, const Array& x, Word (*function)(const Word&),
                Array (*slope)(const Array& x, const Array& y));

}  // namespace samebits::ops
