#pragma once

#include <vector>

#include "emit/ptx/frame.h"

/// Memory is slow to take part of a sector. Where a warp stores a misaligned row as successive runs
/// of one element a lane, the lanes past a boundary are *late*: each stores its element with the
/// next run. Every instruction but the first and the last then fills whole sectors.
namespace samebits::ptx {

/// The register variables that count such runs, the slowest first. None for another `store`.
std::vector<VariableId> skewed_runs(const Frame& frame, ValueId id);

/// Emits a `store` that has such runs, and none of their variables sliced. False for any other.
bool emit_skewed_store(Frame& frame, ValueId id);

}  // namespace samebits::ptx
