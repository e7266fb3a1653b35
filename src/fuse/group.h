#pragma once

#include <unordered_map>
#include <vector>

#include "fuse/places.h"
#include "tile/profile.h"

namespace samebits::fusion {

struct GroupAxis {
  int64_t extent = 1;
  AxisRole role = AxisRole::parallel;
  int64_t granule = 1;     ///< It may be split only at a multiple of this.
  bool is_paired = false;  ///< An inner axis that exchanges run along, and that outputs span.
};

struct GroupOutput {
  NodeId node = 0;
  std::vector<Index> frame;  ///< The node's coordinates.
  bool spans_row = false;
};

/// The nodes of one kernel. Any other node that they use is read from memory.
struct Group {
  std::vector<GroupAxis> axes;
  std::vector<GroupOutput> outputs;
  /// Each node that is computed here, with the axis that it folds or steps along, or kNone.
  std::unordered_map<NodeId, AxisId> members;
};

/// Decides which nodes are stored and which kernel computes each. Producers come first.
std::vector<Group> partition(const Graph& graph, const Profile& profile);

struct Lowered {
  Fusion fusion;
  std::vector<Index> indices;    ///< Every offset, position and condition in the Nest.
  std::vector<int64_t> extents;  ///< Of their variables.
};

/// Pushes the group's views down into its loads.
Lowered lower(const Graph& graph, const Group& group);

/// Splits parallel axes where that removes a division from the indices, and merges those that all
/// the indices treat as one. Returns whether the group changed.
bool reshape_axes(Group& group, std::vector<Index> indices, std::vector<int64_t> extents);

}  // namespace samebits::fusion
