#pragma once

#include "emit/ptx/queues.h"

/// Products in the arithmetic of tensor cores. `totals` are the variables of the accumulator.
namespace samebits::ptx {

/// `is_first` says that the totals are still zero.
void emit_multiply(Frame& frame, Queues& queues, ValueId id, const std::vector<Operand>& totals,
                   bool is_first);

/// For an `accumulate`.
void emit_replay(Frame& frame, ValueId id, const std::vector<Operand>& totals);

}  // namespace samebits::ptx
