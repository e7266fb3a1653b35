#pragma once

#include <samebits/ops.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace samebits {

/// The unit in the last place of a Real of that size.
template <typename Real = float, typename Exact>
Exact ulp_of(Exact x) {
  using Limits = std::numeric_limits<Real>;
  const Exact size = std::clamp<Exact>(std::abs(x), Limits::min(), Limits::max());
  if constexpr (std::is_same_v<Exact, double>) {  // Billions of these are measured.
    return std::bit_cast<double>(std::bit_cast<uint64_t>(size) >> 52 << 52) * Limits::epsilon();
  } else {
    return std::ldexp(Exact{Limits::epsilon()}, std::ilogb(size));
  }
}

/// The distance in units of the last place of `exact`. A NaN must be canonical, and a zero or an
/// infinity must have the right sign.
template <typename Real, typename Exact>
double ulp_error(Real got, Exact exact) {
  using Limits = std::numeric_limits<Real>;
  using Bytes = std::array<std::byte, sizeof got>;
  if (std::isnan(exact)) {
    return std::bit_cast<Bytes>(got) == std::bit_cast<Bytes>(Limits::quiet_NaN()) ? 0 : HUGE_VAL;
  }
  if (std::isnan(got) || std::signbit(got) != std::signbit(exact)) return HUGE_VAL;
  if (exact == 0 || std::isinf(exact)) return got == exact ? 0 : HUGE_VAL;
  const Exact overflow = Limits::max() + ulp_of<Real>(Exact{Limits::max()});
  const Exact wanted = std::min(std::abs(exact), overflow);
  const Exact distance = std::abs(std::min<Exact>(std::abs(got), overflow) - wanted);
  return static_cast<double>(distance / ulp_of<Real>(wanted));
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
