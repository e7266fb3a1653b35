#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "graph/graph.h"

/// The structure of a Graph's loops.
namespace samebits {

/// How a node lies in the bodies of loops.
struct BodyPart {
  /// The step axes of the loops whose states it depends on. Such a node exists only step by step.
  uint64_t open_loops = 0;
  /// It spans a step axis, and so is better computed step by step than stored.
  bool is_stepwise = false;
};

/// One for each node.
std::vector<BodyPart> body_parts(const Graph& graph);

/// The updates of a `loop` node, the first first.
std::vector<NodeId> updates_of(const Graph& graph, NodeId loop);

/// For a view that keeps its source's axes whole and in order, and only adds others or drops those
/// of extent 1: the view's axis for each of the source's, or -1. Nothing for any other view.
std::optional<std::vector<int>> kept_axes(const View& view, const Shape& shape,
                                          const Shape& source);

}  // namespace samebits
