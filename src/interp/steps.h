#pragma once

#include <map>
#include <memory>

#include "interp/machine.h"
#include "interp/orders.h"

namespace samebits::interp {

/// Prepares the instructions that compute in registers alone, in the order of the stage. An empty
/// Step means that the value is set already.
class ValueSteps {
 public:
  explicit ValueSteps(Machine& machine) : machine_(machine) {}
  Step prepare(ValueId id);

 private:
  [[nodiscard]] VariableSet operand_layout(ValueId id) const;
  Step uniform(ValueId id, Bits bits);
  Step map(ValueId id, Operation operation, DType operand);
  Step finish(ValueId id);
  Step pad(ValueId id);
  Step pick(ValueId id);
  Step choose(ValueId id);
  Step exchange(ValueId id);
  Step reduce(ValueId id);
  Step accumulator(ValueId id);
  Step accumulate(ValueId id);
  Step total(ValueId id);
  Step prefix(ValueId id);
  Step previous(ValueId id);
  /// Sets a value to an operand of instruction `id`.
  Step assign(Value& target, ValueId id, size_t position);

  Machine& machine_;
  std::map<ValueId, std::unique_ptr<Tree>> trees_;          ///< By accumulator.
  std::map<ValueId, std::vector<std::byte>> predecessors_;  ///< By prefix.
};

/// Prepares a `multiply`, or an `accumulate` that replays one.
Step prepare_tensor_product(Machine& machine, ValueId id);

/// Moves to the next combination of the variables, the last fastest. After the final one they are
/// all zero again, and the result is false.
bool next_digits(Machine& machine, std::span<const VariableId> variables);

/// Prepares an instruction that evaluates a formula, touches memory or synchronises. Empty for
/// others.
Step prepare_access(Machine& machine, ValueId id);

}  // namespace samebits::interp
