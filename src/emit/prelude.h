#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/operation.h"

/// Routines on single elements, written once from the primitives, which emitters expand after the
/// check. They are tested on their own.
namespace samebits {

struct RoutineStep {
  DType dtype = DType::int32;
  bool is_constant = false;
  Bits bits = 0;
  Operation operation = Operation::add;
  DType operand = DType::int32;  ///< The dtype of the last operand.
  /// The routine's arguments are numbered first, and then its steps.
  std::array<uint32_t, 3> operands{};
};

/// Its result is its last step's.
using Routine = std::vector<RoutineStep>;

/// One step of the tensor cores, in integers. It takes the float32 total, then the step's left
/// factors, then its right ones. A NaN that it gives may be any NaN.
const Routine& replay_routine(DType operand);

/// `emit(step, operands)` makes one step's value.
template <typename Value, typename Emit>
Value expand(const Routine& routine, std::vector<Value> values, Emit emit) {
  values.reserve(values.size() + routine.size());
  std::vector<Value> operands;
  for (const RoutineStep& step : routine) {
    operands.clear();
    for (int i = 0; !step.is_constant && i < operand_count(step.operation); ++i) {
      operands.push_back(values[step.operands.at(i)]);
    }
    values.push_back(emit(step, std::span<const Value>(operands)));
  }
  return values.back();
}

}  // namespace samebits
