#include "graph/walk.h"

#include <samebits/error.h>

#include <algorithm>
#include <utility>

#include "base/locks.h"

namespace samebits::lazy {
namespace {

bool is_generated(NodeKind kind) {
  return kind == NodeKind::constant || kind == NodeKind::scalar || kind == NodeKind::iota;
}

/// Numbers the nodes under some roots, operands first. Lives under Table::nodes.
///
/// A node's `visit` is its number only if `visits_` agrees, so marks never need clearing.
class Walker {
 public:
  Walker(Snapshot& snapshot, bool for_trace) : snapshot_(snapshot), for_trace_(for_trace) {
    constexpr size_t kTypical = 16;
    visits_.reserve(kTypical);
    path_.reserve(kTypical);
    snapshot_.structure.nodes.reserve(kTypical);
    snapshot_.structure.words.reserve(kTypical);
  }

  void add_root(const Array& root) {
    const uint32_t id = without_reshape(id_of(root));
    require_known(node_at(id));
    if (!for_trace_ && node_at(id).is_traced) refuse_traced_value();
    if (!is_visited(id)) path_.push_back(id);
    while (!path_.empty()) {
      if (const uint32_t operand = unvisited_operand(node_at(path_.back())); operand != 0) {
        path_.push_back(operand);
      } else {
        append(path_.back());
        path_.pop_back();
      }
    }
    snapshot_.structure.outputs.push_back(node_at(id).visit);
    visits_[node_at(id).visit].is_output = true;
  }

  /// Follows the references from outside down through the nodes that stay pending.
  void find_survivors(Repeats repeats) {
    for (size_t i = visits_.size(); i-- > 0;) {
      Visit& visit = visits_[i];
      const LazyNode& node = node_at(visit.id);
      if (node.kind == NodeKind::input) continue;
      const bool is_held =
          visit.is_output || node.references.load(std::memory_order_relaxed) > visit.uses;
      if (!is_held && !visit.is_reached) continue;
      snapshot_.has_other_survivors |= !visit.is_output;
      if (repeats == Repeats::store && !visit.is_output && should_store(visit)) {
        visit.is_output = true;
        snapshot_.structure.outputs.push_back(static_cast<NodeId>(i));
      }
      snapshot_.survivors.push_back({handle_to(visit.id), static_cast<NodeId>(i), is_held});
      if (visit.is_output) continue;
      for (const uint32_t operand : node.operands) {
        if (operand != 0) visits_[node_at(operand).visit].is_reached = true;
      }
    }
    std::ranges::reverse(snapshot_.survivors);
  }

 private:
  struct Visit {
    uint32_t id = 0;
    uint32_t uses = 0;     ///< References from nodes of the snapshot.
    bool is_free = false;  ///< A buffer, a constant, or views of one.
    bool is_output = false;
    bool is_reached = false;
  };

  /// A view that is no smaller than its source leaves the storing to the source.
  static bool should_store(const Visit& visit) {
    const LazyNode& node = node_at(visit.id);
    if (!node.was_computed || visit.is_free || node.is_stepwise) return false;
    return node.kind != NodeKind::view ||
           element_count(node.shape->words) < element_count(node_at(node.operands[0]).shape->words);
  }

  [[nodiscard]] bool is_visited(uint32_t id) const {
    const uint32_t number = node_at(id).visit;
    return number < visits_.size() && visits_[number].id == id;
  }

  [[nodiscard]] bool is_input(const LazyNode& node) const {
    if (node.kind == NodeKind::input) return true;
    return for_trace_ && !node.is_in_trace && !node.is_traced && node.kind != NodeKind::view &&
           !is_generated(node.kind);
  }

  [[nodiscard]] uint32_t unvisited_operand(const LazyNode& node) const {
    if (is_input(node)) return 0;
    for (const uint32_t operand : node.operands) {
      if (operand != 0 && !is_visited(operand)) return operand;
    }
    return 0;
  }

  void append(uint32_t id) {
    LazyNode& node = node_at(id);
    const Node flat = is_input(node) ? flatten_input(id) : flatten(node);
    const bool is_free = flat.kind == NodeKind::view
                             ? visits_[flat.operands[0]].is_free
                             : flat.kind == NodeKind::input || is_generated(flat.kind);
    node.visit = static_cast<uint32_t>(visits_.size());
    visits_.push_back({.id = id, .is_free = is_free});
    snapshot_.structure.nodes.push_back(flat);
  }

