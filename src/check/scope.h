#pragma once

#include <span>
#include <vector>

#include "tile/tile.h"

namespace samebits::checker {

/// An open grid or loop. If `axis` is set, its body runs only where `limit` is below that extent.
struct Level {
  ValueId start = kNone;
  VariableId variable = kNone;
  AxisId axis = kNone;
  Affine limit;
  const Instruction* leave = nullptr;
};

/// What is known at one place in a well-formed stage: the open grids and loops, and their limits.
class Scope {
 public:
  Scope(const Nest& nest, const Stage& stage);

  void open(ValueId start);
  void close() { levels_.pop_back(); }

  [[nodiscard]] const Nest& nest() const { return nest_; }
  [[nodiscard]] const Stage& stage() const { return stage_; }
  [[nodiscard]] const Variable& variable(VariableId id) const { return stage_.variables[id]; }
  [[nodiscard]] Parameter extent(AxisId axis) const;

  /// Outermost first. The first `grid_depth` are grids.
  [[nodiscard]] std::span<const Level> levels() const { return levels_; }
  [[nodiscard]] size_t grid_depth() const { return grid_depth_; }

  /// The stage's variables of one kind, but for those of extent 1.
  [[nodiscard]] const VariableSet& all(VariableKind kind) const {
    return kinds_.at(static_cast<size_t>(kind));
  }
  /// The lane, warp and cluster bits.
  [[nodiscard]] VariableSet thread_bits() const;
  /// The variables of the levels from `depth` on, but for those of extent 1.
  [[nodiscard]] VariableSet counters(size_t depth) const;

  /// Without the variables of extent 1, which are zero. Facts and limits are kept in this form.
  [[nodiscard]] Affine simplified(const Affine& a) const;
  [[nodiscard]] Point simplified(const Point& point) const;

  /// An upper bound for all values of the variables, whether or not the limits let them run.
  [[nodiscard]] int64_t most_anywhere(const Affine& a) const;
  /// An upper bound wherever this place is reached.
  [[nodiscard]] int64_t most_here(const Affine& a) const;
  /// Whether the coordinate is below the axis's extent wherever this place is reached.
  [[nodiscard]] bool in_range(const Affine& coordinate, AxisId axis) const;
  /// Whether a limit on this axis never stops anything.
  [[nodiscard]] bool always_passes(const Affine& limit, AxisId axis) const;

 private:
  /// The bound that the limits give each variable on its own.
  [[nodiscard]] int64_t most_by_terms(const Affine& a) const;

  const Nest& nest_;
  const Stage& stage_;
  std::vector<Level> levels_;
  size_t grid_depth_ = 0;
  std::vector<int64_t> most_;
  std::array<VariableSet, 6> kinds_;
  VariableSet units_;
};

VariableSet set_of(std::span<const VariableId> variables);

inline bool is_subset(const VariableSet& a, const VariableSet& b) { return (a & ~b).none(); }

}  // namespace samebits::checker
