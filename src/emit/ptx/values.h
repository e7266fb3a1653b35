#pragma once

#include "emit/ptx/frame.h"

/// The instructions that compute a value from what the thread or its warp already holds.
namespace samebits::ptx {

/// One element of a `constant`, `scalar`, `position`, `test`, `identity`, `pad`, `finish`, `pick`,
/// `choose` or `combine`.
Element simple_element(Frame& frame, ValueId id);

/// `only_computed_with` says that no reader of the result sees the bits of a NaN.
void emit_map(Frame& frame, ValueId id, bool only_computed_with);
void emit_test(Frame& frame, ValueId id);
void emit_exchange(Frame& frame, ValueId id);
void emit_bound(Frame& frame, ValueId id);

/// For each value, whether all its readers are arithmetic, or comparisons that ptxas gets right.
std::vector<bool> only_computed_with(const Stage& stage);

}  // namespace samebits::ptx
