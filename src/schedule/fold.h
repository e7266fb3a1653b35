#pragma once

#include <functional>
#include <vector>

#include "schedule/builder.h"

namespace samebits::scheduling {

/// Eliminates the digits of one axis from several reductions at once. A register digit costs an
/// operation, a loop an accumulator, a lane a shuffle, a warp or cluster bit an exchange through
/// shared memory, and a grid digit a scratch region and another stage.
class Fold {
 public:
  /// The values to fold, one for each reduction, at a point.
  using Leaves = std::function<std::vector<ValueId>(const Point&)>;

  /// The reductions share their axis, and `digits` cover it.
  Fold(StageBuilder& builder, std::vector<ExpressionId> reductions, Digits digits);

  /// Folds the reductions' operands as far as this stage can. `point` gives the other axes.
  /// With `stores`, the outputs that need no fold are stored on the way.
  void run(const Point& point, bool stores = false);
  /// The same for values that the caller supplies, which may be parts of the folds.
  void eliminate(const Point& point, const Leaves& leaves);
  /// The reductions' values, once no digit is left.
  std::vector<ValueId> finish();

  /// Partial results that wait in regions.
  struct Parked {
    std::vector<uint32_t> regions;
    Digits digits;      ///< Those of the folded axis, by stride.
    bool lead = false;  ///< Whether they come before the parallel digits in a cell.
  };
  /// Writes what `run` left to scratch.
  Parked park() { return park(Space::scratch); }
  /// Folds what an earlier stage parked, with the lanes and warps among this fold's digits.
  void resume(const Parked& parked, const Point& point);

 private:
  void sort(Digits& digits) const;
  std::vector<ValueId> fold_first(size_t count, Point point, const Leaves& leaves);
  Parked park(Space space);
  void reassign(const Parked& parked, Space space);
  std::vector<ValueId> read(const Parked& parked, Space space, const Point& point);
  [[nodiscard]] Digits cell_digits(ExpressionId reduction, const Parked& parked, Space space) const;

  StageBuilder& builder_;
  std::vector<ExpressionId> reductions_;
  AxisId axis_;
  bool ordered_;
  Digits digits_;  ///< Those that are left, the next first.
  Digits lanes_;   ///< The hardware bits that no other axis uses.
  Digits warps_;
  std::vector<ValueId> values_;
};

/// Whether any of the reductions must keep the order of docs/numerics.md.
bool any_ordered(const Nest& nest, const std::vector<ExpressionId>& reductions);

/// The digits of the parallel axes that an expression depends on, which name its cell in a region.
Digits parallel_digits(const StageBuilder& builder, ExpressionId expression, Space space);

/// Loops count the other bits of an inner axis.
inline constexpr int kUnrolledInnerBits = 5;

/// Computes a reduction over an inner axis, each lane on its own.
ValueId fold_inner_axis(StageBuilder& builder, ExpressionId reduction, const Point& point);

}  // namespace samebits::scheduling
