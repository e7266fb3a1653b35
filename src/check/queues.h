#pragma once

#include "check/scope.h"

/// The rules for stages with a producer, and for the hardware that fills and reads their queues.
namespace samebits::checker {

/// Shows that each queue's slot is filled between `acquire` and `publish`, and read between `await`
/// and `release`, all in one pass through one scope. Running the stage in the order in which it is
/// written is then one way to interleave the roles, so they cannot deadlock, and each other way
/// gives the same values. `place` follows the instruction in hand.
void check_queues(const Kernel& kernel, const Stage& stage, ValueId& place);

/// Shows that the copy engine puts each element of a `fetch` into the cell that it names.
void check_box(const Scope& scope, const Instruction& fetch, const Region& region);

/// Shows that a descriptor reads the cells that a `matrix` names, operand 1 or 2 of the `multiply`.
void check_descriptor(const Kernel& kernel, const Stage& stage, const Instruction& multiply,
                      size_t operand);

}  // namespace samebits::checker
