// exp, and the functions that are made of it.

#include <numbers>
#include <vector>

#include "ops/coefficients.h"
#include "ops/elementary.h"
#include "ops/fast.h"

namespace samebits::ops {
namespace {

/// Beyond this size of argument, exp is zero or infinite.
double exp_limit(const Word& x) { return FloatFormat(x).bias + 1; }

/// An argument of exp as `whole * ln(2) + rest`.
struct Reduced {
  Word whole;
  Word rest;     ///< Exact, but still without `whole` times the low part of ln(2).
  Word rounded;  ///< Its low bits are `whole` plus the bias asked for.
};

Reduced reduce_by_ln2(const Word& x, int bias) {
  const double rounder = FloatFormat(x).rounder() + bias;
  const Word rounded = fma(x, std::numbers::log2e, rounder);
  const Word whole = rounded - rounder;
  return {whole, fma(whole, -kLn2.like(x)[0], x), rounded};
}

/// What `rest` still lacks, plus `addend`.
Word plus_low_part(const Word& whole, const Word& addend) {
  return fma(whole, -kLn2.like(whole)[1], addend);
}

/// `scale * exp(x)` for |x| <= ln(2) / 2. The scale is a power of two, which costs nothing.
Word exp_near_zero(const Word& x, double scale) {
  std::vector<double> coefficients = {scale, scale};
  for (const double coefficient : kExp.like(x)) coefficients.push_back(coefficient * scale);
  return polynomial(x, coefficients);
}

/// `exp(x + *correction)`, where the correction, if any, is tiny.
Word exp_corrected(const Word& x, const Word* correction) {
  const FloatFormat format(x);
  const auto [whole, rest, rounded] =
      reduce_by_ln2(minimum(maximum(x, -exp_limit(x)), exp_limit(x)), 2 * format.bias);
  const Word small =
      correction != nullptr ? rest + plus_low_part(whole, *correction) : plus_low_part(whole, rest);
  // Each half of 2^whole is a normal number, so only the last product rounds.
  const Word biased = rounded.bitcast(format.unsigned_bits);
  const Word half = (biased >> 1) << format.fraction;
  const Word other_half = (biased << format.fraction) - half;
  return exp_near_zero(small, 1) * half.bitcast(x.dtype()) * other_half.bitcast(x.dtype());
}

/// `2^(whole + rest)`, where the low bits of `rounded` are `whole` with the exponent's bias.
Word exp2_from(const Word& rounded, const Word& rest, const Table& coefficients) {
  return fma(polynomial(rest, coefficients), rest, 1) * rounded_power_of_two(rounded);
}

Word rough_exp(const Word& x) { return apply(Operation::rough_exp2, x * std::numbers::log2e); }

/// An exponential as `2^whole * (1 + excess)`, with an excess that is accurate however small.
struct Growth {
  Pair excess;
  Word whole;

