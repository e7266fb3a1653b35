#pragma once

#include <samebits/nn.h>
#include <samebits/ops.h>

#include <array>
#include <numbers>

#include "ops/word.h"

/// The derivatives of the elementary functions, for real and complex `y = f(x)`.
namespace samebits::ops::slopes {

inline Array sqrt(const Array& /*x*/, const Array& y) { return 0.5 / y; }
inline Array exp(const Array& /*x*/, const Array& y) { return y; }
inline Array expm1(const Array& x, const Array& /*y*/) { return samebits::exp(x); }
inline Array log(const Array& x, const Array& /*y*/) { return 1 / x; }
inline Array log1p(const Array& x, const Array& /*y*/) { return 1 / (x + 1); }
inline Array log2(const Array& x, const Array& /*y*/) { return std::numbers::log2e / x; }
inline Array log10(const Array& x, const Array& /*y*/) { return std::numbers::log10e / x; }
inline Array sin(const Array& x, const Array& /*y*/) { return samebits::cos(x); }
inline Array cos(const Array& x, const Array& /*y*/) { return -samebits::sin(x); }
inline Array tan(const Array& /*x*/, const Array& y) { return (y * y) + 1; }
inline Array asin(const Array& x, const Array& /*y*/) {
  return 1 / samebits::sqrt((1 - x) * (1 + x));
}
inline Array acos(const Array& x, const Array& y) { return -asin(x, y); }
inline Array atan(const Array& x, const Array& /*y*/) { return 1 / ((x * x) + 1); }
inline Array sinh(const Array& x, const Array& /*y*/) { return samebits::cosh(x); }
inline Array cosh(const Array& x, const Array& /*y*/) { return samebits::sinh(x); }
inline Array tanh(const Array& /*x*/, const Array& y) { return (1 - y) * (1 + y); }
inline Array asinh(const Array& x, const Array& /*y*/) {
  return 1 / (is_complex(x.dtype()) ? samebits::sqrt((x * x) + 1) : samebits::hypot(x, 1));
}
inline Array acosh(const Array& x, const Array& /*y*/) {
  return 1 / (samebits::sqrt(x - 1) * samebits::sqrt(x + 1));
}
inline Array atanh(const Array& x, const Array& /*y*/) { return 1 / ((1 - x) * (1 + x)); }
inline Array erf(const Array& x, const Array& /*y*/) {
  return 2 * std::numbers::inv_sqrtpi * samebits::exp(-(x * x));
}

using Both = std::array<Array, 2>;

/// A zero exponent makes a constant, and so does a zero base.
inline Both pow(const Array& base, const Array& exponent, const Array& y) {
  const Array is_constant = (exponent == 0) & (base == 0);
  return {exponent * samebits::pow(base, where(is_constant, 1, exponent - 1)),
          y * samebits::log(where(base == 0, 1, base))};
}

inline Both hypot(const Array& a, const Array& b, const Array& y) {
  const Array length = where(y == 0, kInfinity, y);
  return {a / length, b / length};
}

inline Both atan2(const Array& rise, const Array& run, const Array& /*y*/) {
  const Array radius = samebits::hypot(rise, run);
  const Array length = where(radius == 0, kInfinity, radius);
  return {run / length / length, -rise / length / length};
}

/// Equal infinities share the slope, as equal numbers do.
inline Both logaddexp(const Array& a, const Array& b, const Array& /*y*/) {
  const Array lead = where((a == b) & isinf(a), 0, a - b);
  return {nn::sigmoid(lead), nn::sigmoid(-lead)};
}

}  // namespace samebits::ops::slopes
