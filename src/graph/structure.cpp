#include "graph/structure.h"

#include <map>
#include <span>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "base/hash.h"

namespace samebits {
namespace {

void add_node_to(Hasher& hasher, const Node& node) {
  const auto pair = [](uint64_t high, uint64_t low) { return (high << 32) | low; };
  const auto byte = [](auto value, int position) {
    return static_cast<uint32_t>(value) << (8 * position);
  };
  const uint32_t tags =
      byte(node.kind, 0) | byte(node.dtype, 1) | byte(node.tier, 2) | byte(node.operation, 3);
  hasher.add(pair(tags, node.shape), pair(node.operands[0], node.operands[1]),
             node.payload + pair(node.operands[2], 0));
}

struct HashNode {
  size_t operator()(const Node& node) const {
    Hasher hasher;
    add_node_to(hasher, node);
    return hasher.value();
  }
};

void encode_index(const Index& index, size_t rank, std::vector<int64_t>& words) {
  words.insert(words.end(), {index.constant, std::ssize(index.terms)});
  for (const IndexTerm& term : index.terms) {
    words.insert(words.end(), {term.coefficient, term.variable});
    if (term.variable >= 0) {
      expect(std::cmp_less(term.variable, rank), "a view's variables are its own axes");
      continue;
    }
    expect(term.quotient != nullptr && term.quotient->divisor > 0, "a divisor is positive");
    words.push_back(term.quotient->divisor);
    encode_index(term.quotient->dividend, rank, words);
  }
}

Index decode_index(const int64_t*& word) {
  Index index = {.constant = *word++};
  index.terms.resize(static_cast<size_t>(*word++));
  for (IndexTerm& term : index.terms) {
    term.coefficient = *word++;
    term.variable = static_cast<int32_t>(*word++);
    if (term.variable >= 0) continue;
    const int64_t divisor = *word++;
    term.quotient = std::make_shared<IndexQuotient>(IndexQuotient{decode_index(word), divisor});
  }
  return index;
}

/// Adds `coefficient * floor(dividend / divisor)`. The dividend has no constant.
void add_quotient(Index& sum, int64_t coefficient, const Index& dividend, int64_t divisor) {
  if (divisor > 1) {
    sum.terms.push_back(
        {coefficient, -1, std::make_shared<IndexQuotient>(IndexQuotient{dividend, divisor})});
    return;
  }
  for (const IndexTerm& term : dividend.terms) {
    sum.terms.push_back({coefficient * term.coefficient, term.variable, nullptr});
  }
}

class GraphBuilder {
 public:
  explicit GraphBuilder(const Structure& structure) : structure_(structure) {}

  MergedGraph build() && {
    node_of_.reserve(structure_.nodes.size());
    nodes_.reserve(structure_.nodes.size());
    std::map<NodeId, std::vector<Node>> results;  // By their loop's last update.
    for (const Node& node : structure_.nodes) {
      if (node.kind == NodeKind::loop) results[node.operands[1]].push_back(node);
    }
    for (const Node& node : structure_.nodes) {
      if (node.kind == NodeKind::loop) {
        for (const Node& result : std::exchange(results[node.operands[1]], {})) add(result);
      }
      node_of_.push_back(add(node));
    }
    std::vector<bool> is_output(graph_.nodes.size());
    for (const NodeId output : structure_.outputs) {
      const NodeId node = node_of_[output];
      if (!is_output[node]) graph_.outputs.push_back(node);
      is_output[node] = true;
    }
    return {std::move(graph_), std::move(node_of_)};
  }

 private:
  NodeId add(Node node) {
    for (int i = 0; i < operand_count(node); ++i) node.operands[i] = node_of_[node.operands[i]];
    node.shape = shape_at(node.shape);
    if (node.kind == NodeKind::view) node.payload = view_of(node);
    const auto [found, is_new] = nodes_.try_emplace(node, graph_.nodes.size());
    if (!is_new && node.kind != NodeKind::state) return found->second;
    graph_.nodes.push_back(node);
    return static_cast<NodeId>(graph_.nodes.size() - 1);
  }

  uint32_t shape_at(uint32_t position) {
    const auto [found, is_new] = shapes_.try_emplace(position, graph_.shapes.size());
    if (is_new) {
      const auto first = structure_.words.begin() + position + 1;
      graph_.shapes.emplace_back(first, first + structure_.words[position]);
    }
    return found->second;
  }

  uint32_t view_of(const Node& node) {
    const uint32_t source = graph_.nodes[node.operands[0]].shape;
    const bool is_reshape = node.payload == Structure::kReshape;
    const auto key = is_reshape ? std::pair<uint64_t, uint64_t>(source, node.shape)
                                : std::pair(Structure::kReshape, node.payload);
    const auto [found, is_new] = views_.try_emplace(key, graph_.views.size());
    if (is_new) {
      graph_.views.push_back(is_reshape
                                 ? reshape_view(graph_.shapes[source], graph_.shapes[node.shape])
                                 : decode_view(&structure_.words[node.payload + 1]));
    }
    return found->second;
  }

  const Structure& structure_;
  Graph graph_;
  std::vector<NodeId> node_of_;
  std::unordered_map<Node, NodeId, HashNode> nodes_;
  std::unordered_map<uint32_t, uint32_t> shapes_;
  std::map<std::pair<uint64_t, uint64_t>, uint32_t> views_;
};

}  // namespace

size_t HashStructure::operator()(const Structure& structure) const {
  Hasher hasher;
  for (const Node& node : structure.nodes) add_node_to(hasher, node);
  for (const NodeId output : structure.outputs) hasher.add(output);
  hasher.add(HashWords()(structure.words));
  return hasher.value();
}

std::vector<int64_t> encode(const View& view, size_t rank) {
  std::vector<int64_t> words;
  words.reserve(2 + (4 * (view.coordinates.size() + view.conditions.size())));
  for (const std::vector<Index>* list : {&view.coordinates, &view.conditions}) {
    words.push_back(std::ssize(*list));
    for (const Index& index : *list) encode_index(index, rank, words);
  }
  return words;
}

View decode_view(const int64_t* word) {
  View view;
  for (std::vector<Index>* list : {&view.coordinates, &view.conditions}) {
    list->resize(static_cast<size_t>(*word++));
    for (Index& index : *list) index = decode_index(word);
  }
  return view;
}

// Runs of axes with equal products map onto each other, so an axis that is kept costs no division.
View reshape_view(const Shape& source, const Shape& shape) {
  View view = {.coordinates = std::vector<Index>(source.size())};
  size_t from = 0;
  size_t to = 0;
  while (from < source.size()) {
    size_t from_end = from + 1;
    size_t to_end = to;
    int64_t size = source[from];
    for (int64_t covered = 1; covered != size;) {
      if (covered < size) {
        covered *= shape[to_end++];
      } else {
        size *= source[from_end++];
      }
    }
    Index flat;
    for (int64_t stride = size; to < to_end; ++to) {
      stride /= shape[to];
      if (shape[to] > 1) flat.terms.push_back({stride, static_cast<int32_t>(to), nullptr});
    }
    for (int64_t stride = size; from < from_end; ++from) {
      const int64_t outer = std::exchange(stride, stride / source[from]);
      if (source[from] == 1) continue;
      add_quotient(view.coordinates[from], 1, flat, stride);
      if (outer < size) add_quotient(view.coordinates[from], -source[from], flat, outer);
    }
  }
  return view;
}

MergedGraph to_graph(const Structure& structure) { return GraphBuilder(structure).build(); }

}  // namespace samebits
