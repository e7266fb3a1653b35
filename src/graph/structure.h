#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace samebits {

/// Pending work in flat form, without its buffers and scalars: the key of a plan. The Graph that a
/// plan computes is made from its key alone, so equal keys mean equal work.
struct Structure {
  /// The `payload` of a view that is a reshape.
  static constexpr uint64_t kReshape = ~uint64_t{0};

  /// As in a Graph, but `shape` and a view's `payload` are positions in `words`.
  std::vector<Node> nodes;
  std::vector<int64_t> words;  ///< Shapes and encoded views, each after its length.
  std::vector<NodeId> outputs;
  uint32_t input_count = 0;
  friend bool operator==(const Structure&, const Structure&) = default;
};

struct HashStructure {
  size_t operator()(const Structure& structure) const;
};

/// A view of `rank` axes as a string of words, which is never empty.
std::vector<int64_t> encode(const View& view, size_t rank);

View decode_view(const int64_t* word);

/// The view that reads `source` in row-major order. Both shapes have the same, positive, size.
View reshape_view(const Shape& source, const Shape& shape);

struct MergedGraph {
  /// No two of its nodes (but for states), shapes or outputs are equal. The results of one loop
  /// follow each other.
  Graph graph;
  std::vector<NodeId> node_of;  ///< For each node of the Structure.
};

/// Builds the Graph, with common subexpressions merged.
MergedGraph to_graph(const Structure& structure);

}  // namespace samebits
