// Comparisons, tests, selection, and logical and bitwise operations.

#include <samebits/ops.h>

#include "ops/complex.h"
#include "ops/elementwise.h"
#include "ops/floats.h"
#include "ops/scalars.h"

namespace samebits {

using namespace ops;

namespace {

/// What a comparison gives when its operands differ and the first is, or is not, the lesser.
bool outcome(Operation comparison, bool first_is_less) {
  return comparison == Operation::not_equal || (comparison != Operation::equal && first_is_less);
}

bool is_signed_against_uint64(const Operand& a, const Operand& b) {
  return a.scalar() == nullptr && b.scalar() == nullptr && is_signed_integer(a.array().dtype()) &&
         b.array().dtype() == DType::uint64;
}

/// Integers compare by value, even where no dtype holds both sides.
Array comparison(Name name, Operation operation, const Operand& a, const Operand& b) {
  const Elementwise operands(name, {&a, &b});
  const bool first_is_signed = is_signed_against_uint64(a, b);
  if (first_is_signed || is_signed_against_uint64(b, a)) {
    const Word x = operands.word(a, DType::uint64);
    const Word y = operands.word(b, DType::uint64);
    const Word is_negative = (first_is_signed ? x : y).cast(DType::int64) < 0;
    return select(is_negative, outcome(operation, first_is_signed), compare(operation, x, y))
        .array();
  }
  const DType dtype = common_dtype(name, {&a, &b});
  if (is_complex(dtype) && (operation == Operation::equal || operation == Operation::not_equal)) {
    const Complex x = Complex::of(operands.array(a, dtype));
    const Complex y = Complex::of(operands.array(b, dtype));
    const Word is_equal = (x.real == y.real) & (x.imag == y.imag);
    return (operation == Operation::equal ? is_equal : ~is_equal).array();
  }
  require_real(name, dtype);
  if (is_integer(dtype) && (a.scalar() == nullptr) != (b.scalar() == nullptr)) {
    const bool scalar_is_first = a.scalar() != nullptr;
    const Scalar scalar = scalar_is_first ? *a.scalar() : *b.scalar();
    if (!fits(scalar, dtype)) {
      const bool first_is_less = scalar_is_first == (scalar.real() < 0);
      return operands.array(outcome(operation, first_is_less), DType::bool_);
    }
  }
  return compare(operation, operands.word(a, dtype), operands.word(b, dtype)).array();
}

/// `greater` reports its operands in the caller's order.
Array reversed_comparison(Name name, Operation operation, const Operand& a, const Operand& b) {
  [[maybe_unused]] const Elementwise checked(name, {&a, &b});
  return comparison(name, operation, b, a);
}

Array logical(Name name, Operation operation, const Operand& a, const Operand& b) {
  const Elementwise operands(name, {&a, &b});
  const Word x(operands.array(a, DType::bool_));
  const Word y(operands.array(b, DType::bool_));
  return apply(operation, x, y).array();
}

Array bitwise(Name name, Operation operation, const Operand& a, const Operand& b) {
  const DType dtype = common_dtype(name, {&a, &b});
  if (dtype == DType::bool_) return logical(name, operation, a, b);
  require_integer(name, dtype);
  return on_words(name, a, b, dtype, operation);
}

Array shift(Name name, Operation operation, const Operand& x, const Operand& count) {
  const DType dtype = numeric_dtype(common_dtype(name, {&x, &count}));
  require_integer(name, dtype);
  return on_words(name, x, count, dtype, operation);
}

/// Whether a float, or either part of a complex number, is of some class. No integer is.
Array is_in_class(const Array& x, Word (*test)(const Word&)) {
  if (is_float(x.dtype())) return test(widen(x)).array();
  if (!is_complex(x.dtype())) return zeros_like(x, DType::bool_);
  const Complex z = Complex::of(x);
  return (test(z.real) | test(z.imag)).array();
}

}  // namespace

Array equal(const Operand& a, const Operand& b) {
  return comparison("equal", Operation::equal, a, b);
}

Array not_equal(const Operand& a, const Operand& b) {
  return comparison("not_equal", Operation::not_equal, a, b);
}

Array less(const Operand& a, const Operand& b) { return comparison("less", Operation::less, a, b); }

Array less_equal(const Operand& a, const Operand& b) {
  return comparison("less_equal", Operation::less_equal, a, b);
}

Array greater(const Operand& a, const Operand& b) {
  return reversed_comparison("greater", Operation::less, a, b);
}

Array greater_equal(const Operand& a, const Operand& b) {
  return reversed_comparison("greater_equal", Operation::less_equal, a, b);
}

Array signbit(const Array& x) {
  require_real("signbit", x.dtype());
  if (is_half(x.dtype())) return (to_bits(x) >= 0x8000).array();
  return is_float(x.dtype()) ? has_sign(Word(x)).array() : less(x, 0);
}

Array isnan(const Array& x) { return is_in_class(x, is_nan); }

Array isinf(const Array& x) { return is_in_class(x, is_infinite); }

Array isfinite(const Array& x) {
  if (is_complex(x.dtype())) return is_finite(bound_of(Complex::of(x))).array();
  return is_float(x.dtype()) ? is_finite(widen(x)).array() : ones_like(x, DType::bool_);
}

Array logical_and(const Operand& a, const Operand& b) {
  return logical("logical_and", Operation::bit_and, a, b);
}

Array logical_or(const Operand& a, const Operand& b) {
  return logical("logical_or", Operation::bit_or, a, b);
}

Array logical_xor(const Operand& a, const Operand& b) {
  return logical("logical_xor", Operation::bit_xor, a, b);
}

Array logical_not(const Array& x) { return (~Word(astype(x, DType::bool_))).array(); }

Array where(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  const DType dtype = common_dtype("where", {&if_true, &if_false});
  const Elementwise operands("where", {&condition, &if_true, &if_false});
  return select(Word(operands.array(condition, DType::bool_)), Word(operands.array(if_true, dtype)),
                Word(operands.array(if_false, dtype)))
      .array();
}

Array bitwise_and(const Operand& a, const Operand& b) {
  return bitwise("bitwise_and", Operation::bit_and, a, b);
}

Array bitwise_or(const Operand& a, const Operand& b) {
  return bitwise("bitwise_or", Operation::bit_or, a, b);
}

Array bitwise_xor(const Operand& a, const Operand& b) {
  return bitwise("bitwise_xor", Operation::bit_xor, a, b);
}

Array bitwise_invert(const Array& x) {
  if (x.dtype() == DType::bool_) return logical_not(x);
  require_integer("bitwise_invert", x.dtype());
  return narrow(~widen(x), x.dtype());
}

Array bitwise_left_shift(const Operand& x, const Operand& count) {
  return shift("bitwise_left_shift", Operation::shift_left, x, count);
}

Array bitwise_right_shift(const Operand& x, const Operand& count) {
  return shift("bitwise_right_shift", Operation::shift_right, x, count);
}

}  // namespace samebits
