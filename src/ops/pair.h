#pragma once

#include "ops/word.h"

/// Double-word arithmetic (Dekker, 1971): about 46 bits from float32 alone, since not every device
/// has float64. Its users build it in the `exact` tier, since a driver may simplify it away in
/// `fast`.
namespace samebits::ops {

/// The unevaluated sum of two floats, the second far smaller.
struct Pair {
  Word high;
  Word low;
};

/// The rounded product and its error.
inline Pair exact_product(const Word& a, const Word& b) {
  const Word product = a * b;
  return {product, fma(a, b, -product)};
}

/// The rounded sum and its error, where `large` is zero or no smaller than `small`.
inline Pair exact_ordered_sum(const Word& large, const Word& small) {
  const Word total = large + small;
  return {total, (large - total) + small};
}

/// The rounded sum and its error.
inline Pair exact_sum(const Word& a, const Word& b) {
  const Word total = a + b;
  const Word from_b = total - a;
  return {total, (a - (total - from_b)) + (b - from_b)};
}

inline Pair operator*(const Pair& a, const Word& b) {
  const Pair product = exact_product(a.high, b);
  return {product.high, fma(a.low, b, product.low)};
}

inline Pair operator*(const Pair& a, const Pair& b) {
  const Pair product = a * b.high;
  return {product.high, fma(a.high, b.low, product.low)};
}

inline Pair operator+(const Pair& a, const Pair& b) {
  const Pair total = exact_sum(a.high, b.high);
  return {total.high, total.low + (a.low + b.low)};
}

/// The float32 nearest to `value`, and the rest.
constexpr double high_part(double value) { return static_cast<float>(value); }
constexpr double low_part(double value) { return value - high_part(value); }

}  // namespace samebits::ops
