#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "onnx/document.h"
#include "onnx/operators.h"

namespace samebits::onnx {
namespace {

using io::quoted_excerpt;

/// For each node, the earlier nodes that it reads.
using Dependencies = std::vector<std::vector<size_t>>;

/// A depth-first order, which keeps one that is right already.
std::vector<Node> in_order(const Document& document, std::vector<Node> nodes, Dependencies waits) {
  enum class Mark : uint8_t { unseen, open, placed };
  std::vector<Mark> marks(nodes.size());
  std::vector<Node> sorted;
  for (size_t root = 0; root < nodes.size(); ++root) {
    for (std::vector<size_t> path = {root}; marks[root] != Mark::placed;) {
      const size_t node = path.back();
      marks[node] = waits[node].empty() ? Mark::placed : Mark::open;
      if (waits[node].empty()) {
        sorted.push_back(std::move(nodes[node]));
        path.pop_back();
        continue;
      }
      const size_t next = waits[node].back();
      waits[node].pop_back();
      if (marks[next] == Mark::open) {
        document.damaged(fmt::format("its graph has a cycle through {}",
                                     quoted_excerpt(nodes[next].outputs[0])));
      }
      if (marks[next] == Mark::unseen) path.push_back(next);
    }
  }
  return sorted;
}

/// Returns the names that the body takes from those around it.
std::set<Name> sort_nodes(const Document& document, Body& body) {
  constexpr size_t kNoNode = SIZE_MAX;
  std::unordered_map<Name, size_t> makers;
  const auto define = [&](Name name, size_t node) {
    if (!name.empty() && !makers.emplace(name, node).second)
      document.damaged(fmt::format("it defines {} twice", quoted_excerpt(name)));
  };
  for (const Name name : body.inputs) define(name, kNoNode);
  for (const Tensor* const tensor : body.initializers) makers.emplace(tensor->name, kNoNode);
  for (size_t i = 0; i < body.nodes.size(); ++i) {
    for (const Name name : body.nodes[i].outputs) define(name, i);
  }
  std::set<Name> outer;
  Dependencies waits(body.nodes.size());
  for (size_t i = 0; i < body.nodes.size(); ++i) {
    std::set<Name> reads(body.nodes[i].inputs.begin(), body.nodes[i].inputs.end());
    for (const Attribute& attribute : body.nodes[i].attributes) {
      if (attribute.body != nullptr) reads.merge(sort_nodes(document, *attribute.body));
    }
    reads.erase("");
    for (const Name name : reads) {
      const auto maker = makers.find(name);
      if (maker == makers.end()) outer.insert(name);
      if (maker != makers.end() && maker->second != kNoNode) waits[i].push_back(maker->second);
    }
  }
  for (const Name name : body.outputs) {
    if (name.empty()) document.damaged("an output has no name");
    if (!makers.contains(name)) outer.insert(name);
  }
  body.nodes = in_order(document, std::move(body.nodes), std::move(waits));
  return outer;
}

void sort_closed(const Document& document, Body& body) {
  const std::set<Name> missing = sort_nodes(document, body);
  if (!missing.empty())
    document.damaged(
        fmt::format("it reads {}, which nothing defines", quoted_excerpt(*missing.begin())));
}

/// Counts the unsupported operators of the main graph and of the functions that it reaches.
class Census {
 public:
  explicit Census(const Document& document) : document_(document) {
    visit(document.main, document.opsets, 0);
  }

  /// By name and opset.
  std::map<std::pair<std::string, int64_t>, int> counts;
  bool has_random = false;

 private:
  void visit(const Body& body, const Opsets& opsets, int depth) {
    if (depth > kMostNesting) {
      document_.refuse(
          fmt::format("its functions and graphs nest over {} deep, or in a cycle", kMostNesting),
          "inline its functions.");
    }
    for (const Node& node : body.nodes) {
      for (const Attribute& attribute : node.attributes) {
        if (attribute.body != nullptr) visit(*attribute.body, opsets, depth + 1);
      }
      if (const LocalFunction* const function = document_.function_of(node)) {
        if (!visited_.contains(function)) visit(function->body, function->opsets, depth + 1);
        visited_.insert(function);
        continue;
      }
      const auto imported = opsets.find(node.domain);
      const int64_t opset = imported == opsets.end() ? 0 : imported->second;
      if (node.domain.empty() && is_supported(node.type, opset)) continue;
      const std::string name = quoted_excerpt(
          fmt::format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.type));
      ++counts[{name.substr(1, name.size() - 2), opset}];
      has_random = has_random || node.type.starts_with("Random") || node.type == "Bernoulli" ||
                   node.type == "Multinomial";
    }
  }

  const Document& document_;
  std::set<const LocalFunction*> visited_;
};

void refuse_unsupported(const Document& document) {
  const Census census(document);
  std::string list;
  for (const auto& [kind, count] : census.counts) {
    list +=
        fmt::format("{} {} (opset {}, {} node{})", list.empty() ? "unsupported operators:" : ",",
                    kind.first, kind.second, count, count == 1 ? "" : "s");
  }
  std::string types;
  for (const std::string& type : document.unsupported_types)
    types += (types.empty() ? "unsupported types: " : ", ") + type;
  if (list.empty() && types.empty()) return;
  document.refuse(
      list + (list.empty() || types.empty() ? "" : "; ") + types,
      fmt::format(
          "export the model without them, in an opset from {} to {}.{}", kOldestOpset, kNewestOpset,
          census.has_random ? " Random operators have no defined bits: pass noise as an input."
                            : ""));
}

}  // namespace

void validate(Document& document) {
  refuse_unsupported(document);
  sort_closed(document, document.main);
  for (auto& [key, function] : document.functions) sort_closed(document, function.body);
  for (const Port& port : document.inputs) {
    if (port.name.empty() || !port.dtype)
      document.damaged(
          fmt::format("the input {} lacks a name or a type", quoted_excerpt(port.name)));
  }
  if (document.outputs.empty()) document.damaged("its graph has no output");
}

}  // namespace samebits::onnx
