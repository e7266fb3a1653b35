#pragma once

#include <cstddef>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "tile/nest.h"

namespace samebits::checker {

/// What the proof of a fusion without loops has used of its Graph. Of any other node, it used the
/// dtype and the shape at most.
struct Premises {
  std::vector<NodeId> followed;                      ///< The nodes whose definitions it read.
  std::vector<std::pair<NodeId, uint32_t>> scalars;  ///< Those that are scalars, with their slots.
};

/// Fusions of one Graph that have been shown. A proof holds for another fusion too, if it has the
/// same Nest and frames, and some function of nodes carries the evidence and the premises over.
class Precedents {
 public:
  explicit Precedents(const Graph& graph) : graph_(graph), images_(graph.nodes.size()) {}

  /// The fusion must outlive this.
  void add(const Fusion& shown, Premises premises);
  [[nodiscard]] bool cover(const Fusion& fusion);

 private:
  struct Proof {
    const Fusion* fusion = nullptr;
    Premises premises;
  };
  struct Image {
    NodeId node = kNone;
    size_t attempt = 0;  ///< It counts only in that one.
  };

  bool carries_over(const Proof& proof, const Fusion& fusion);
  bool carry_definition(NodeId node);
  bool carry(NodeId node, NodeId image);

  const Graph& graph_;
  std::unordered_map<size_t, std::vector<Proof>> proofs_;  ///< By a hash of the Nest's outline.
  std::vector<Image> images_;
  size_t attempt_ = 0;
};

}  // namespace samebits::checker
