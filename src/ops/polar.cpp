// The angle and the length of a vector, and the functions that are made of them.

#include "ops/coefficients.h"
#include "ops/elementary.h"

namespace samebits::ops {
namespace {

/// The angle, from 0 to pi, of a point with the height `y` and the distance `x` to the right or to
/// the left. The greater of the two must be far from overflow and underflow.
Word angle_of(const Pair& y, const Pair& x, const Word& is_left) {
  const Word is_steep = y.high > x.high;
  const Pair small = select(is_steep, x, y);
  const Pair large = select(is_steep, y, x);
  // Past tan(pi/8), the angle is measured from the diagonal.
  const Word is_diagonal = small.high > large.high * 0.4142;
  const Pair t =
      select(is_diagonal, small - large, small) / select(is_diagonal, small + large, large);
  const Word squared = t.high * t.high;
  const Pair offset = {
      t.high, fma(t.high * squared, polynomial(squared, kAtan), fma(-squared, t.low, t.low))};

  const Word right = select(is_diagonal, 0.5, select(is_steep, squared.constant(1), 0));
  const Word quarters = select(is_left, 2 - right, right);
  return ((pair_like(quarters, kHalfPi) * quarters) + select(is_steep ^ is_left, -offset, offset))
      .rounded();
}

/// `sqrt(1 - x * x)`, which is NaN beyond 1.
Pair other_leg(const Word& x) { return sqrt(-square_minus_one(x)); }

}  // namespace

Word atan2(const Word& y, const Word& x) {
  const Word height = abs(y);
  const Word width = abs(x);
  const Word size = maximum(height, width);
  const Word scale = scale_for_quotients(size);
  // Beside an infinity, which counts as 1, a finite number counts as 0.
  const auto side = [&](const Word& length) {
    return select(size == kInfinity, select(length == kInfinity, size.constant(1), 0),
                  length * scale);
  };
  const Word angle =
      angle_of(as_pair(side(height)), as_pair(select(size == 0, 1, side(width))), has_sign(x));
  return times_sign(angle, y);
}

Word atan(const Word& x) { return atan2(x, x.constant(1)); }

Word asin(const Word& x) {
  return times_sign(angle_of(as_pair(abs(x)), other_leg(x), x.constant(false, DType::bool_)), x);
}

Word acos(const Word& x) { return angle_of(other_leg(x), as_pair(abs(x)), x < 0); }

Word hypot(const Word& a, const Word& b) {
  const Word large = maximum(abs(a), abs(b));
  const Word scale = scale_for_squares(large);
  const Word x = large * scale;
  const Word y = minimum(abs(a), abs(b)) * scale;
  return select(is_infinite(a) | is_infinite(b), kInfinity, sqrt(fma(x, x, y * y)) / scale);
}

}  // namespace samebits::ops
