// exp and log, and the functions that are made of them.

#include <numbers>

#include "ops/coefficients.h"
#include "ops/elementary.h"
#include "ops/fast.h"
#include "ops/pair.h"

namespace samebits::ops {
namespace {

constexpr double kLn2High = high_part(std::numbers::ln2);
constexpr double kLn2Low = low_part(std::numbers::ln2);

constexpr int kFractionBits = 23;
constexpr int kExponentBias = 127;

/// Adding this rounds a small float to a whole number, which then stands in the sum's low bits.
constexpr double kRounder = 0x1.8p23;
constexpr int32_t kRounderBits = 0x4B400000;

/// Beyond this size of argument, exp is zero or infinite.
constexpr double kExpLimit = 128;

/// An argument of exp as `whole * ln(2) + rest`.
struct Reduced {
  Word whole;
  Word rest;    ///< Exact, but still without the part `whole * kLn2Low`.
  Word biased;  ///< A uint32 whose low bits are `whole` plus the bias asked for.
};

Reduced reduce_by_ln2(const Word& x, int bias) {
  const Word rounded = fma(x, std::numbers::log2e, kRounder + bias);
  const Word whole = rounded - (kRounder + bias);
  return {whole, fma(whole, -kLn2High, x), rounded.bitcast(DType::uint32)};
}

/// `scale * exp(x)` for |x| <= ln(2) / 2. The scale is a power of two, which costs nothing.
Word exp_near_zero(const Word& x, float scale) {
  std::array<float, kExp.size() + 2> coefficients = {scale, scale};
  for (size_t i = 0; i < kExp.size(); ++i) coefficients[i + 2] = kExp[i] * scale;
  return polynomial(x, coefficients);
}

/// `exp(x + *correction)`, where the correction, if any, is tiny.
Word exp_corrected(const Word& x, const Word* correction) {
  const auto [whole, rest, biased] =
      reduce_by_ln2(minimum(maximum(x, -kExpLimit), kExpLimit), 2 * kExponentBias);
  const Word small =
      correction != nullptr ? rest + fma(whole, -kLn2Low, *correction) : fma(whole, -kLn2Low, rest);
  // Each half of 2^whole is a normal number, so only the last product rounds.
  const Word half = (biased >> 1) << kFractionBits;
  const Word other_half = (biased << kFractionBits) - half;
  return exp_near_zero(small, 1) * half.bitcast(DType::float32) *
         other_half.bitcast(DType::float32);
}

/// `2^(whole + rest)`, where the low bits of `rounded` are `whole` with the exponent's bias.
Word power_of_two(const Word& rounded, const Word& rest, std::span<const float> coefficients) {
  return fma(polynomial(rest, coefficients), rest, 1) *
         (rounded.bitcast(DType::uint32) << kFractionBits).bitcast(DType::float32);
}

Word rough_exp(const Word& x) { return apply(Operation::rough_exp2, x * std::numbers::log2e); }

/// A positive finite number as `2^exponent * (1 + fraction)`. Both are floats.
struct Normalised {
  Word exponent;
  Word fraction;
};

/// `1 + fraction` lies between the float with the bits `least` and twice that.
Normalised normalise(const Word& x, int32_t least) {
  const Word is_subnormal = x < 0x1p-126;
  const Word bits = select(is_subnormal, x * 0x1p23, x).bitcast(DType::int32);
  const Word exponent = (bits - least) >> kFractionBits;
  const Word significand = (bits - (exponent << kFractionBits)).bitcast(DType::float32);
  const Word offset = select(is_subnormal, x.constant(kRounder + kFractionBits), kRounder);
  return {(exponent + kRounderBits).bitcast(DType::float32) - offset, significand - 1};
}

/// `regular` where `x` is positive and finite, and else the logarithm of `x`.
Word with_log_special_cases(const Word& x, const Word& regular) {
  const Word not_positive = select(x == 0, x.constant(-kInfinity), kNan);
  return select(x > 0, select(x < kInfinity, regular, kInfinity), not_positive);
}

/// The logarithm of a positive finite number to about 33 bits, as 2 atanh(f / (2 + f)).
Pair precise_log(const Word& x) {
  constexpr int32_t kRootOfHalf = 0x3F3504F3;
  const auto [exponent, f] = normalise(x, kRootOfHalf);
  const Word inverse = 1 / (f + 2);
  const Word ratio = f * inverse;
  const Pair s = {ratio, fma(-ratio, f, fma(ratio, -2, f)) * inverse};
  const Pair squared = s * s;
  const Word tail = fma(squared.high, polynomial(squared.high, kAtanh), low_part(1.0 / 3));
  const Pair series = exact_ordered_sum(x.constant(high_part(1.0 / 3)), tail);
  const Pair atanh = s + (s * squared * series);
  const Pair ln2 = {x.constant(kLn2High), x.constant(kLn2Low)};
  return (ln2 * exponent) + Pair{atanh.high * 2, atanh.low * 2};
}

/// `magnitude` with the sign of `x`, which is not zero. A NaN stays as it is.
Word with_sign_of(const Word& x, const Word& magnitude) {
  return select(x < 0, -magnitude, magnitude);
}

}  // namespace

Word exp(const Word& x) { return approximates(x) ? rough_exp(x) : exp_corrected(x, nullptr); }

Word exp_of_nonpositive(const Word& x) {
  if (approximates(x)) return rough_exp(x);
  // Here 2^(whole + 64) is always normal, and the polynomial takes the other factor.
  const auto [whole, rest, biased] = reduce_by_ln2(maximum(x, -kExpLimit), kExponentBias + 64);
  return exp_near_zero(fma(whole, -kLn2Low, rest), 0x1p-64F) *
         (biased << kFractionBits).bitcast(DType::float32);
}

Word exp2_of_nonpositive(const Word& x) {
  if (approximates(x)) return apply(Operation::rough_exp2, x);
  const Word clamped = maximum(x, -kExponentBias);
  const Word rounded = clamped + (kRounder + kExponentBias);
  return power_of_two(rounded, clamped - (rounded - (kRounder + kExponentBias)), kExp2);
}

Word short_exp_of_nonpositive(const Word& x) {
  if (approximates(x)) return rough_exp(x);
  const Word clamped = maximum(x, -kExponentBias * std::numbers::ln2);
  const Word rounded = fma(clamped, std::numbers::log2e, kRounder + kExponentBias);
  const Word rest = fma(clamped, std::numbers::log2e, (kRounder + kExponentBias) - rounded);
  return power_of_two(rounded, rest, kShortExp2);
}

Word log(const Word& x) {
  if (approximates(x)) return apply(Operation::rough_log2, x) * std::numbers::ln2;
  constexpr int32_t kTwoThirds = 0x3F2AAAAB;
  const auto [exponent, f] = normalise(x, kTwoThirds);
  const Word of_significand = fma(polynomial(f, kLog) * f, f, f);
  return with_log_special_cases(x, fma(exponent, kLn2High, of_significand));
}

Word pow(const Word& base, const Word& exponent) {
  const Math exact(Tier::exact);
  const Word size = abs(base);
  const Pair logarithm = precise_log(size);
  const Pair product = Pair{with_log_special_cases(size, logarithm.high), logarithm.low} * exponent;
  const Word correction = select(abs(product.high) < kExpLimit, product.low, 0);
  const Word magnitude = exp_corrected(product.high, &correction);

  const Word is_whole = floor(exponent) == exponent;
  const Word is_odd = is_whole & (floor(exponent * 0.5) * 2 != exponent);
  const Word power = select(is_odd & has_sign(base), magnitude * -1, magnitude);
  const Word is_complex = (base < 0) & (base > -kInfinity) & ~is_whole;
  const Word is_one = (exponent == 0) | (base == 1) | ((size == 1) & (abs(exponent) == kInfinity));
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
  const Word complement = exp_of_nonpositive(polynomial(minimum(size, 4) - 1, kLogErfc));
  return select(size < 1, near_zero, with_sign_of(x, 1 - complement));
}

}  // namespace samebits::ops
