#pragma once

#include <initializer_list>

#include "ops/arguments.h"
#include "ops/word.h"

namespace samebits::ops {

using Operands = std::initializer_list<const Operand*>;

/// The dtype to which arrays and scalars promote.
DType common_dtype(Name name, std::span<const Operand* const> operands);
inline DType common_dtype(Name name, Operands operands) {
  return common_dtype(name, std::span(operands.begin(), operands.size()));
}

/// The dtype in which two operands are divided: float32 if both are bools or integers.
DType common_float_dtype(Name name, const Operand& a, const Operand& b);

/// The shape and the device that the operands of one elementwise operation share.
class Elementwise {
 public:
  Elementwise(Name name, Operands operands);

  /// An operand at the common shape, converted to `dtype`.
  [[nodiscard]] Array array(const Operand& operand, DType dtype) const;
  /// The same, widened.
  [[nodiscard]] Word word(const Operand& operand, DType dtype) const;

 private:
  static Device device_of(Name name, Operands operands);

  Name name_;
  Device device_;
  Shape shape_;
};

/// Applies `formula` to the words of two real operands converted to `dtype`, and narrows the
/// result.
template <typename Formula>
Array on_words(Name name, const Operand& a, const Operand& b, DType dtype, Formula formula) {
  require_real(name, dtype);
  const Elementwise operands(name, {&a, &b});
  return narrow(formula(operands.word(a, dtype), operands.word(b, dtype)), dtype);
}

/// The same for one primitive.
Array on_words(Name name, const Operand& a, const Operand& b, DType dtype, Operation operation);

/// As in NumPy, bools compute as int8 where an operation has no meaning for them.
constexpr DType numeric_dtype(DType dtype) { return dtype == DType::bool_ ? DType::int8 : dtype; }

}  // namespace samebits::ops
