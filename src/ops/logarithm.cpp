// log, and the functions that are made of it.

#include <numbers>

#include "ops/coefficients.h"
#include "ops/elementary.h"
#include "ops/fast.h"
#include "ops/scalars.h"

namespace samebits::ops {
namespace {

/// A positive finite number as `2^exponent * (1 + fraction)`. Both are floats.
struct Normalised {
  Word exponent;
  Word fraction;
};

/// `1 + fraction` lies between `least` and twice that.
Normalised normalise(const Word& x, double least) {
  const FloatFormat format(x);
  const int shift = format.fraction;
  const Word is_subnormal = x < std::ldexp(1.0, 1 - format.bias);
  const Word bits = select(is_subnormal, x * std::ldexp(1.0, shift), x).bitcast(format.signed_bits);
  const Word exponent = (bits - bits_of(least, x.dtype())) >> shift;
  const Word significand = (bits - (exponent << shift)).bitcast(x.dtype());
  const Word offset = select(is_subnormal, x.constant(format.rounder() + shift), format.rounder());
  const Word rounded = (exponent + bits_of(format.rounder(), x.dtype())).bitcast(x.dtype());
  return {rounded - offset, significand - 1};
}

Word log_times(const Word& x, const Table& factor) {
  return with_log_special_cases(x, (precise_log(x) * pair_like(x, factor)).rounded());
}

/// `log(size + sqrt(radicand))`, where the radicand is within 1 of the square of `size`.
Word area(const Word& size, const Pair& radicand) {
  const Word is_large = size > 1 / FloatFormat(size).tiny();
  const Pair logarithm = precise_log(select(is_large, as_pair(size), sqrt(radicand) + size));
  const Word doubling = select(is_large, size.constant(std::numbers::ln2), 0);
  return select(size == kInfinity, size, logarithm.high + (logarithm.low + doubling));
}

/// An odd function with slope 1 at zero, from its value at the size of `x`.
Word odd_function(const Word& x, const Word& of_size) {
  return select(abs(x) < FloatFormat(x).tiny(), x, times_sign(of_size, x));
}

}  // namespace

Word with_log_special_cases(const Word& x, const Word& regular) {
  const Word not_positive = select(x == 0, x.constant(-kInfinity), kNan);
  return select(x > 0, select(x < kInfinity, regular, kInfinity), not_positive);
}

// log(1 + f) is 2 atanh(f / (2 + f)).
Pair precise_log(const Word& x) {
  const auto [exponent, f] = normalise(x, std::numbers::sqrt2 / 2);
  const Word inverse = 1 / (f + 2);
  const Word ratio = f * inverse;
  const Pair s = {ratio, fma(-ratio, f, fma(ratio, -2, f)) * inverse};
  const Pair squared = s * s;
  const Pair third = pair_like(x, kThird);
  const Word tail = fma(squared.high, polynomial(squared.high, kAtanh), third.low);
  const Pair atanh = s + (s * squared * exact_ordered_sum(third.high, tail));
  return (pair_like(x, kLn2) * exponent) + Pair{atanh.high * 2, atanh.low * 2};
}

Pair precise_log(const Pair& x) {
  const Word rest = x.low / x.high;
  return precise_log(x.high) + Pair{rest, rest * rest * -0.5};
}

Word log(const Word& x) {
  if (approximates(x)) return apply(Operation::rough_log2, x) * std::numbers::ln2;
  // Without a division, float64 would need a polynomial of over twenty terms.
  if (FloatFormat(x).is_wide) return with_log_special_cases(x, precise_log(x).rounded());
  const auto [exponent, f] = normalise(x, 2.0 / 3);
  const Word of_significand = fma(polynomial(f, kLog) * f, f, f);
  return with_log_special_cases(x, fma(exponent, std::numbers::ln2, of_significand));
}

Word log2(const Word& x) { return log_times(x, kLog2OfE); }

Word log10(const Word& x) { return log_times(x, kLog10OfE); }

Word log1p(const Word& x) {
  const Pair total = exact_sum(x, x.constant(1));
  return select(x == 0, x, with_log_special_cases(total.high, precise_log(total).rounded()));
}

Word asinh(const Word& x) {
  return odd_function(x, area(abs(x), exact_product(x, x) + x.constant(1)));
}

Word acosh(const Word& x) { return select(x >= 1, area(x, square_minus_one(x)), kNan); }

Word atanh(const Word& x) {
  const Word size = abs(x);
  const Word one = x.constant(1);
  const Pair ratio = exact_ordered_sum(one, size) / exact_ordered_sum(one, -size);
  const Word at_edge = select(size == 1, x.constant(kInfinity), kNan);
  return odd_function(x, select(size < 1, precise_log(ratio).rounded() * 0.5, at_edge));
}

}  // namespace samebits::ops
