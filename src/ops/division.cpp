// Floor division and its remainder, with NumPy's results.

#include <samebits/ops.h>

#include "ops/elementwise.h"
#include "ops/pair.h"
#include "ops/rules.h"
#include "ops/scalars.h"

namespace samebits {

using namespace ops;

namespace {

/// A positive float as a whole `significand`, held in a float, times a power of two that grows
/// with the integer `exponent`.
struct Decomposed {
  Word significand;
  Word exponent;
};

Decomposed decompose(const Word& x) {
  const int fraction = precision_of(x.dtype()) - 1;
  const Word bits = x.bitcast(x.dtype() == DType::float32 ? DType::int32 : DType::int64);
  const Word exponent = maximum(bits >> fraction, 1) - 1;
  return {(bits - (exponent << fraction)).cast(x.dtype()), exponent.cast(DType::int32)};
}

/// A whole number congruent to `x` and within about half the modulus of zero. It is exact while the
/// quotient fits a significand.
Word residue(const Word& x, const Word& modulus) { return fma(-round(x / modulus), modulus, x); }

/// A whole number congruent to the product of two residues, and smaller than the modulus.
Word modular_product(const Word& a, const Word& b, const Word& modulus) {
  const Pair product = exact_product(a, b);
  return residue(product.high, modulus) + product.low;
}

/// The residue of 2^exponent, for any difference of two floats' exponents, by repeated squaring.
Word modular_power_of_two(const Word& exponent, const Word& modulus) {
  // The exponent's bits above these give a power that fits a significand.
  const int squarings = modulus.dtype() == DType::float32 ? 4 : 6;
  const Word start = exponent.constant(1, DType::uint32)
                     << (exponent >> squarings).cast(DType::uint32);
  Word power = residue(start.cast(modulus.dtype()), modulus);
  for (int bit = squarings - 1; bit >= 0; --bit) {
    const Word squared = modular_product(power, power, modulus);
    power = residue(select((exponent & (1 << bit)) != 0, squared + squared, squared), modulus);
  }
  return power;
}

/// C's fmod, which is exact. With a = m * 2^i and b = n * 2^j, it is (m * 2^(i-j) mod n) * 2^j, so
/// modular exponentiation replaces the usual loop over the exponents' difference.
Word truncated_remainder(const Word& a, const Word& b) {
  const Math exact(Tier::exact);
  const Word a_size = abs(a);
  const Word b_size = abs(b);
  const Decomposed dividend = decompose(a_size);
  const Decomposed divisor = decompose(b_size);
  const Word& modulus = divisor.significand;
  const Word power = modular_power_of_two(dividend.exponent - divisor.exponent, modulus);
  const Word rest = modular_product(residue(dividend.significand, modulus), power, modulus);
  const Word size = select(rest < 0, rest + modulus, rest) * (b_size / modulus);
  const Word result = select(a_size < b_size, a, select(a < 0, -size, size));
  return select(is_finite(a) & (b_size > 0), result, kNan);
}

/// Whether flooring takes the quotient one below the truncated one, which left `rest`.
Word steps_down(const Word& rest, const Word& b) {
  return ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0));
}

Word signed_zero(const Word& sign) { return select(has_sign(sign), sign.constant(-0.0), 0); }

Word float_quotient(const Word& a, const Word& b) {
  const Word rest = truncated_remainder(a, b);
  const Word truncated = (a - rest) / b;
  const Word near_whole = select(steps_down(rest, b), truncated - 1, truncated);
  const Word below = floor(near_whole);
  const Word whole = select(near_whole - below > 0.5, below + 1, below);
  const Word ratio = a / b;
  const Word quotient = select(b == 0, ratio, select(near_whole == 0, signed_zero(ratio), whole));
  return Word(without_derivative(quotient.array()));
}

Word float_remainder(const Word& a, const Word& b) {
  const Word rest = truncated_remainder(a, b);
  const Word result =
      select(rest == 0, signed_zero(b), select(steps_down(rest, b), rest + b, rest));
  return Word(
      derived_like(result.array(), [&] { return (a - (float_quotient(a, b) * b)).array(); }));
}

Word integer_quotient(const Word& a, const Word& b) {
  Word truncated = a / b;
  if (is_unsigned_integer(a.dtype())) return truncated;
  return select(steps_down(a - (truncated * b), b), truncated - 1, truncated);
}

Word integer_remainder(const Word& a, const Word& b) {
  return select(b == 0, 0, a - (integer_quotient(a, b) * b));
}

}  // namespace

Array floor_divide(const Operand& a, const Operand& b) {
  const DType dtype = numeric_dtype(common_dtype("floor_divide", {&a, &b}));
  return on_words("floor_divide", a, b, dtype, is_float(dtype) ? float_quotient : integer_quotient);
}

Array remainder(const Operand& a, const Operand& b) {
  const DType dtype = numeric_dtype(common_dtype("remainder", {&a, &b}));
  return on_words("remainder", a, b, dtype, is_float(dtype) ? float_remainder : integer_remainder);
}

}  // namespace samebits