  Node flatten_input(uint32_t id) {
    const LazyNode& node = node_at(id);
    if (for_trace_) {
      snapshot_.leaves.push_back(handle_to(id));
    } else {
      snapshot_.buffers.push_back(node.buffer);
    }
    return {.kind = NodeKind::input,
            .dtype = node.dtype,
            .shape = position_of(*node.shape),
            .payload = snapshot_.structure.input_count++};
  }

  Node flatten(const LazyNode& node) {
    Node flat = {node.kind, node.dtype, node.tier, node.operation, position_of(*node.shape)};
    for (size_t i = 0; i < node.operands.size() && node.operands[i] != 0; ++i) {
      flat.operands[i] = node_at(node.operands[i]).visit;
      ++visits_[flat.operands[i]].uses;
    }
    if (node.kind == NodeKind::view) {
      flat.payload = node.is_reshape ? Structure::kReshape : position_of(*node.view);
    } else if (node.kind == NodeKind::scalar) {
      flat.payload = snapshot_.scalars.size();
      snapshot_.scalars.push_back(node.payload);
    } else {
      flat.payload = node.payload;
    }
    return flat;
  }

  uint32_t position_of(const Interned& entry) {
    if (entry.visit >= positions_.size() || positions_[entry.visit].first != &entry) {
      std::vector<int64_t>& words = snapshot_.structure.words;
      entry.visit = static_cast<uint32_t>(positions_.size());
      positions_.emplace_back(&entry, words.size());
      words.push_back(std::ssize(entry.words));
      words.insert(words.end(), entry.words.begin(), entry.words.end());
    }
    return positions_[entry.visit].second;
  }

  Snapshot& snapshot_;
  bool for_trace_;
  std::vector<Visit> visits_;
  std::vector<uint32_t> path_;
  std::vector<std::pair<const Interned*, uint32_t>> positions_;
};

}  // namespace

Snapshot snapshot_for_evaluation(std::span<const Array> roots, Repeats repeats) {
  Snapshot snapshot;
  const auto lock = lock_table(Table::nodes);
  Walker walker(snapshot, false);
  for (const Array& root : roots) walker.add_root(root);
  walker.find_survivors(repeats);
  return snapshot;
}

Snapshot snapshot_for_trace(std::span<const Array> roots) {
  Snapshot snapshot;
  const auto lock = lock_table(Table::nodes);
  Walker walker(snapshot, true);
  for (const Array& root : roots) walker.add_root(root);
  return snapshot;
}

std::vector<bool> reached_buffers(const Snapshot& snapshot, std::span<const uint32_t> buffer_of,
                                  size_t buffer_count) {
  std::vector<bool> buffers(buffer_count);
  std::vector<bool> nodes(snapshot.structure.nodes.size());
  for (size_t i = snapshot.survivors.size(); i-- > 0;) {
    const Survivor& survivor = snapshot.survivors[i];
    if (!survivor.is_held && !nodes[survivor.node]) continue;
    if (buffer_of[survivor.node] < buffer_count) {
      buffers[buffer_of[survivor.node]] = true;
      continue;
    }
    const Node& node = snapshot.structure.nodes[survivor.node];
    for (int operand = 0; operand < operand_count(node); ++operand) {
      nodes[node.operands[operand]] = true;
    }
  }
  return buffers;
}

void commit(const Snapshot& snapshot, std::span<const uint32_t> buffer_of,
            std::span<const Buffer> buffers) {
  std::vector<Array> dropped;
  dropped.reserve(3 * snapshot.survivors.size());
  const auto lock = lock_table(Table::nodes);
  for (const Survivor& survivor : snapshot.survivors) {
    LazyNode& node = node_at(id_of(survivor.array));
    if (node.kind == NodeKind::input) continue;  // Another thread was quicker.
    const uint32_t buffer = buffer_of[survivor.node];
    if (buffer < buffers.size() && buffers[buffer] != nullptr) {
      settle(node, buffers[buffer], dropped);
    } else {
      node.was_computed = true;
      update_depth(node);
    }
  }
}

void refuse_traced_value() {
  throw Error(ErrorKind::value,
              "this array has no value: it depends on an argument of a function that jit, "
              "explain or export traced, or on one that was donated to jit.",
              "return it from the function and read it after the call; inside, use where instead "
              "of a branch on a value.");
}

}  // namespace samebits::lazy
