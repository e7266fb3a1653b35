#pragma once

#include <string>
#include <string_view>

#include "tile/tile.h"

/// Tile as text. This kernel doubles a vector, with 8-byte accesses:
///
///     kernel "map"
///     inputs 1 scalars 0
///     parameter p0 2 to 1024 by 2
///     axis a0 parallel p0
///     e0 = load float32 slot 0 at a0
///     e1 = map add float32 e0 e0
///     output e1 {a0} at a0
///     stage
///       variables g0:256 l1@0 r2
///       %0: grid g0 a0 at [4*g0]
///       %1 = load float32 e0 a0 count 2 at [4*g0 + 2*l1 + r2] mask {a0}
///       %2 = map add float32 %1 %1 e1
///       %3: store float32 %2 a0 slot 0 count 2 at [4*g0 + 2*l1 + r2] mask {a0}
///
/// A variable is its kind's letter (g, c, w, l, i for a loop, r) and its position, and is declared
/// with `:extent` unless that is 2, and with `@bit`. In the Nest, a is an axis, p a parameter, q a
/// quotient, e an expression and x0 the operand. A region reads `region 0 shared float32 [4*33,
/// 32*1] ring`, with extent*stride for each dimension.
///
/// After the first word, fields may come in any order, and those at their defaults may be left out.
/// In text written by hand, a label may be left out or be a name, such as %sum.
namespace samebits {

std::string to_text(const Nest& nest);

/// `parse_kernel` reads this back exactly, even if the kernel is malformed.
std::string to_text(const Kernel& kernel);

/// One instruction as it appears in its kernel's text, for messages.
std::string to_text(const Stage& stage, ValueId id);

/// Throws an Error of kind `format`, with the line, for damaged text. Whether the kernel makes
/// sense is the checker's question.
Kernel parse_kernel(std::string_view text);

}  // namespace samebits
