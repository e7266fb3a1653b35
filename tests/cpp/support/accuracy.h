#pragma once

#include <samebits/ops.h>

#include <algorithm>
#include <bit>
#include <cmath>

namespace samebits {

/// The unit in the last place of a float32 of that size.
inline double ulp_of(double x) {
  const auto bits = std::bit_cast<uint64_t>(std::clamp(std::abs(x), 0x1p-126, 0x1p127));
  return std::bit_cast<double>(bits >> 52 << 52) * 0x1p-23;
}

/// The distance in units of the last place of `exact`. A NaN must be canonical, and a zero or an
/// infinity must have the right sign.
inline double ulp_error(float got, double exact) {
  if (std::isnan(exact)) return std::bit_cast<uint32_t>(got) == 0x7FC00000 ? 0 : HUGE_VAL;
  if (std::isnan(got) || std::signbit(got) != std::signbit(exact)) return HUGE_VAL;
  if (exact == 0 || std::isinf(exact)) return got == exact ? 0 : HUGE_VAL;
  const double wanted = std::min(std::abs(exact), 0x1p128);
  const double distance = std::abs(std::min<double>(std::abs(got), 0x1p128) - wanted);
  return distance / ulp_of(wanted);
}

/// A function of float32, the C library's in double precision, and the bound in ULP.
struct Elementary {
  const char* name;
  Array (*ours)(const Array&);
  double (*exact)(double);
  double bound;
};

inline constexpr Elementary kElementary[] = {
    {"exp", exp, std::exp, 1},      {"log", log, std::log, 1},
    {"sin", sin, std::sin, 2},      {"cos", cos, std::cos, 2},
    {"tanh", tanh, std::tanh, 2},   {"erf", erf, std::erf, 2},
    {"sqrt", sqrt, std::sqrt, 0.5}, {"reciprocal", reciprocal, [](double x) { return 1 / x; }, 0.5},
};

}  // namespace samebits
