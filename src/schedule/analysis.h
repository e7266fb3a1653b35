#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "schedule/knobs.h"
#include "tile/nest.h"
#include "tile/profile.h"

namespace samebits::scheduling {

/// A CPU is taken to read larger arrays from main memory.
inline constexpr int64_t kLastLevelBytes = 8 << 20;

/// The exponent of the least power of two that is at least `count`.
int bits_for(int64_t count);

/// A load or an output.
struct Access {
  const Formula* offset = nullptr;
  const std::vector<Formula>* guard = nullptr;  ///< Null for an output.
  AxisSet axes = 0;
  AxisSet gathered_axes = 0;  ///< Those that its data-dependent index varies with.
  int64_t element_bytes = 0;
  AxisSet guard_axes = 0;  ///< Those that only its guard varies with.
};

enum class OutputKind : uint8_t {
  beside_row,    ///< It does not span the row.
  before_folds,  ///< It does, and needs none of the row's folds.
  after_folds,
};

/// What the generators ask about a Nest.
class Analysis {
 public:
  Analysis(const Nest& nest, const Profile& profile);

  const Nest& nest;
  const Profile& profile;
  Knobs knobs;
  std::vector<AxisSet> dependencies;
  std::vector<Access> accesses;
  AxisSet parallel = 0;
  AxisSet steps = 0;   ///< The step axes of loops.
  AxisSet paired = 0;  ///< The inner axes that the outputs span.
  AxisId row = kNone;

  [[nodiscard]] bool is_gpu() const { return profile.target != Target::cpu; }
  [[nodiscard]] Parameter range(AxisId axis) const {
    return range_of(nest, nest.axes[axis].extent);
  }
  [[nodiscard]] int64_t most(AxisId axis) const { return range(axis).most; }
  /// The extent to plan for: a parameter's is the middle of its range, and no rounder than it must
  /// be.
  [[nodiscard]] int64_t typical(AxisId axis) const;
  [[nodiscard]] double volume(AxisSet axes) const;
  [[nodiscard]] bool depends(ExpressionId expression, AxisId axis) const {
    return axis != kNone && (dependencies[expression] & axis_bit(axis)) != 0;
  }

  [[nodiscard]] Access access_of(ExpressionId load) const;
  [[nodiscard]] Access access_of(const Output& output) const;
  /// Whether neighbours along the axis are mostly neighbours in memory.
  [[nodiscard]] static bool is_contiguous(const Access& access, AxisId axis);
  /// The longest run along the axis, up to `limit`, that the access may claim as a vector.
  [[nodiscard]] int64_t run_length(const Access& access, AxisId axis, int64_t limit) const;
  /// The run along the axis that gives the main accesses 16 bytes each, where a GPU's alignment
  /// allows; 1 if none of them is contiguous.
  [[nodiscard]] int64_t vector_length(AxisId axis) const;

  /// The axis along which lanes run most cheaply.
  [[nodiscard]] AxisId lead_axis(AxisSet candidates) const;
  /// A parallel axis along which a large access is contiguous although it is not along `lead`.
  [[nodiscard]] AxisId cross_axis(AxisId lead) const;
  /// The axes with `first` in front, if it is one, and the rest by their strides in output 0.
  [[nodiscard]] std::vector<AxisId> by_stride(AxisSet axes, AxisId first) const;
  [[nodiscard]] std::vector<AxisId> parallel_order(AxisId first) const {
    return by_stride(parallel, first);
  }

  /// The code for one element of an expression, in native operations, discounted where it is long.
  [[nodiscard]] int code_size(ExpressionId id) const;
  /// The bits that one loop may count, so that several such loops keep within the device's cap.
  [[nodiscard]] int loop_bits() const { return bits_for(profile.max_iterations) - 7; }
  /// The warp bits that bring a block to 2^`thread_bits` threads, if the device allows.
  [[nodiscard]] int warp_bits_for(int thread_bits) const {
    return std::clamp(thread_bits - bits_for(profile.lanes), 0, bits_for(profile.busy_warps));
  }
  /// `wanted` elements for each lane; fewer if their code is long, more if they share most of it.
  [[nodiscard]] int64_t affordable_items(int64_t wanted) const;

  /// Whether a load behind the expression is contiguous along the axis.
  [[nodiscard]] bool reads_along(ExpressionId id, AxisId axis) const;
  [[nodiscard]] int64_t element_bytes(ExpressionId id) const {
    return static_cast<int64_t>(size_of(nest.expressions[id].dtype));
  }
  /// Whether the device's tensor cores may compute the dot.
  [[nodiscard]] bool has_cores_for(ExpressionId dot) const {
    const Tier tier = nest.expressions[dot].tier;
    return tier == Tier::fast ? profile.tensor_cores : tier == Tier::tensor && profile.tensor_model;
  }

  [[nodiscard]] OutputKind kind_of(const Output& output) const;

  /// The n for which each next value of a loop is `select(step < n, anything, state)`, or kNone.
  [[nodiscard]] ExpressionId step_count(AxisId axis) const;

  /// The folds along the row.
  [[nodiscard]] std::vector<ExpressionId> row_folds() const;

 private:
  [[nodiscard]] bool is_aligned(Size size, int64_t run) const;
  [[nodiscard]] bool steps_in_runs(const Formula& formula, AxisId axis, int64_t run) const;
  [[nodiscard]] bool stays_in_runs(const FormulaTerm& term, AxisId axis, int64_t run) const;
  [[nodiscard]] bool is_main(const Access& access) const;
  [[nodiscard]] double cost_with_lanes_along(AxisId axis) const;
};

}  // namespace samebits::scheduling
