#pragma once

#include <samebits/operand.h>

#include <limits>
#include <span>
#include <utility>

#include "base/operation.h"

/// The notation in which operations are written: each operator on Words is exactly one primitive,
/// with no promotion and no broadcasting, and a number beside a Word is a constant like it.
namespace samebits::ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// The word in which a dtype computes.
constexpr DType word_dtype(DType dtype) {
  if (is_word(dtype)) return dtype;
  if (is_half(dtype)) return DType::float32;
  return is_signed_integer(dtype) ? DType::int32 : DType::uint32;
}

/// The unsigned integer of the same size.
constexpr DType unsigned_dtype(DType dtype) {
  switch (size_of(dtype)) {
    case 1: return DType::uint8;
    case 2: return DType::uint16;
    case 4: return DType::uint32;
    default: return DType::uint64;
  }
}

/// An array of words, or of the bools that comparing them gives.
class Word {
 public:
  explicit Word(Array array) : array_(std::move(array)) {}

  [[nodiscard]] const Array& array() const { return array_; }
  [[nodiscard]] DType dtype() const { return array_.dtype(); }
  [[nodiscard]] const Shape& shape() const { return array_.shape(); }

  /// A constant of this shape and dtype.
  [[nodiscard]] Word constant(Scalar value) const { return constant(value, dtype()); }
  [[nodiscard]] Word constant(Scalar value, DType dtype) const;
  /// Like `constant`, but passed at launch: for a number that follows from a size or from a user's
  /// float, so that kernels do not depend on it.
  [[nodiscard]] Word parameter(Scalar value) const;

  /// The `cast` and `bitcast` primitives, or nothing if the dtype is the same.
  [[nodiscard]] Word cast(DType dtype) const;
  [[nodiscard]] Word bitcast(DType dtype) const;

 private:
  Array array_;
};

/// An argument of a primitive: a Word, which must outlive it, or a number.
class Term {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Term(const Word& word) : word_(&word) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Term(T number) : number_(number) {}
  // NOLINTEND(google-explicit-constructor)

  [[nodiscard]] const Word* word() const { return word_; }
  /// The Word, or the number as a constant like `model`.
  [[nodiscard]] Array like(const Word& model) const {
    return word_ != nullptr ? word_->array() : model.constant(number_).array();
  }

 private:
  const Word* word_ = nullptr;
  Scalar number_ = 0;
};

/// The same values in their word.
Word widen(const Array& x);
/// Rounds or wraps a result to the dtype that was widened.
Array narrow(const Word& x, DType dtype);

/// The bits of an integer or a float, extended with zeros to an unsigned word.
Word to_bits(const Array& x);
/// The inverse of `to_bits`, which drops any higher bits.
Array with_bits(const Word& bits, DType dtype);

Word apply(Operation operation, const Word& x);
Word apply(Operation operation, Term a, Term b);
Word compare(Operation operation, Term a, Term b);
Word fma(Term a, Term b, Term c);
/// At least one of the alternatives is a Word.
Word select(const Word& condition, Term if_true, Term if_false);

inline Word operator+(Term a, Term b) { return apply(Operation::add, a, b); }
inline Word operator-(Term a, Term b) { return apply(Operation::subtract, a, b); }
inline Word operator*(Term a, Term b) { return apply(Operation::multiply, a, b); }
inline Word operator/(Term a, Term b) { return apply(Operation::divide, a, b); }
inline Word operator&(Term a, Term b) { return apply(Operation::bit_and, a, b); }
inline Word operator|(Term a, Term b) { return apply(Operation::bit_or, a, b); }
inline Word operator^(Term a, Term b) { return apply(Operation::bit_xor, a, b); }
inline Word operator<<(Term a, Term b) { return apply(Operation::shift_left, a, b); }
inline Word operator>>(Term a, Term b) { return apply(Operation::shift_right, a, b); }
inline Word operator==(Term a, Term b) { return compare(Operation::equal, a, b); }
inline Word operator!=(Term a, Term b) { return compare(Operation::not_equal, a, b); }
inline Word operator<(Term a, Term b) { return compare(Operation::less, a, b); }
inline Word operator<=(Term a, Term b) { return compare(Operation::less_equal, a, b); }
inline Word operator>(Term a, Term b) { return b < a; }
inline Word operator>=(Term a, Term b) { return b <= a; }
inline Word operator-(const Word& x) { return apply(Operation::negate, x); }
/// Flips every bit of an integer, or negates a bool.
inline Word operator~(const Word& x) { return x ^ -1; }
inline Word minimum(Term a, Term b) { return apply(Operation::minimum, a, b); }
inline Word maximum(Term a, Term b) { return apply(Operation::maximum, a, b); }
inline Word abs(const Word& x) { return apply(Operation::absolute, x); }
inline Word sqrt(const Word& x) { return apply(Operation::sqrt, x); }
inline Word floor(const Word& x) { return apply(Operation::floor, x); }
inline Word round(const Word& x) { return apply(Operation::round, x); }

inline Word is_nan(const Word& x) { return compare(Operation::not_equal, x, x); }
inline Word is_finite(const Word& x) { return abs(x) < kInfinity; }
/// Whether a float's sign bit is set.
Word has_sign(const Word& x);

/// The upper half of the full product of two unsigned words.
Word multiply_high(const Word& a, const Word& b);

/// Horner's rule with fused multiply-adds. The coefficients start at the lowest power.
Word polynomial(const Word& x, std::span<const double> coefficients);

/// Turns a float32 that was rounded to nearest into one rounded to odd, which a half type can round
/// again without harm. Only the sign of `error`, the exact value minus `nearest`, is used.
Word round_to_odd(const Word& nearest, const Word& error);

}  // namespace samebits::ops
