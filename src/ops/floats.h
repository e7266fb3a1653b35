#pragma once

#include <cmath>
#include <span>

#include "ops/word.h"

/// What lets one algorithm serve float32 and float64.
namespace samebits::ops {

/// The fields of a float word.
struct FloatFormat {
  explicit FloatFormat(const Word& x)
      : is_wide(x.dtype() == DType::float64),
        fraction(is_wide ? 52 : 23),
        bias(is_wide ? 1023 : 127),
        signed_bits(is_wide ? DType::int64 : DType::int32),
        unsigned_bits(unsigned_dtype(x.dtype())) {}

  /// Adding this rounds a small float to a whole number, which then stands in the sum's low bits.
  [[nodiscard]] double rounder() const { return std::ldexp(1.5, fraction); }
  /// A square below this one's is lost beside 1.
  [[nodiscard]] double tiny() const { return std::ldexp(1.0, -(fraction + 3) / 2); }
  /// The exponent, up or down, of a `scale_for_squares` that is not 1.
  [[nodiscard]] int square_shift() const { return 25 * (bias + 1) / 32; }

  bool is_wide;
  int fraction;  ///< The bits after the point.
  int bias;      ///< Also the greatest exponent.
  DType signed_bits;
  DType unsigned_bits;
};

/// Numbers that differ between the two widths.
struct Table {
  std::span<const double> float32;
  std::span<const double> float64;

  [[nodiscard]] std::span<const double> like(const Word& x) const {
    return x.dtype() == DType::float64 ? float64 : float32;
  }
};

inline Word polynomial(const Word& x, const Table& coefficients) {
  return polynomial(x, coefficients.like(x));
}

/// The power of two whose biased exponent the rounder has put in the low bits of a float.
Word rounded_power_of_two(const Word& rounded);
/// `2^whole`, which must be a normal number.
Word power_of_two(const Word& whole);
/// `x * 2^whole`, for any float `whole` without a fraction.
Word scaled(const Word& x, const Word& whole);
/// `x * factor * 2^whole`, where `x` is near 1 and the factor may be subnormal.
Word scaled(const Word& x, const Word& factor, const Word& whole);

/// An even power of two that makes the square of `size` a normal number, with room to spare.
Word scale_for_squares(const Word& size);
/// A power of two that keeps twice `size` finite, and the errors of its arithmetic normal.
Word scale_for_quotients(const Word& size);

/// `x`, negated where the sign bit of `sign` is set. A canonical NaN stays so.
inline Word times_sign(const Word& x, const Word& sign) {
  return select(has_sign(sign), x * -1, x);
}

inline Word is_infinite(const Word& x) { return abs(x) == kInfinity; }

}  // namespace samebits::ops
