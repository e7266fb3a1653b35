#include "ops/elementwise.h"

#include "graph/lazy.h"
#include "ops/scalars.h"

namespace samebits::ops {

DType common_dtype(Name name, std::span<const Operand* const> operands) {
  // Floats go first, so that they settle a mix of integers that has no dtype of its own.
  DType dtype = DType::bool_;
  for (const bool floats : {true, false}) {
    for (const Operand* operand : operands) {
      if (operand->scalar() == nullptr && !lazy::is_weak(operand->array()) &&
          is_inexact(operand->array().dtype()) == floats) {
        dtype = common_dtype(name, dtype, operand->array().dtype());
      }
    }
  }
  for (const Operand* operand : operands) {
    if (const Scalar* scalar = operand->scalar()) {
      dtype = result_type(dtype, *scalar);
    } else if (lazy::is_weak(operand->array())) {
      dtype = result_type(dtype, number_like(operand->array().dtype()));
    }
  }
  return dtype;
}

DType common_float_dtype(Name name, const Operand& a, const Operand& b) {
  const bool any_float =
      is_inexact(common_dtype(name, {&a})) || is_inexact(common_dtype(name, {&b}));
  return any_float ? common_dtype(name, {&a, &b}) : DType::float32;
}

Device Elementwise::device_of(Name name, Operands operands) {
  const Array* first = nullptr;
  for (const Operand* operand : operands) {
    if (operand->scalar() != nullptr) continue;
    if (first == nullptr) {
      first = &operand->array();
    } else {
      require_same_device(name, *first, operand->array());
    }
  }
  return first != nullptr ? first->device() : Device();
}

Elementwise::Elementwise(Name name, Operands operands)
    : name_(name), device_(device_of(name, operands)) {
  for (const Operand* operand : operands) {
    if (operand->scalar() == nullptr && operand->array().shape() != shape_) {
      shape_ = common_shape(name, shape_, operand->array().shape());
    }
  }
}

Array Elementwise::array(const Operand& operand, DType dtype) const {
  if (const Scalar* scalar = operand.scalar()) return fill(name_, *scalar, dtype, shape_, device_);
  return astype(broadcast_to(operand.array(), shape_), dtype);
}

Word Elementwise::word(const Operand& operand, DType dtype) const {
  if (const Scalar* scalar = operand.scalar()) {
    return Word(fill_wide(name_, *scalar, dtype, shape_, device_));
  }
  return widen(array(operand, dtype));
}

Array on_words(Name name, const Operand& a, const Operand& b, DType dtype, Operation operation) {
  return on_words(name, a, b, dtype,
                  [operation](const Word& x, const Word& y) { return apply(operation, x, y); });
}

}  // namespace samebits::ops
