#pragma once

#include <cstdint>
#include <vector>

#include "graph/loops.h"

namespace samebits::fusion {

/// What computing a node from the Graph's inputs takes, with shared nodes counted for each use.
struct Cone {
  int operations = 0;
  int reads = 0;
  int64_t largest_read = 0;
  bool has_fold = false;
  bool has_nested_fold = false;  ///< Since the last node that is marked as stored.

  /// Whether computing the node again beats storing it and reading it back.
  [[nodiscard]] bool is_cheap() const {
    return !has_fold && reads <= 2 && operations <= (reads == 0 ? 24 : 8);
  }
};

struct NodeState {
  Cone cone;
  BodyPart body;
  uint32_t open_uses = 0;  ///< By nodes that have no kernel of their own yet.
  bool stored = false;     ///< Some kernel, or the caller, reads it from memory.
  bool written = false;    ///< A kernel has it as an output.
};

/// Each node's state before any kernel has grown.
std::vector<NodeState> analyse(const Graph& graph);

}  // namespace samebits::fusion
