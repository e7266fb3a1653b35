#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "interp/queues.h"
#include "interp/regions.h"
#include "interp/structure.h"
#include "interp/tile_interpreter.h"

/// The Tile interpreter runs one cluster (or block) at a time, with all its threads in lockstep.
///
/// A *layout* is a set of cluster, warp, lane and register variables. A value is a dense array with
/// one element for each combination of its layout's variables, the lowest variable fastest. Every
/// other variable has one current value in `Machine::digits`. Each instruction is prepared once for
/// a launch, as a Step that works on whole arrays.
namespace samebits::interp {

using Step = std::function<void()>;

/// An affine function over a layout: at element i it is `base(digits) + table[i]`.
struct Ramp {
  Affine outside;  ///< The constant, and the variables that the layout lacks.
  const int64_t* table = nullptr;
  int64_t reach = 0;  ///< The table's greatest entry.

  [[nodiscard]] int64_t base(const std::vector<int64_t>& digits) const {
    int64_t sum = outside.constant;
    for (const AffineTerm& term : outside.terms) sum += term.coefficient * digits[term.variable];
    return sum;
  }
};

/// Holds where a coordinate is below an extent.
struct Limit {
  Ramp coordinate;
  int64_t extent = 0;
};

struct Value {
  VariableSet layout;
  size_t count = 0;
  std::vector<std::byte> elements;
};

/// A value as an instruction with another layout sees it.
struct Operand {
  const Value* value = nullptr;
  size_t size = 0;
  size_t count = 0;     ///< Of the instruction's layout.
  size_t position = 0;  ///< Among the instruction's operands.
  Ramp index;
  bool in_place = false;  ///< The elements are needed in the order in which they lie.
};

/// What lasts for all the stages of one launch.
struct LaunchState {
  const Kernel& kernel;
  const Profile& profile;
  const Simulation& simulation;
  Regions regions;
  Queues queues;
  std::vector<std::vector<uint8_t>> written;  ///< For each element of each output.
  bool fault = false;

  [[nodiscard]] int64_t value(Size size) const { return value_of(size, simulation.arguments); }
  [[nodiscard]] int64_t extent(AxisId axis) const { return value(kernel.nest.axes[axis].extent); }
};

/// The state of one stage.
class Machine {
 public:
  Machine(LaunchState& launch, const Stage& stage, Structure structure);

  [[nodiscard]] const Instruction& instruction(ValueId id) const { return stage.instructions[id]; }
  [[nodiscard]] VariableSet variables_of(VariableKind kind) const;
  /// The variables of the affines that a layout can hold.
  [[nodiscard]] VariableSet mentioned(const std::vector<Affine>& affines) const;
  /// The variables that decide which threads take part in the loops around `id`, leaving out the
  /// outer `skipped` loops.
  [[nodiscard]] VariableSet divergent(ValueId id, size_t skipped = 0) const;
  [[nodiscard]] size_t count_of(const VariableSet& layout) const;

  Ramp ramp(const Affine& affine, const VariableSet& layout);
  /// The position of each of the layout's elements in an array that has the layout `source`.
  Ramp index_into(const VariableSet& source, const VariableSet& layout);
  /// The same where the source's variables `from` go by the names `to` in the layout.
  Ramp renamed_index(const VariableSet& source, const VariableSet& layout,
                     std::span<const VariableId> from, std::span<const VariableId> to);
  /// The number that the bits of one kind make.
  Ramp number_of(VariableKind kind, const VariableSet& layout);
  /// What holds for the threads that run those same loops.
  std::vector<Limit> loop_limits(ValueId id, const VariableSet& layout, size_t skipped = 0);

  Value& define(ValueId id, const VariableSet& layout);
  Operand operand(ValueId user, size_t position, const VariableSet& layout);
  /// The operand's elements, until the next fetch for the same position.
  const std::byte* fetch(const Operand& operand);

  /// Sets a flag for each element: whether all the limits hold there. Returns whether they do
  /// everywhere.
  bool test_limits(const std::vector<Limit>& limits, std::span<uint8_t> flags) const;
  /// A Finding if the number needs more than the Nest's index width.
  void require_fits(int64_t index) const;

  LaunchState& launch;
  const Stage& stage;
  const Structure structure;
  std::vector<int64_t> digits;
  std::vector<Value> values;

 private:
  VariableSet local_;
  std::map<std::vector<int64_t>, std::vector<int64_t>> tables_;
  std::array<std::vector<std::byte>, 3> fetched_;
};

}  // namespace samebits::interp
