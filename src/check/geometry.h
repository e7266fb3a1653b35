#pragma once

#include <span>

#include "graph/graph.h"
#include "tile/nest.h"

/// The parts of `check_fusions` that look at one thing alone. The Nest is well formed, and has no
/// parameters.
namespace samebits::checker {

/// Shows that a node keeps the rules of graph.h on operands and shapes, and that a view stays
/// within its source where its conditions hold.
void check_node(const Graph& graph, NodeId id);

/// Shows that `frame` maps the box over `axes` one to one onto the elements of `shape`.
void check_frame(const Nest& nest, AxisSet axes, std::span<const Index> frame, const Shape& shape);

/// Shows that no dividend is negative, and that 32 bits serve unless the Nest is wide.
void check_magnitudes(const Nest& nest);

}  // namespace samebits::checker
