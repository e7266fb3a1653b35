#pragma once

#include "ops/arguments.h"
#include "ops/word.h"

/// The elementary functions on float32 words, without branches. They follow C99's special cases,
/// and a NaN that they return is the canonical one.
namespace samebits::ops {

Word exp(const Word& x);
/// The bits of `exp` in fewer primitives, for `x` that is at most zero or NaN.
Word exp_of_nonpositive(const Word& x);
/// `2^x` to 22 bits and `exp(x)` to 13, for `x` that is at most zero or NaN. Both are 1 at zero,
/// and zero from about 2^-126 down. They serve where an argument or a result is rounded more than
/// that.
Word exp2_of_nonpositive(const Word& x);
Word short_exp_of_nonpositive(const Word& x);
Word log(const Word& x);
Word pow(const Word& base, const Word& exponent);
Word tanh(const Word& x);
Word erf(const Word& x);
Word sin(const Word& x);
Word cos(const Word& x);

/// The sine of `quarters * pi/2 + angle`, for uint32 `quarters` and an angle within pi/4 of zero.
Word sine_from_quarters(const Word& quarters, const Word& angle);

/// The dtype of an elementary function of `dtype`. Refuses float64.
DType elementary_dtype(Name name, DType dtype);

/// Applies `formula` in float32 and rounds once.
template <typename Formula>
Array in_float32(Name name, const Array& x, Formula formula) {
  const DType dtype = elementary_dtype(name, x.dtype());
  return narrow(formula(widen(astype(x, dtype))), dtype);
}

}  // namespace samebits::ops
