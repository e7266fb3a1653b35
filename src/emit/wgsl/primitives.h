#pragma once

#include "emit/wgsl/floats.h"

namespace samebits::wgsl {

/// A primitive on one element, but for those that `Floats` computes. `source` is the dtype of the
/// last operand.
Element primitive(Code& code, Operation operation, DType dtype, DType source,
                  std::span<const Element> operands);

/// Replaces any NaN by `canonical_nan`.
Element canonical(Code& code, DType dtype, Element element);

/// One step of the tensor cores on factors of that dtype.
Name replay_step(Code& code, DType dtype, const Name& total, const Tile& left, const Tile& right);

}  // namespace samebits::wgsl
