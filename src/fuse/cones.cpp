#include "fuse/cones.h"

#include <algorithm>

#include "fuse/places.h"

namespace samebits::fusion {

namespace {

/// AVX2 and WGSL take dozens of instructions to make a float of a 64-bit integer.
bool is_costly_cast(const Graph& graph, const Node& node) {
  if (node.kind != NodeKind::map || node.operation != Operation::cast) return false;
  const DType source = graph.nodes[node.operands[0]].dtype;
  return is_float(node.dtype) && is_integer(source) && size_of(source) == sizeof(int64_t);
}

}  // namespace

std::vector<NodeState> analyse(const Graph& graph) {
  constexpr int kCostlyCast = 32;
  constexpr int kSaturated = 1 << 20;
  std::vector<NodeState> states(graph.nodes.size());
  const std::vector<BodyPart> parts = body_parts(graph);
  for (NodeId id = 0; id < states.size(); ++id) {
    const Node& node = graph.nodes[id];
    states[id].body = parts[id];
    Cone& cone = states[id].cone;
    if (node.kind == NodeKind::input) cone = {0, 1, element_count(graph.shape_of(id)), false};
    cone.operations = node.kind == NodeKind::map || node.kind == NodeKind::gather ? 1 : 0;
    cone.has_fold = is_fold(node) || node.kind == NodeKind::state;
    for (int i = 0; i < operand_count(node); ++i) {
      const Cone& operand = states[node.operands[i]].cone;
      cone.operations = std::min(cone.operations + operand.operations, kSaturated);
      cone.reads = std::min(cone.reads + operand.reads, kSaturated);
      cone.largest_read = std::max(cone.largest_read, operand.largest_read);
      cone.has_fold |= operand.has_fold;
      cone.has_nested_fold |= operand.has_nested_fold;
    }
    // An iota's cast is left alone, since storing it would add a read.
    if (cone.reads > 0 && is_costly_cast(graph, node)) cone.operations += kCostlyCast;
    cone.has_nested_fold =
        (cone.has_nested_fold || has_mark(node, kNested)) && !has_mark(node, kStored);
    if (is_fold(node)) cone.largest_read = element_count(graph.shape_of(id));
  }
  for (const NodeId output : graph.outputs) {
    states[output].stored =
        graph.nodes[output].kind != NodeKind::input && element_count(graph.shape_of(output)) > 0;
  }
  for (NodeId id = states.size(); id-- > 0;) {
    if (!states[id].stored && states[id].open_uses == 0) continue;
    const Node& node = graph.nodes[id];
    for (int i = 0; i < operand_count(node); ++i) ++states[node.operands[i]].open_uses;
  }
  return states;
}

}  // namespace samebits::fusion
