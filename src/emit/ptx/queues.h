#pragma once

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
  void start_role(Role role);
  void end_role(Role role);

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
  Operand is_first_thread();
  void take_slot(ValueId id);
  void advance(ValueId id);
  void wait(const Address& barrier, const Operand& parity, const Operand& takes_part);

  Frame& frame_;
  Code& code_;
  std::map<uint32_t, Queue> queues_;
};

}  // namespace samebits::ptx
