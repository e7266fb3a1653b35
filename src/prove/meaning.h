#pragma once

#include <span>

#include "base/operation.h"
#include "prove/smt.h"
#include "tile/nest.h"

/// What the source computes, as terms. A bool is a Bool, and any other element its bits.
namespace samebits::proving {

inline int sort_of(DType dtype) {
  return dtype == DType::bool_ ? smt::kBool : 8 * static_cast<int>(size_of(dtype));
}

/// "((_ to_fp 8 24) x0)".
std::string as_float(std::string_view bits, DType dtype);

smt::Term is_nan(smt::Term bits, DType dtype);

/// A primitive of base/operation.h. Those that round or compare floats are functions under kFloats,
/// which the theory of floats defines. `source` is the dtype of the last operand.
smt::Term meaning(Operation operation, DType dtype, DType source,
                  std::span<const smt::Term> operands);

/// The same value, but that a NaN may be any NaN.
smt::Term with_any_nan(smt::Term value);

/// Word number `word` of an input buffer, and the 64 bits of a scalar argument. Both are arbitrary.
smt::Term input_word(uint32_t input, smt::Term word);
smt::Term scalar_argument(uint32_t number);

/// Formulas and expressions of a Nest without parameters, at 64-bit coordinates.
smt::Term value_at(const Nest& nest, const Formula& formula, std::span<const smt::Term> point,
                   smt::Term operand = {});
smt::Term value_at(const Nest& nest, ExpressionId expression, std::span<const smt::Term> point);

}  // namespace samebits::proving