  [[nodiscard]] Pair significand() const {
    const Pair total = exact_ordered_sum(whole.constant(1), excess.high);
    return {total.high, total.low + excess.low};
  }
};

Growth growth_of(const Pair& x) {
  // Even the least subnormal times exp(limit) overflows.
  const double limit = 1.6 * exp_limit(x.high);
  const auto [whole, rest, rounded] = reduce_by_ln2(minimum(maximum(x.high, -limit), limit), 0);
  const Pair r = exact_sum(rest, plus_low_part(whole, select(abs(x.high) < limit, x.low, 0)));
  const Word tail = fma(r.high * r.high, polynomial(r.high, kExpm1), fma(r.low, r.high, r.low));
  return {exact_ordered_sum(r.high, tail), whole};
}

/// `2^whole`, or some other power of two where that is lost beside 1 anyway.
Word fading_power_of_two(const Word& whole) { return power_of_two(maximum(whole, -100)); }

/// `magnitude` with the sign of `x`, which is not zero. A NaN stays as it is.
Word with_sign_of(const Word& x, const Word& magnitude) {
  return select(x < 0, -magnitude, magnitude);
}

}  // namespace

Word exp(const Word& x) { return approximates(x) ? rough_exp(x) : exp_corrected(x, nullptr); }

Word exp_of_nonpositive(const Word& x) {
  if (approximates(x)) return rough_exp(x);
  // Here 2^(whole + lift) is always normal, and the polynomial takes the other factor.
  const int bias = FloatFormat(x).bias;
  const int lift = (bias + 1) / 2;
  const auto [whole, rest, rounded] = reduce_by_ln2(maximum(x, -exp_limit(x)), bias + lift);
  return exp_near_zero(plus_low_part(whole, rest), std::ldexp(1.0, -lift)) *
         rounded_power_of_two(rounded);
}

Word exp2_of_nonpositive(const Word& x) {
  if (approximates(x)) return apply(Operation::rough_exp2, x);
  const FloatFormat format(x);
  const double rounder = format.rounder() + format.bias;
  const Word clamped = maximum(x, -format.bias);
  const Word rounded = clamped + rounder;
  return exp2_from(rounded, clamped - (rounded - rounder), kExp2);
}

Word short_exp_of_nonpositive(const Word& x) {
  if (approximates(x)) return rough_exp(x);
  const FloatFormat format(x);
  const double rounder = format.rounder() + format.bias;
  const Word clamped = maximum(x, -format.bias * std::numbers::ln2);
  const Word rounded = fma(clamped, std::numbers::log2e, rounder);
  return exp2_from(rounded, fma(clamped, std::numbers::log2e, rounder - rounded), kShortExp2);
}

Word saturating_short_exp(const Word& x) {
  // Just below 1, floats are this far apart. So `rounded` is 1 less the biased exponent in such
  // units.
  constexpr double kUnit = 0x1p-24;
  const FloatFormat format(x);
  const double rounder = 1 - (format.bias * kUnit);
  const auto saturated = [](const Word& y) { return select(y > 0, minimum(y, 1), 0); };
  const Word rounded = saturated(fma(x, -std::numbers::log2e * kUnit, rounder));
  const Word rest = fma(x, std::numbers::log2e, fma(rounded, 1 / kUnit, -rounder / kUnit));
  const Word power = rounded.bitcast(DType::int32) * -(1 << format.fraction);
  return saturated(fma(polynomial(rest, kShortExp2), rest, 1) * power.bitcast(x.dtype()));
}

Scaled scaled_exp(const Word& x) {
  const Growth growth = growth_of(as_pair(x));
  return {growth.significand().rounded(), growth.whole};
}

Word expm1(const Word& x) {
  const auto [excess, whole] = growth_of(as_pair(maximum(x, -40)));  // From there down it is -1.
  const Pair difference = exact_sum(x.constant(1), -fading_power_of_two(-whole)) + excess;
  return select(x == 0, x, scaled(difference.rounded(), whole));
}

Hyperbolic hyperbolic(const Word& x) {
  const Word size = abs(x);
  const Growth growth = growth_of(as_pair(size));
  const Pair rising = growth.significand();
  const Pair falling = as_pair(fading_power_of_two(growth.whole * -2)) / rising;
  const Word odd = select(size < FloatFormat(x).tiny(), size * 2, (rising - falling).rounded());
  const Word whole = growth.whole - 1;
  return {{times_sign(odd, x), whole}, {(rising + falling).rounded(), whole}};
}

Word sinh(const Word& x) {
  const auto [value, whole] = hyperbolic(x).sinh;
  return scaled(value, whole);
}

Word cosh(const Word& x) {
  const auto [value, whole] = hyperbolic(x).cosh;
  return scaled(value, whole);
}

Word logaddexp(const Word& a, const Word& b) {
  const Word greater = maximum(a, b);
  const Growth growth = growth_of(exact_sum(minimum(a, b), -greater));
  const auto [high, low] = growth.significand();
  const Pair ratio = {scaled(high, growth.whole), scaled(low, growth.whole)};
  const Pair total = precise_log(ratio + a.constant(1)) + greater;
  return select(is_finite(greater), total.rounded(), greater);
}

Word pow(const Word& base, const Word& exponent) {
  const Math exact(Tier::exact);
  const Word size = abs(base);
  const Pair logarithm = precise_log(size);
  const Pair product = Pair{with_log_special_cases(size, logarithm.high), logarithm.low} * exponent;
  const Word correction = select(abs(product.high) < exp_limit(base), product.low, 0);
  const Word magnitude = exp_corrected(product.high, &correction);

  const Word is_whole = floor(exponent) == exponent;
  const Word is_odd = is_whole & (floor(exponent * 0.5) * 2 != exponent);
  const Word power = select(is_odd & has_sign(base), magnitude * -1, magnitude);
  const Word is_complex = (base < 0) & (base > -kInfinity) & ~is_whole;
  const Word is_one = (exponent == 0) | (base == 1) | ((size == 1) & is_infinite(exponent));
  return select(is_one, 1, select(is_complex, kNan, power));
}

Word tanh(const Word& x) {
  if (approximates(x)) return apply(Operation::rough_tanh, x);
  const Word size = abs(x);
  const Word squared = x * x;
  // Adding +0 to the cube lets tanh(-0) come out as -0.
  const Word near_zero = fma(fma(x, squared, 0), polynomial(squared, kTanh), x);
  const Word decay = exp_of_nonpositive(size * -2);
  return select(size < 0.75, near_zero, with_sign_of(x, fma(decay / (decay + 1), -2, 1)));
}

Word erf(const Word& x) {
  const Word size = abs(x);
  const Word near_zero = fma(x, polynomial(x * x, kErf), x);
  const Word clamped = minimum(size, FloatFormat(x).is_wide ? 6 : 4);
  const Word complement = exp_of_nonpositive(polynomial(clamped - 1, kLogErfc));
  return select(size < 1, near_zero, with_sign_of(x, 1 - complement));
}

}  // namespace samebits::ops
