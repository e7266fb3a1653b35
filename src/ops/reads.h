#pragma once

#include <samebits/array.h>

#include <vector>

namespace samebits::ops {

/// Completes the drafts among the arrays that depend on no variable, so that a read out of range
/// counts only on the branch taken.
///
/// A gather whose position is linear and in range becomes a view. Any other is clamped, and its
/// result is *spoiled* where it had to be. So is all that is computed from that, but for a `select`
/// that chooses its other operand. One last gather faults if an element of the result is spoiled.
std::vector<Array> guard_reads(std::vector<Array> arrays);

}  // namespace samebits::ops
