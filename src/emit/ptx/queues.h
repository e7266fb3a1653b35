#pragma once

#include <functional>
#include <map>

#include "emit/ptx/turns.h"

namespace samebits::ptx {

/// A stage's queues. Each slot has one barrier that completes when it is full and one that
/// completes when it is free, and each role counts the slots and the laps that it has passed.
class Queues {
 public:
  explicit Queues(Frame& frame);

  Turns turns;

  /// Sets up the barriers. No thread may use them before the whole cluster has met.
  void initialize();
  [[nodiscard]] bool only_fetches() const;
  /// Warps without work go to `done`.
  void start_role(Role role, const Operand& done);
  void end_role(Role role);

  void acquire(ValueId id);
  void fetch(ValueId id);
  void publish(ValueId id);
  void await(ValueId id);
  /// After a `read` of any region.
  void note_read(ValueId id);
  void retire(ValueId id);
  void release(ValueId id);
  /// In place of a `release` that is the other team's.
  void advance(ValueId id);
  /// After a loop: does what its last iteration has deferred.
  void drain();

 private:
  struct Queue {
    int64_t barriers = 0;  ///< The offset of the first in shared memory.
    Opcode filler = Opcode::write;
    Operand slot;
    Operand parity;
    Operand full;  ///< The address of the current slot's barrier.
    Operand held;  ///< That of the slot whose release has been deferred, or 0.
  };

  Queue& queue_of(ValueId id) { return queues_.at(frame_.instruction(id).slot); }
  [[nodiscard]] int64_t blocks_sharing(uint32_t region) const;
  Operand address_of(const TensorMap& map);
  Operand is_fetching_warp();
  void by_one_thread(const std::function<void(const Operand&)>& emit);
  void take_slot(ValueId id);
  void free_slot(uint32_t region, const Operand& full, const Operand& condition);
  void wait(const Address& barrier, const Operand& parity, const Operand& takes_part);

  Frame& frame_;
  Code& code_;
  std::map<uint32_t, Queue> queues_;
  bool is_alone_ = false;            ///< The producer's other warps have left.
  std::vector<ValueId> open_reads_;  ///< Of fetched slots, which may still be under way.
  bool defers_ = false;
  std::vector<uint32_t> deferred_;
};

}  // namespace samebits::ptx
