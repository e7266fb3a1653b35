#pragma once

#include "ops/floats.h"

/// Double-word arithmetic (Dekker, 1971): nearly twice the bits of either float word. Its users
/// build it in the `exact` tier, since a driver may simplify it away in `fast`.
namespace samebits::ops {

/// The unevaluated sum of two floats, the second far smaller.
struct Pair {
  Word high;
  Word low;

  [[nodiscard]] Word rounded() const { return high + low; }
};

inline Pair as_pair(const Word& x) { return {x, x.constant(0)}; }

/// A constant of two parts, with the shape and the dtype of `model`.
inline Pair pair_like(const Word& model, const Table& parts) {
  return {model.constant(parts.like(model)[0]), model.constant(parts.like(model)[1])};
}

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

inline Pair operator+(const Pair& a, const Word& b) {
  const Pair total = exact_sum(a.high, b);
  return {total.high, total.low + a.low};
}

inline Pair operator-(const Pair& a) { return {-a.high, -a.low}; }
inline Pair operator-(const Pair& a, const Pair& b) { return a + -b; }

/// Makes `low` far smaller than `high` again, after a sum that may have cancelled.
inline Pair normalised(const Pair& a) { return exact_sum(a.high, a.low); }

/// The reciprocal of `b` must be a normal number.
inline Pair operator/(const Pair& a, const Pair& b) {
  const Word inverse = 1 / b.high;
  const Word quotient = a.high * inverse;
  const Word negated = -quotient;
  return {quotient, (fma(negated, b.high, a.high) + fma(negated, b.low, a.low)) * inverse};
}

inline Pair sqrt(const Pair& a) {
  const Word root = sqrt(a.high);
  return {root, select(root > 0, (fma(-root, root, a.high) + a.low) / (root + root), 0)};
}

inline Pair select(const Word& condition, const Pair& if_true, const Pair& if_false) {
  return {select(condition, if_true.high, if_false.high),
          select(condition, if_true.low, if_false.low)};
}

/// `x * x - 1`, with all its digits near 1 too.
inline Pair square_minus_one(const Word& x) {
  return normalised(exact_product(x, x) + x.constant(-1));
}

/// The float32 nearest to `value`, and the rest.
constexpr double high_part(double value) { return static_cast<float>(value); }
constexpr double low_part(double value) { return value - high_part(value); }

}  // namespace samebits::ops
