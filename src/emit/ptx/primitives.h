#pragma once

#include <array>
#include <span>

#include "emit/ptx/elements.h"

/// The scalar primitives of base/operation.h. A NaN that arithmetic gives here has arbitrary bits
/// until it is passed through `canonicalize`.
namespace samebits::ptx {

/// `source` is the dtype of the last operand.
Element apply(Code& code, Operation operation, DType result, DType source,
              std::span<const Element> operands);

/// `add`, `subtract`, `multiply`, `divide`, `minimum` or `maximum` on words.
Operand arithmetic(Code& code, Operation operation, DType dtype, const Operand& a,
                   const Operand& b);

/// a * b + c on words, with one rounding.
Operand multiply_add(Code& code, DType dtype, const Operand& a, const Operand& b, const Operand& c);

/// `negate` or `absolute` for a result that only arithmetic reads, where it costs nothing but may
/// change a NaN's bits.
Element sign_modifier(Code& code, Operation operation, DType dtype, const Element& operand);

/// Casts two float32 to a half type with one instruction.
std::array<Element, 2> cast_pair(Code& code, DType half, const Element& low, const Element& high);

/// Gives a NaN the bits of `canonical_nan`. A half must come straight from a cast, or from the
/// arithmetic of pairs.
Element canonicalize(Code& code, DType dtype, const Element& element);

}  // namespace samebits::ptx
