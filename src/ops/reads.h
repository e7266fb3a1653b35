#pragma once

#include <samebits/array.h>

#include <vector>

#include "graph/graph.h"

namespace samebits::ops {

/// The same row-major index of a formula, with a note of its position on the next of the axes that
/// it merges, so that each axis can be read in its own way.
Array with_component(const Array& index, const Array& position, int64_t extent);
bool is_component(const Node& node);

/// Completes the drafts among the arrays that depend on no variable but `vmap`'s, so that a read
/// out of range counts only on the branch taken.
///
/// What is linear in a gather's position becomes a view, and the rest is clamped. The result is
/// *spoiled* where the position was out of range. So is all that is computed from that, but for a
/// `select` that chooses its other operand. One last gather faults if an element of the result is
/// spoiled.
std::vector<Array> guard_reads(std::vector<Array> arrays);

}  // namespace samebits::ops
