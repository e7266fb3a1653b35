#pragma once

#include <map>
#include <vector>

#include "interp/regions.h"

namespace samebits::interp {

/// Who holds each queue's slot. The producer never runs ahead here, so one slot stands for all, and
/// whatever would be a race or a deadlock at another pace is a step out of turn.
class Queues {
 public:
  explicit Queues(const std::vector<Region>& regions) : regions_(regions) {}

  void start_stage(int64_t cluster_size) { cluster_size_ = cluster_size; }

  /// An `acquire`, `publish`, `await`, `fence`, `retire` or `release`.
  void pass(const Instruction& instruction);
  /// One element of a `write`, `copy` or `fetch`.
  void fill(const Instruction& instruction, Thread thread);
  /// Does nothing for a region that is no queue.
  void read(uint32_t region);
  void start_multiplying(uint32_t region);

  void require_retired() const;
  void require_idle() const;

 private:
  struct Slot {
    Opcode last = Opcode::release;
    int64_t fetched_bytes = 0;  ///< By all the blocks of a cluster.
    bool needs_fence = false;
    bool is_being_read = false;
  };

  Slot& held(uint32_t region, Opcode since);

  const std::vector<Region>& regions_;
  int64_t cluster_size_ = 1;
  std::map<uint32_t, Slot> slots_;
};

}  // namespace samebits::interp
