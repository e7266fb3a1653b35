#include "fuse/exchange.h"

#include <algorithm>
#include <bit>

namespace samebits::fusion {

bool is_exchange(const Graph& graph, const Node& node) {
  const auto spreads = [&](NodeId id, Operation operation) {
    if (graph.nodes[id].kind != NodeKind::view) return false;
    const Node& fold = graph.nodes[graph.nodes[id].operands[0]];
    return fold.kind == NodeKind::reduce && fold.operation == operation &&
           folded_extent(graph, fold) == 2;
  };
  if (node.kind != NodeKind::map || node.operation != Operation::select ||
      !spreads(node.operands[1], Operation::maximum) ||
      !spreads(node.operands[2], Operation::minimum)) {
    return false;
  }
  const auto [larger, smaller] = folds_of(graph, node);
  return graph.nodes[larger].operands[0] == graph.nodes[smaller].operands[0];
}

std::array<NodeId, 2> folds_of(const Graph& graph, const Node& exchange) {
  return {graph.nodes[exchange.operands[1]].operands[0],
          graph.nodes[exchange.operands[2]].operands[0]};
}

AxisId paired_axis(const Graph& graph, Places& places, const Node& exchange, PlaceId place) {
  const auto source = [&](int operand) {
    return places.through(graph.views[graph.nodes[exchange.operands.at(operand)].payload], place)
        .source;
  };
  const PlaceId pair = source(1);
  const AxisSet dropped = axes_of(places[place].coordinates) & ~axes_of(places[pair].coordinates);
  const bool is_pair = pair == source(2) && places[pair].guard.empty() &&
                       std::has_single_bit(dropped) && places.volume(dropped) == 2;
  return is_pair ? std::countr_zero(dropped) : kNone;
}

int max_paired_axes(const Profile& profile) {
  // A CPU spills vectors to its first cache, which costs less than another pass over memory.
  const int items = std::max(profile.row_items, profile.target == Target::cpu ? 128 : 8);
  return std::countr_zero(static_cast<unsigned>(profile.lanes * items));
}

}  // namespace samebits::fusion
