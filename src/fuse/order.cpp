#include "fuse/order.h"

#include <algorithm>
#include <set>

namespace samebits::fusion {
namespace {

class Order {
 public:
  Order(const Graph& graph, const std::vector<Fusion>& fusions)
      : graph_(graph),
        fusions_(fusions),
        readers_(graph.nodes.size()),
        is_kept_(graph.nodes.size()),
        missing_(fusions.size()),
        has_run_(fusions.size()) {
    for (const NodeId output : graph.outputs) is_kept_[output] = true;
    for (size_t kernel = 0; kernel < fusions.size(); ++kernel) {
      for (const NodeId input : fusions[kernel].inputs) {
        if (readers_[input].insert(kernel).second && !is_given(input)) ++missing_[kernel];
      }
    }
  }

  std::vector<size_t> find() && {
    for (size_t next = 0; next < fusions_.size(); ++next) {
      if (!has_run_[next]) run(next);
      while (!candidates_.empty()) {
        const size_t kernel = candidates_.extract(candidates_.begin()).value();
        if (!has_run_[kernel] && missing_[kernel] == 0 && pays(fusions_[kernel])) run(kernel);
      }
    }
    return std::move(order_);
  }

 private:
  [[nodiscard]] bool is_given(NodeId node) const {
    return graph_.nodes[node].kind == NodeKind::input;
  }

  [[nodiscard]] int64_t bytes_of(NodeId node) const {
    return element_count(graph_.shape_of(node)) *
           static_cast<int64_t>(size_of(graph_.nodes[node].dtype));
  }

  /// The readers of a temporary share the credit for freeing it.
  [[nodiscard]] bool pays(const Fusion& fusion) const {
    int64_t gain = 0;
    for (const NodeId output : fusion.outputs) gain -= bytes_of(output);
    for (const NodeId input : fusion.inputs) {
      const auto may_replace = [&](NodeId output) {
        return is_kept_[output] && bytes_of(output) == bytes_of(input);
      };
      // Only its last reader can update a donated argument in place.
      if (is_given(input) && readers_[input].size() > 1 &&
          std::ranges::any_of(fusion.outputs, may_replace))
        return false;
      if (!is_given(input) && !is_kept_[input])
        gain += bytes_of(input) / std::ssize(readers_[input]);
    }
    return gain > 0;
  }

  void run(size_t kernel) {
    constexpr size_t kFewReaders = 8;  // Looking again at more would take quadratic time.
    has_run_[kernel] = true;
    order_.push_back(kernel);
    for (const NodeId input : fusions_[kernel].inputs) {
      std::set<size_t>& others = readers_[input];
      others.erase(kernel);
      if (others.size() <= kFewReaders) candidates_.insert(others.begin(), others.end());
    }
    for (const NodeId output : fusions_[kernel].outputs) {
      for (const size_t reader : readers_[output]) {
        if (--missing_[reader] == 0) candidates_.insert(reader);
      }
    }
  }

  const Graph& graph_;
  const std::vector<Fusion>& fusions_;
  std::vector<std::set<size_t>> readers_;  ///< Of each node, among the kernels that have not run.
  std::vector<bool> is_kept_;
  std::vector<int> missing_;  ///< How many of each kernel's inputs are still to be written.
  std::vector<bool> has_run_;
  std::set<size_t> candidates_;
  std::vector<size_t> order_;
};

}  // namespace

std::vector<Fusion> in_frugal_order(const Graph& graph, std::vector<Fusion> fusions) {
  if (fusions.size() < 3) return fusions;
  std::vector<Fusion> ordered;
  ordered.reserve(fusions.size());
  for (const size_t kernel : Order(graph, fusions).find())
    ordered.push_back(std::move(fusions[kernel]));
  return ordered;
}

}  // namespace samebits::fusion
