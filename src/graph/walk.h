#pragma once

#include <span>
#include <vector>

#include "graph/store.h"
#include "graph/structure.h"

/// Takes snapshots of pending nodes, and gives them their values afterwards. Other threads may
/// build on the same nodes, or evaluate them, in between.
namespace samebits::lazy {

/// A pending node that outlives its evaluation.
struct Survivor {
  Array array;
  NodeId node = 0;       ///< In the Structure.
  bool is_held = false;  ///< From outside the snapshot, and not only through other survivors.
};

/// `structure.outputs` starts with the roots, in order; a reshape is replaced by its source.
struct Snapshot {
  Structure structure;
  std::vector<Bits> scalars;
  std::vector<Buffer> buffers;       ///< For an evaluation: the value of each input.
  std::vector<Survivor> survivors;   ///< For an evaluation: operands before their users.
  std::vector<Array> leaves;         ///< For a trace: the placeholder or capture behind each input.
  bool has_other_survivors = false;  ///< Than the roots.
};

/// What to do with a node that has been computed before, and will still be reachable afterwards.
enum class Repeats : uint8_t { store, recompute };

/// The roots have elements, and share a device. Throws for users if one depends on a placeholder.
Snapshot snapshot_for_evaluation(std::span<const Array> roots, Repeats repeats);

/// The same, but the work that was pending before the trace began is left out, as inputs.
Snapshot snapshot_for_trace(std::span<const Array> roots);

/// Which of a plan's buffers something will still reach after the evaluation. `buffer_of` has an
/// entry for each node of the Structure, at least `buffer_count` if the plan does not store it.
std::vector<bool> reached_buffers(const Snapshot& snapshot, std::span<const uint32_t> buffer_of,
                                  size_t buffer_count);

/// Gives each survivor its buffer, if it has one.
void commit(const Snapshot& snapshot, std::span<const uint32_t> buffer_of,
            std::span<const Buffer> buffers);

/// The error for reading a value that depends on a placeholder.
[[noreturn]] void refuse_traced_value();

}  // namespace samebits::lazy
