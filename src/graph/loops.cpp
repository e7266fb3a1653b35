#include "graph/loops.h"

#include <algorithm>

namespace samebits {

std::vector<BodyPart> body_parts(const Graph& graph) {
  std::vector<BodyPart> parts(graph.nodes.size());
  for (NodeId id = 0; id < parts.size(); ++id) {
    const Node& node = graph.nodes[id];
    const bool is_elementwise =
        node.kind == NodeKind::view || node.kind == NodeKind::map || node.kind == NodeKind::gather;
    BodyPart& part = parts[id];
    for (int i = 0; i < operand_count(node); ++i) {
      part.open_loops |= parts[node.operands[i]].open_loops;
      part.is_stepwise |= is_elementwise && parts[node.operands[i]].is_stepwise;
    }
    if (node.kind == NodeKind::state) part.open_loops |= uint64_t{1} << node.payload;
    if (node.kind == NodeKind::loop) {
      part.open_loops &= ~(uint64_t{1} << graph.nodes[node.operands[0]].payload);
    }
    part.is_stepwise |= part.open_loops != 0 || has_mark(node, kStepwise);
  }
  return parts;
}

std::vector<NodeId> updates_of(const Graph& graph, NodeId loop) {
  std::vector<NodeId> updates;
  for (NodeId id = graph.nodes[loop].operands[1]; graph.nodes[id].kind == NodeKind::update;
       id = graph.nodes[id].operands[2]) {
    updates.push_back(id);
  }
  std::ranges::reverse(updates);
  return updates;
}

std::optional<std::vector<int>> kept_axes(const View& view, const Shape& shape,
                                          const Shape& source) {
  if (!view.conditions.empty()) return std::nullopt;
  std::vector<int> axes;
  int last = -1;
  for (size_t axis = 0; axis < source.size(); ++axis) {
    const auto& [constant, terms] = view.coordinates[axis];
    const bool is_kept = constant == 0 && terms.size() == 1 && terms[0].coefficient == 1 &&
                         terms[0].variable > last && shape[terms[0].variable] == source[axis];
    if (!is_kept && source[axis] != 1) return std::nullopt;
    if (is_kept) last = terms[0].variable;
    axes.push_back(is_kept ? last : -1);
  }
  return axes;
}

}  // namespace samebits
