// The public elementary functions, and powers.

#include "ops/elementary.h"

#include <samebits/ops.h>

#include <cmath>

#include "ops/elementwise.h"
#include "ops/scalars.h"

namespace samebits {

using namespace ops;

DType ops::elementary_dtype(Name name, DType dtype) {
  if (dtype == DType::float64) fail_dtype(name, dtype, "float32 or a half type");
  return float_dtype(dtype);
}

namespace {

/// Squares and multiplies, from the exponent's lowest bit.
Word repeated_product(Word base, uint64_t exponent) {
  if (exponent == 0) return base.constant(1);
  for (; exponent % 2 == 0; exponent /= 2) base = base * base;
  Word product = base;
  while ((exponent /= 2) != 0) {
    base = base * base;
    if (exponent % 2 != 0) product = product * base;
  }
  return product;
}

/// The exponents for which plain arithmetic stays within the error bound of `pow`.
bool is_small_whole(double exponent) {
  return exponent >= -1 && exponent <= 4 && exponent == std::floor(exponent);
}

Word small_power(const Word& base, int exponent) {
  if (exponent == -1) return 1 / base;
  if (exponent == 1) return base * 1;  // Makes a NaN canonical.
  return repeated_product(base, exponent);
}

/// The exponent has `width` bits. A negative one gives the power truncated toward zero.
Word integer_power(const Word& base, const Word& exponent, int width) {
  Word product = select((exponent & 1) != 0, base, 1);
  Word square = base;
  for (int bit = 1; bit < width; ++bit) {
    square = square * square;
    product = select((exponent & (uint64_t{1} << bit)) != 0, product * square, product);
  }
  if (is_unsigned_integer(base.dtype())) return product;
  return select((exponent < 0) & (base != 1) & (base != -1), 0, product);
}

uint64_t natural_exponent(Scalar exponent, DType dtype) {
  require_fit("pow", exponent, dtype);
  if (exponent.real() < 0) {
    fail(ErrorKind::value, "pow",
         fmt::format("an integer cannot be raised to the negative power {}", integer_of(exponent)),
         "convert the base to a float with astype");
  }
  return exponent.low_bits();
}

}  // namespace

Array pow(const Operand& base, const Operand& exponent) {
  const DType dtype = numeric_dtype(common_dtype("pow", {&base, &exponent}));
  const Elementwise operands("pow", {&base, &exponent});
  const Word x = operands.word(base, dtype);
  if (const Scalar* scalar = exponent.scalar()) {
    if (is_integer(dtype)) {
      return narrow(repeated_product(x, natural_exponent(*scalar, dtype)), dtype);
    }
    if (is_small_whole(scalar->real())) {
      return narrow(small_power(x, static_cast<int>(scalar->real())), dtype);
    }
  }
  const Word y = operands.word(exponent, dtype);
  if (is_integer(dtype)) return narrow(integer_power(x, y, width_of(dtype)), dtype);
  const DType result = elementary_dtype("pow", dtype);
  return narrow(pow(x, y), result);
}

Array exp(const Array& x) { return in_float32("exp", x, ops::exp); }
Array log(const Array& x) { return in_float32("log", x, ops::log); }
Array sin(const Array& x) { return in_float32("sin", x, ops::sin); }
Array cos(const Array& x) { return in_float32("cos", x, ops::cos); }
Array tanh(const Array& x) { return in_float32("tanh", x, ops::tanh); }
Array erf(const Array& x) { return in_float32("erf", x, ops::erf); }

}  // namespace samebits
