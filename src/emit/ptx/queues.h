#pragma once

#include <functional>
#include <map>

#include "emit/ptx/frame.h"

namespace samebits::ptx {

/// A stage's queues. Each slot has one barrier that completes when it is full and one that
/// completes when it is free, and each role counts the slots and the laps that it has passed.
class Queues {
 public:
  explicit Queues(Frame& frame);

  /// Sets up the barriers. No thread may use them before the whole cluster has met.
  void initialize();
  [[nodiscard]] bool only_fetches() const;
  /// Warps without work go to `done`.
  void start_role(Role role, const Operand& done);
  void end_role(Role role);

  /// Two warpgroups with one `multiply` issue it in turns, so that one's other work runs beside the
  /// other's products. Both reach it equally often, after its slots have been filled, so this only
  /// delays.
  void wait_for_turn();
  void pass_turn(const Operand& condition = kAlways);

  void acquire(ValueId id);
  void fetch(ValueId id);
  void publish(ValueId id);
  void await(ValueId id);
  void release(ValueId id);

 private:
  struct Queue {
    int64_t barriers = 0;  ///< The offset of the first in shared memory.
    Opcode filler = Opcode::write;
    Operand slot;
    Operand parity;
    Operand full;  ///< The address of the current slot's barrier.
  };

  Queue& queue_of(ValueId id) { return queues_.at(frame_.instruction(id).slot); }
  [[nodiscard]] int64_t blocks_sharing(uint32_t region) const;
  [[nodiscard]] bool takes_turns() const;
  Operand is_first_group();
  Operand is_first_thread();
  Operand is_fetching_warp();
  void by_one_thread(const std::function<void(const Operand&)>& emit);
  void take_slot(ValueId id);
  void advance(ValueId id);
  void wait(const Address& barrier, const Operand& parity, const Operand& takes_part);

  Frame& frame_;
  Code& code_;
  std::map<uint32_t, Queue> queues_;
  bool is_alone_ = false;  ///< The producer's other warps have left.
};

}  // namespace samebits::ptx
