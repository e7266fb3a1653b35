// The elementary functions of complex numbers. The inverse ones follow Kahan, "Branch cuts for
// complex elementary functions" (1987).

#include <numbers>

#include "ops/complex.h"
#include "ops/elementary.h"

namespace samebits::ops::complex {
namespace {

Word has_infinity(const Complex& z) { return is_infinite(z.real) | is_infinite(z.imag); }

/// Exchanging the parts before and after turns sinh into sin, and so on for the odd functions.
Complex mirrored(const Complex& z) { return {z.imag, z.real}; }

/// `x` where it is zero, even beside a NaN, and else `other`.
Word keeping_zero(const Word& x, const Word& other) { return select(x == 0, x, other); }

/// `part`, but infinite where `z` lies infinitely far out in no known direction.
Word keeping_infinity(const Complex& z, const Word& part) {
  return select(is_infinite(z.real) & ~is_finite(z.imag), kInfinity, part);
}

Complex exp_from(const Complex& z, const Circular& turn) {
  const Scaled length = scaled_exp(z.real);
  const Word vanishes = (z.real == -kInfinity) & ~is_finite(z.imag);
  return {select(vanishes, 0, keeping_infinity(z, length.times(turn.cos))),
          select(vanishes, 0, keeping_zero(z.imag, length.times(turn.sin)))};
}

/// The logarithm of the length of (x, y), with all its digits near 1 too.
Word log_of_length(const Pair& x, const Word& y) {
  const Word bound = maximum(abs(x.high), abs(y));
  const Word scale = scale_for_squares(bound);
  const Pair a = {x.high * scale, x.low * scale};
  const Word b = y * scale;
  const Word scaling = y.constant(FloatFormat(y).square_shift() * std::numbers::ln2);
  const Word offset = select(scale == 1, 0, select(scale < 1, scaling, -scaling));
  const Word regular =
      fma(precise_log(normalised((a * a) + exact_product(b, b))).rounded(), 0.5, offset);
  return select(has_infinity({x.high, y}), kInfinity, with_log_special_cases(bound, regular));
}

/// With asin(z) as u + vj: a multiple of (sin u, cos u), and the size of v.
struct Arc {
  Word sine;
  Word cosine;
  Word growth;
};

Arc arc_of(const Complex& z) {
  // Far out, where 1 does not count, z is scaled down.
  const Word bound = bound_of(z);
  const Word is_far = bound > 0x1p100;
  const Word scale = select(is_far, bound.constant(0.125), 1);
  const Word sine = z.real * scale;
  const Word x = abs(sine);
  const Word y = abs(z.imag) * scale;
  const Complex below = sqrt({1 - x, y});
  const Complex above = sqrt({1 + x, y});
  const Word cosine = fma(below.real, above.real, below.imag * above.imag);
  const Word growth = ops::asinh(fma(below.real, above.imag, below.imag * above.real));
  return {
      sine, select(x == 0, 1, select(is_finite(bound), cosine, y)),
      select(has_infinity(z), kInfinity, select(is_far, growth + (3 * std::numbers::ln2), growth))};
}

}  // namespace

Complex sqrt(const Complex& z) {
  const auto& [x, y] = z;
  const Word scale = scale_for_squares(bound_of(z));
  const Word size = abs(x) * scale;
  const Word root = ops::sqrt((size + hypot(size, y * scale)) * 0.5) / ops::sqrt(scale);
  const Word is_vertical = is_infinite(y);
  const Word greater = select(is_vertical, kInfinity, root);
  const Word lesser = select(is_vertical, kInfinity, keeping_zero(root, abs(y) / (root + root)));
  const Word is_left = x < 0;
  return {select(is_left, lesser, greater), times_sign(select(is_left, greater, lesser), y)};
}

Complex exp(const Complex& z) { return exp_from(z, circular(z.imag)); }

Complex expm1(const Complex& z) {
  const Circular turn = circular(z.imag);
  const auto& [sine, cosine] = turn;
  const Complex power = exp_from(z, turn);
  const Word versine = select(cosine > 0, sine * sine / (1 + cosine), 1 - cosine);
  const Word near_zero = fma(ops::expm1(z.real), cosine, 0 - versine);
  return {select(abs(z.real) < 1, near_zero, power.real - 1), power.imag};
}

Complex log(const Complex& z) {
  return {log_of_length(as_pair(z.real), z.imag), atan2(z.imag, z.real)};
}

Complex log1p(const Complex& z) {
  const Pair x = exact_sum(z.real, z.real.constant(1));
  return {log_of_length(x, z.imag), atan2(z.imag, x.high)};
}

Complex log2(const Complex& z) {
  return log(z).each([](const Word& x) { return x / std::numbers::ln2; });
}

Complex log10(const Complex& z) {
  return log(z).each([](const Word& x) { return x / std::numbers::ln10; });
}

Complex pow(const Complex& base, const Complex& exponent) {
  const Word zero = base.real.constant(0);
  const Complex power =
      select(is_zero(base) & (exponent.real > 0), {zero, zero}, exp(exponent * log(base)));
  return select(is_zero(exponent), {zero.constant(1), zero}, power);
}

Complex sinh(const Complex& z) {
  const auto [odd, even] = hyperbolic(z.real);
  const auto [sine, cosine] = circular(z.imag);
  const Word real = select((z.real == 0) & is_nan(cosine), z.real, odd.times(cosine));
  return {keeping_infinity(z, real), keeping_zero(z.imag, even.times(sine))};
}

Complex cosh(const Complex& z) {
  const auto [odd, even] = hyperbolic(z.real);
  const auto [sine, cosine] = circular(z.imag);
  const Word imag = odd.times(sine);
  return {keeping_infinity(z, even.times(cosine)),
          select(((z.real == 0) | (z.imag == 0)) & is_nan(imag), 0, imag)};
}

// (sinh x cosh x + j sin y cos y) / (sinh^2 x + cos^2 y), in which nothing cancels.
Complex tanh(const Complex& z) {
  const auto [odd, even] = hyperbolic(z.real);
  const auto [sine, cosine] = circular(z.imag);
  const Word fading = odd.whole * -2;
  const Word divisor = (odd.value * odd.value) + scaled(cosine * cosine, fading);
  const Complex regular = {keeping_zero(z.real, odd.value * even.value / divisor),
                           keeping_zero(z.imag, scaled(sine * cosine / divisor, fading))};
  const Complex limit = {times_sign(sine.constant(1), z.real),
                         times_sign(sine.constant(0), z.imag)};
  return select(is_infinite(z.real), limit, regular);
}

Complex sin(const Complex& z) { return mirrored(sinh(mirrored(z))); }

Complex cos(const Complex& z) { return cosh({-z.imag, z.real}); }

Complex tan(const Complex& z) { return mirrored(tanh(mirrored(z))); }

Complex asin(const Complex& z) {
  const auto [sine, cosine, growth] = arc_of(z);
  return {atan2(sine, cosine), times_sign(growth, z.imag)};
}

Complex acos(const Complex& z) {
  const auto [sine, cosine, growth] = arc_of(z);
  return {atan2(cosine, sine), times_sign(growth, -z.imag)};
}

Complex asinh(const Complex& z) { return mirrored(asin(mirrored(z))); }

Complex acosh(const Complex& z) {
  const auto [sine, cosine, growth] = arc_of(z);
  return {growth, times_sign(atan2(cosine, sine), z.imag)};
}

Complex atanh(const Complex& z) {
  const Word x = abs(z.real);
  const Word y = abs(z.imag);
  const Word distance = hypot(1 - x, y);
  // The quotient overflows near the pole. Halving keeps the distance finite far out.
  const Word half = select(distance < kInfinity, distance * 0.5, hypot(x * 0.5, y * 0.5));
  const Word regular = ops::log1p(x / half / half) * 0.25;
  const Word near_pole = (std::numbers::ln2 - ops::log(distance)) * 0.5;
  const Word real =
      select((x == 0) | has_infinity(z), 0, select(distance < 0x1p-60, near_pole, regular));
  const Word angle = atan2(y + y, fma(1 - x, 1 + x, -(y * y))) * 0.5;
  const Word imag = select((distance > 0x1p60) & (y >= 0), std::numbers::pi / 2, angle);
  return {times_sign(real, z.real), times_sign(imag, z.imag)};
}

Complex atan(const Complex& z) { return mirrored(atanh(mirrored(z))); }

}  // namespace samebits::ops::complex
