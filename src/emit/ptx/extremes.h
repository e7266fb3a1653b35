#pragma once

#include "emit/ptx/frame.h"

/// Minima and maxima of floats, which may meet their elements in any order, and more than once.
namespace samebits::ptx {

/// The least or greatest of a thread's widened halves needs one operation for each register that
/// they came in, and one widening. Empty for any other `reduce` over registers.
Operand extreme_of_halves(Frame& frame, ValueId id);

struct RowExtreme {
  ValueId accumulator = kNone;
  Operand share;  ///< This thread's. The block's shares fold to the row's extreme.
};

/// Stands in for a loop in which a block only finds the extreme of one row that is not aligned.
/// It reads the aligned vectors within that row, many at a time, and its two ends by elements. For
/// any other loop it does nothing, and names no accumulator.
RowExtreme extreme_of_row(Frame& frame, ValueId loop);

}  // namespace samebits::ptx
