#include "check/graph.h"

#include <algorithm>
#include <string>
#include <vector>

#include "check/geometry.h"
#include "check/nest_form.h"
#include "check/obligation.h"

namespace samebits {
namespace checker {
namespace {

using enum Obligation;

bool has_fitting_dtypes(const Graph& graph, const Node& node) {
  const DType dtype = node.dtype;
  const auto operand = [&](int position) { return graph.nodes[node.operands.at(position)].dtype; };
  const auto all_are = [&](DType wanted, int first = 0) {
    for (int position = first; position < operand_count(node); ++position) {
      if (operand(position) != wanted) return false;
    }
    return true;
  };
  switch (node.kind) {
    case NodeKind::input:
    case NodeKind::scalar: return true;
    case NodeKind::constant:
      return size_of(dtype) == 8 ||
             node.payload >> (dtype == DType::bool_ ? 1 : 8 * size_of(dtype)) == 0;
    case NodeKind::iota: return is_integer(dtype) && is_word(dtype);
    case NodeKind::view:
    case NodeKind::state:
    case NodeKind::loop: return operand(0) == dtype;
    case NodeKind::update: return operand(0) == dtype && operand(1) == dtype;
    case NodeKind::map: {
      const DType last = operand(operand_count(node) - 1);
      const bool selects = node.operation == Operation::select;
      return is_defined(node.operation, dtype, last) && all_are(last, selects ? 1 : 0) &&
             (!selects || operand(0) == DType::bool_) &&
             (!is_rough(node.operation) || node.tier == Tier::fast);
    }
    case NodeKind::reduce:
    case NodeKind::scan: return is_fold(node.operation) && is_word(dtype) && all_are(dtype);
    case NodeKind::dot:
      if (arithmetic_of(node) == Tier::exact) return is_word(dtype) && all_are(dtype);
      return dtype == DType::float32 && is_tensor_operand(operand(0)) && all_are(operand(0)) &&
             (arithmetic_of(node) == Tier::tensor || node.tier == Tier::fast);
    case NodeKind::gather: return operand(0) == dtype && operand(1) == DType::int64;
    case NodeKind::decay: return dtype == DType::float32 && all_are(dtype);
  }
  return false;
}

/// The most that an index and its parts may be in size, which leaves the compiler room to compose.
int64_t reach_of(const Index& index, const Shape& shape) {
  constexpr int64_t kFarthest = int64_t{1} << 52;
  int64_t reach = magnitude(index.constant);
  for (const IndexTerm& term : index.terms) {
    int64_t most = 0;
    if (term.quotient) {
      require(term.quotient->divisor > 0 && term.quotient->divisor <= kFarthest, form,
              "a divisor is out of range");
      most = reach_of(term.quotient->dividend, shape) / term.quotient->divisor;
    } else {
      most = shape.at(term.variable) - 1;
    }
    reach = plus(reach, times(magnitude(term.coefficient), std::max<int64_t>(most, 1)));
  }
  require(reach <= kFarthest, overflow, "an index may exceed 2^52");
  return reach;
}

/// Follows which nodes depend on the states of loops that have not ended.
class Loops {
 public:
  explicit Loops(const Graph& graph)
      : graph_(graph), open_(graph.nodes.size()), first_(graph.nodes.size(), kNone) {}

  void add(NodeId id) {
    const Node& node = graph_.nodes[id];
    std::vector<NodeId>& open = open_[id];
    for (int position = 0; position < operand_count(node); ++position) {
      const NodeId operand = node.operands.at(position);
      const bool is_link = (node.kind == NodeKind::update && position == 2) ||
                           (node.kind == NodeKind::loop && position == 1);
      require(is_link || graph_.nodes[operand].kind != NodeKind::update, form,
              "an update is used as a value");
      open.insert(open.end(), open_[operand].begin(), open_[operand].end());
    }
    if (node.kind == NodeKind::state) open.push_back(id);
    std::ranges::sort(open);
    open.erase(std::ranges::unique(open).begin(), open.end());
    require(open.size() <= kMostOpenStates, resources, "it depends on too many states");
    if (node.kind == NodeKind::update) add_update(node);
    if (node.kind == NodeKind::loop) close(node, open);
    const bool is_stepwise = node.kind >= NodeKind::view && node.kind <= NodeKind::map;
    require(open.empty() || is_stepwise ||
                (node.kind == NodeKind::gather && open_[node.operands[0]].empty()),
            form, "it takes a state other than element by element");
  }

  [[nodiscard]] bool is_open(NodeId id) const { return !open_[id].empty(); }

 private:
  static constexpr size_t kMostOpenStates = 512;

  void add_update(const Node& update) {
    const auto [state, next, earlier] = update.operands;
    require(first_[state] == kNone, form, "a state has two updates");
    first_[state] = earlier == state ? state : first_[graph_.nodes[earlier].operands[0]];
  }

  void close(const Node& loop, std::vector<NodeId>& open) const {
    const NodeId chain = first_[graph_.nodes[loop.operands[1]].operands[0]];
    require(first_[loop.operands[0]] == chain, form, "its state belongs to another loop");
    std::erase_if(open, [&](NodeId state) { return first_[state] == chain; });
  }

  const Graph& graph_;
  std::vector<std::vector<NodeId>> open_;
  std::vector<NodeId> first_;  ///< For a state with an update, the first state of its loop.
};

}  // namespace
}  // namespace checker

void check_graph(const Graph& graph) {
  using namespace checker;
  NodeId id = 0;
  const auto check_all = [&] {
    Loops loops(graph);
    for (; id < graph.nodes.size(); ++id) {
      const Node& node = graph.nodes[id];
      const Shape& shape = graph.shape_of(id);
      if (node.kind == NodeKind::view) {
        const View& view = graph.views[node.payload];
        for (const Index& index : view.coordinates) reach_of(index, shape);
        for (const Index& index : view.conditions) reach_of(index, shape);
      }
      if (node.kind != NodeKind::constant || element_count(shape) > 0) check_node(graph, id);
      require(is_dtype(node.dtype) && has_fitting_dtypes(graph, node), form,
              "its dtypes or its operation do not fit");
      loops.add(id);
    }
    for (const NodeId output : graph.outputs) {
      id = output;
      require(!loops.is_open(id), form, "an output lies within a loop");
    }
  };
  at_place(check_all, [&] { return "a graph, node " + std::to_string(id); });
}

}  // namespace samebits
