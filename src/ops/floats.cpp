#include "ops/floats.h"

#include <utility>

namespace samebits::ops {
namespace {

/// Normal numbers `a` and `b` for which a * a * b is 2^whole, or as near as three can come.
std::pair<Word, Word> three_factors(const Word& whole) {
  const int limit = 3 * (FloatFormat(whole).bias - 2);
  const Word clamped = minimum(maximum(whole, -limit), limit);
  const Word third = round(clamped * (1.0 / 3));
  return {power_of_two(third), power_of_two(fma(third, -2, clamped))};
}

}  // namespace

Word rounded_power_of_two(const Word& rounded) {
  const FloatFormat format(rounded);
  return (rounded.bitcast(format.unsigned_bits) << format.fraction).bitcast(rounded.dtype());
}

Word power_of_two(const Word& whole) {
  const FloatFormat format(whole);
  return rounded_power_of_two(whole + (format.rounder() + format.bias));
}

Word scaled(const Word& x, const Word& whole) {
  const auto [twice, once] = three_factors(whole);
  return x * twice * twice * once;
}

Word scaled(const Word& x, const Word& factor, const Word& whole) {
  const auto [twice, once] = three_factors(whole);
  return factor * twice * x * twice * once;
}

Word scale_for_squares(const Word& size) {
  const int shift = FloatFormat(size).square_shift();
  const double limit = std::ldexp(1.0, shift * 2 / 5);
  const double factor = std::ldexp(1.0, shift);
  return select(size > limit, 1 / factor, select(size < 1 / limit, size.constant(factor), 1));
}

Word scale_for_quotients(const Word& size) {
  const FloatFormat format(size);
  const Word up = size.constant(std::ldexp(1.0, 2 * (format.fraction + 1)));
  return select(size > std::ldexp(1.0, format.bias - 3), 0.125, select(size < 1, up, 1));
}

}  // namespace samebits::ops
