#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace samebits {

struct Interpretation {
  std::vector<std::vector<std::byte>> outputs;  ///< Row-major, one for each of `Graph::outputs`.
  bool fault = false;  ///< A gather met an index outside its axis, and took element 0 instead.
};

/// The reference interpreter, which defines every bit of a Graph, whatever the calling thread's
/// floating-point flags. Input i is the row-major buffer of the `input` nodes with payload i,
/// aligned to its elements. Throws an Error of kind `memory` if the host has no room.
Interpretation interpret(const Graph& graph, std::span<const std::byte* const> inputs,
                         std::span<const Bits> scalars);

}  // namespace samebits
