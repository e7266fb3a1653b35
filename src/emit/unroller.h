#pragma once

#include <functional>
#include <span>
#include <vector>

#include "tile/tile.h"

namespace samebits {

/// What the GPU emitters know of a stage's variables. They unroll the register variables, so an
/// instruction has one element for each *position*: each value of those that it varies with.
class Unroller {
 public:
  Unroller(const Kernel& kernel, const Stage& stage);

  /// The most values that a variable takes in any launch.
  [[nodiscard]] int64_t most_values(VariableId variable) const { return most_values_[variable]; }
  /// Whether the stage's indices need 64 bits.
  [[nodiscard]] bool is_wide() const { return is_wide_; }

  /// Calls `body` for each value of the register variables, the first slowest. Outside such a call
  /// a register variable is zero.
  void unroll(std::span<const VariableId> variables, const std::function<void()>& body);
  /// The same, but calls of `unroll` from `body` leave these variables as they are.
  void slice(std::span<const VariableId> variables, const std::function<void()>& body);
  [[nodiscard]] int64_t current(VariableId variable) const { return current_[variable]; }
  void set_current(VariableId variable, int64_t value) { current_[variable] = value; }

  /// The register variables that an instruction varies with, in the order in which they unroll.
  [[nodiscard]] const std::vector<VariableId>& registers(ValueId id) const {
    return registers_[id];
  }
  [[nodiscard]] size_t position_count(ValueId id) const;
  /// The one that belongs to the current values of the register variables.
  [[nodiscard]] size_t position(ValueId id) const;

  /// Calls `body` at the start of each run that an access claims, with the run's variables, the
  /// slowest first.
  void for_each_run(ValueId id, const std::function<void(std::span<const VariableId>)>& body);

 private:
  const Stage& stage_;
  std::vector<int64_t> most_values_;
  std::vector<int64_t> current_;
  std::vector<std::vector<VariableId>> registers_;
  VariableSet sliced_;
  bool is_wide_ = false;
};

/// The variables of an access's claimed run, the fastest first.
std::vector<VariableId> run_variables(const Instruction& access);

/// The one loop that lies between a tree's accumulator and its `accumulate`.
VariableId loop_of_tree(const Stage& stage, ValueId accumulator);

}  // namespace samebits
