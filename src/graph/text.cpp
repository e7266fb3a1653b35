#include "graph/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.h"

namespace samebits {
namespace {

constexpr std::array<std::string_view, 14> kKinds = {
    "input", "constant", "scalar", "iota", "view", "state",  "update",
    "loop",  "map",      "reduce", "scan", "dot",  "gather", "decay"};

/// Bounds the parser's recursion, far above what composing views gives.
constexpr int kMaxQuotientDepth = 256;

bool has_operation(NodeKind kind) {
  return kind == NodeKind::map || kind == NodeKind::reduce || kind == NodeKind::scan;
}

bool has_number(NodeKind kind) {
  return kind == NodeKind::input || kind == NodeKind::scalar || kind == NodeKind::gather ||
         kind == NodeKind::state || kind == NodeKind::update;
}

std::string index_text(const Index& index) {
  std::string sum;
  for (const IndexTerm& term : index.terms) {
    append_term(sum, term.coefficient,
                term.quotient ? fmt::format("div({}, {})", index_text(term.quotient->dividend),
                                            term.quotient->divisor)
                              : fmt::format("a{}", term.variable));
  }
  append_constant(sum, index.constant);
  return sum;
}

std::string node_text(const Graph& graph, const Node& node) {
  std::string text(kKinds.at(static_cast<size_t>(node.kind)));
  if (has_operation(node.kind)) text += fmt::format(" {}", name_of(node.operation));
  text += fmt::format(" {} ", name_of(node.dtype));
  text += list_text("()", graph.shapes[node.shape], [](int64_t n) { return std::to_string(n); });
  for (int i = 0; i < operand_count(node); ++i) text += fmt::format(" %{}", node.operands[i]);
  if (has_number(node.kind)) text += fmt::format(" {}", node.payload);
  if (has_mark(node, ~Marks{0})) text += fmt::format(" marks {}", node.payload);
  if (node.kind == NodeKind::constant) text += ' ' + bits_text(node.payload, node.dtype);
  if (node.kind == NodeKind::view) {
    const View& view = graph.views[node.payload];
    text += " at " + list_text("[]", view.coordinates, index_text);
    if (!view.conditions.empty()) text += " where " + list_text("[]", view.conditions, index_text);
  }
  if (node.tier != Tier::exact)
    text += fmt::format(" {}", kTiers.at(static_cast<size_t>(node.tier)));
  return text;
}

class GraphParser {
 public:
  explicit GraphParser(std::string_view text) : lexer_(text, "Graph") {}

  Graph parse() {
    while (!lexer_.accept("outputs")) {
      lexer_.require(fmt::format("%{}", graph_.nodes.size()));
      lexer_.require("=");
      graph_.nodes.push_back(node());
      lexer_.end_line();
    }
    while (!lexer_.at_line_end()) graph_.outputs.push_back(earlier_node());
    lexer_.end_line();
    if (!lexer_.at_end()) lexer_.expected("the end of the text");
    return std::move(graph_);
  }

 private:
  template <typename T>
  T present(std::optional<T> value, std::string_view wanted) {
    if (!value) lexer_.expected(wanted);
    return *value;
  }

  NodeId earlier_node() {
    const NodeId id = lexer_.numbered('%');
    if (id >= graph_.nodes.size()) lexer_.fail(fmt::format("%{} is not defined yet", id));
    return id;
  }

  Node node() {
    Node node;
    node.kind = static_cast<NodeKind>(present(lexer_.accept_one_of(kKinds), "a kind of node"));
    if (has_operation(node.kind))
      node.operation = present(lexer_.accept_operation(), "an operation");
    node.dtype = present(lexer_.accept_dtype(), "a dtype");
    node.shape = shape();
    for (int i = 0; i < operand_count(node); ++i) node.operands[i] = earlier_node();
    if (has_number(node.kind)) node.payload = lexer_.natural(UINT32_MAX);
    if (takes_marks(node.kind) && lexer_.accept("marks")) node.payload = lexer_.natural(UINT32_MAX);
    if (node.kind == NodeKind::constant) node.payload = lexer_.integer();
    if (node.kind == NodeKind::view) node.payload = view(graph_.shapes[node.shape].size());
    node.tier = static_cast<Tier>(lexer_.accept_one_of(kTiers).value_or(0));
    return node;
  }

  uint32_t shape() {
    Shape shape;
    lexer_.list("()", [&] { shape.push_back(lexer_.natural(INT64_MAX)); });
    if (shape.size() > kMaxRank) lexer_.fail(fmt::format("a shape has over {} axes", kMaxRank));
    const auto [entry, is_new] = shapes_.try_emplace(shape, graph_.shapes.size());
    if (is_new) graph_.shapes.push_back(shape);
    return entry->second;
  }

  size_t view(size_t rank) {
    View view;
    lexer_.require("at");
    lexer_.list("[]", [&] { view.coordinates.push_back(index(rank, 0)); });
    if (lexer_.accept("where")) {
      lexer_.list("[]", [&] { view.conditions.push_back(index(rank, 0)); });
    }
    graph_.views.push_back(std::move(view));
    return graph_.views.size() - 1;
  }

  Index index(size_t rank, int depth) {
    if (depth > kMaxQuotientDepth) lexer_.fail("divisions are nested too deeply");
    Index result;
    result.constant = lexer_.sum([&](int64_t coefficient) {
      if (lexer_.accept("div")) {
        result.terms.push_back({coefficient, -1, quotient(rank, depth)});
        return;
      }
      const uint32_t axis = lexer_.numbered('a');
      if (axis >= rank) lexer_.fail(fmt::format("the view has no axis {}", axis));
      result.terms.push_back({coefficient, static_cast<int32_t>(axis), nullptr});
    });
    return result;
  }

  std::shared_ptr<const IndexQuotient> quotient(size_t rank, int depth) {
    IndexQuotient result;
    lexer_.require("(");
    result.dividend = index(rank, depth + 1);
    lexer_.require(",");
    result.divisor = lexer_.integer();
    if (result.divisor <= 0) lexer_.fail("a divisor must be positive");
    lexer_.require(")");
    return std::make_shared<const IndexQuotient>(std::move(result));
  }

  Lexer lexer_;
  Graph graph_;
  std::map<Shape, uint32_t> shapes_;
};

}  // namespace

std::string to_text(const Graph& graph) {
  std::string text;
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    text += fmt::format("%{} = {}\n", id, node_text(graph, graph.nodes[id]));
  }
  text += "outputs";
  for (const NodeId output : graph.outputs) text += fmt::format(" %{}", output);
  return text + '\n';
}

Graph parse_graph(std::string_view text) { return GraphParser(text).parse(); }

}  // namespace samebits
