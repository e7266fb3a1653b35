#pragma once

#include <samebits/array.h>
#include <samebits/operand.h>

/// The bits of integers, at the width of their dtype. Every result has the dtype of `x`. Counts,
/// offsets and widths are integers of any dtype, and broadcast.
namespace samebits::bits {

Array popcount(const Array& x);
/// Leading zeros: the width for 0.
Array clz(const Array& x);
/// Trailing zeros: the width for 0.
Array ctz(const Array& x);
Array reverse(const Array& x);
/// The count is taken modulo the width.
Array rotl(const Array& x, const Operand& count);
Array rotr(const Array& x, const Operand& count);

/// The `width` bits from bit `offset` up, extended with zeros. Bits past the top of `x` read as 0.
/// A negative offset or width counts as a very large one.
Array extract(const Array& x, const Operand& offset, const Operand& width);
/// Replaces the bits that `extract` would read by the low bits of `value`.
Array insert(const Array& x, const Operand& value, const Operand& offset, const Operand& width);

}  // namespace samebits::bits
