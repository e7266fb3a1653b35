#include "artifact/sketch.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include <utility>

#include "check/graph.h"
#include "graph/store.h"

namespace samebits::artifact {
namespace {

using Visit = std::function<void(int64_t&, NumberUse)>;

void visit_index(Index& index, const Visit& visit) {
  visit(index.constant, {});
  for (IndexTerm& term : index.terms) {
    visit(term.coefficient, {});
    if (!term.quotient) continue;
    IndexQuotient quotient = *term.quotient;
    visit(quotient.divisor, {});
    visit_index(quotient.dividend, visit);
    term.quotient = std::make_shared<const IndexQuotient>(std::move(quotient));
  }
}

void visit_element(Bits& bits, DType dtype, const Visit& visit) {
  const size_t spare = 64 - (8 * size_of(dtype));
  auto value = static_cast<int64_t>(bits);
  if (is_signed_integer(dtype)) value = static_cast<int64_t>(bits << spare) >> spare;
  visit(value, {.dtype = dtype});
  bits = static_cast<Bits>(value) << spare >> spare;
}

void add_skeleton(const Index& index, std::vector<int64_t>& words) {
  words.push_back(std::ssize(index.terms));
  for (const IndexTerm& term : index.terms) {
    words.push_back(term.variable);
    if (term.quotient) add_skeleton(term.quotient->dividend, words);
  }
}

bool is_reshape(const Graph& graph, const Node& node) {
  if (node.kind != NodeKind::view) return false;
  const View& view = graph.views[node.payload];
  return view.coordinates.empty() && view.conditions.empty() &&
         !graph.shape_of(node.operands[0]).empty();
}

void require(bool holds, NodeId node, std::string_view otherwise) {
  if (holds) return;
  throw Error(ErrorKind::rejected,
              fmt::format("in the artifact's graph, node {} {}.", node, otherwise),
              "export the program again.");
}

void check(const Sketch& sketch, std::span<const Array> inputs) {
  Graph graph = sketch.graph;
  for (NodeId id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    const Shape& shape = graph.shape_of(id);
    lazy::check_shape(shape);
    if (node.kind == NodeKind::input) {
      require(node.payload < inputs.size() && inputs[node.payload].dtype() == node.dtype &&
                  inputs[node.payload].shape() == shape,
              id, "is no argument or constant");
    }
    if (!is_reshape(graph, node)) continue;
    const Shape& source = graph.shape_of(node.operands[0]);
    require(element_count(source) == element_count(shape) && element_count(shape) > 0, id,
            "is a reshape to another size");
    graph.views[node.payload] = reshape_view(source, shape);
  }
  check_graph(graph);
}

}  // namespace

Sketch sketch_of(const Structure& structure, std::vector<Bits> scalars) {
  Graph graph = {.nodes = structure.nodes, .outputs = structure.outputs};
  for (Node& node : graph.nodes) {
    const auto first = structure.words.begin() + node.shape + 1;
    graph.shapes.emplace_back(first, first + structure.words[node.shape]);
    node.shape = static_cast<uint32_t>(graph.shapes.size() - 1);
    if (node.kind != NodeKind::view) continue;
    graph.views.push_back(node.payload == Structure::kReshape
                              ? View{}
                              : decode_view(&structure.words[node.payload + 1]));
    node.payload = graph.views.size() - 1;
  }
  return {std::move(graph), std::move(scalars)};
}

void unshare_shapes(Graph& graph) {
  const std::vector<Shape> shared = std::exchange(graph.shapes, {});
  for (Node& node : graph.nodes) {
    graph.shapes.push_back(shared[node.shape]);
    node.shape = static_cast<uint32_t>(graph.shapes.size() - 1);
  }
}

void for_each_number(Sketch& sketch, const Visit& visit) {
  Graph& graph = sketch.graph;
  for (Node& node : graph.nodes) {
    for (int64_t& extent : graph.shapes[node.shape]) visit(extent, {.is_extent = true});
    if (node.kind == NodeKind::constant) visit_element(node.payload, node.dtype, visit);
    if (node.kind == NodeKind::scalar)
      visit_element(sketch.scalars.at(node.payload), node.dtype, visit);
    if (node.kind != NodeKind::view) continue;
    for (Index& index : graph.views[node.payload].coordinates) visit_index(index, visit);
    for (Index& index : graph.views[node.payload].conditions) visit_index(index, visit);
  }
}

std::vector<int64_t> skeleton_of(const Sketch& sketch) {
  const Graph& graph = sketch.graph;
  std::vector<int64_t> words(graph.outputs.begin(), graph.outputs.end());
  for (const Node& node : graph.nodes) {
    words.insert(
        words.end(),
        {-1 - static_cast<int64_t>(node.kind), static_cast<int64_t>(node.dtype),
         static_cast<int64_t>(node.tier), static_cast<int64_t>(node.operation),
         std::ssize(graph.shapes[node.shape]), node.operands[0], node.operands[1], node.operands[2],
         node.kind == NodeKind::constant ? 0 : static_cast<int64_t>(node.payload)});
    if (node.kind != NodeKind::view) continue;
    const View& view = graph.views[node.payload];
    for (const std::vector<Index>* list : {&view.coordinates, &view.conditions}) {
      words.push_back(std::ssize(*list));
      for (const Index& index : *list) add_skeleton(index, words);
    }
  }
  return words;
}

std::vector<Array> rebuild(const Sketch& sketch, std::span<const Array> inputs, Device device) {
  check(sketch, inputs);
  const Graph& graph = sketch.graph;
  std::vector<Array> arrays;
  arrays.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    if (node.kind == NodeKind::input) {
      arrays.push_back(inputs[node.payload]);
      continue;
    }
    const Shape& shape = graph.shapes[node.shape];
    lazy::NodeRequest request{node.kind, node.dtype, device, &shape, node.operation};
    for (int i = 0; i < operand_count(node); ++i)
      request.operands.at(i) = ArrayAccess::id(arrays[node.operands.at(i)]);
    std::vector<int64_t> view;
    if (node.kind != NodeKind::view) {
      request.payload = node.kind == NodeKind::scalar ? sketch.scalars[node.payload] : node.payload;
    } else if (!is_reshape(graph, node)) {
      request.view = view = encode(graph.views[node.payload], shape.size());
    }
    const Math math(node.tier);
    arrays.push_back(lazy::add_node(request));
  }
  std::vector<Array> results;
  results.reserve(graph.outputs.size());
  for (const NodeId output : graph.outputs) results.push_back(arrays[output]);
  return results;
}

}  // namespace samebits::artifact
