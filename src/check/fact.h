#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tile/tile.h"

namespace samebits::checker {

/// One level of a fold: `count` parts that lie `stride` apart on the axis, joined in `order`.
struct Step {
  int64_t stride = 1;
  int64_t count = 1;
  FoldOrder order = FoldOrder::chain;
  bool fused = false;  ///< The parts are products, each added by one fma.
  friend bool operator==(const Step&, const Step&) = default;
};

enum class FactKind : uint8_t {
  none,
  /// The value is the expression at the point.
  element,
  /// The value folds the expression's operands by `steps`, starting at the point. In a `reduce` or
  /// a `dot`, elements past the extent count as the identity. In a `scan`, nothing is said unless
  /// all of the elements exist.
  partial,
  /// The value is the scan's fold of the elements before the point.
  prefix,
};

/// What a value is, for all values of the variables at which its instruction runs and its point is
/// within the extents of `axes`.
struct Fact {
  FactKind kind = FactKind::none;
  ExpressionId expression = kNone;
  AxisSet axes = 0;
  std::shared_ptr<const Point> point;  ///< Means nothing on other axes.
  /// Where the point is out of range on just one of these axes, the value has the bits `padding`.
  /// For a prefix, its axis is here if the fact also holds for the whole row, at the extent itself.
  AxisSet padded = 0;
  Bits padding = 0;
  std::vector<Step> steps;

  /// Zero on an axis that the fact does not have.
  [[nodiscard]] const Affine& at(AxisId axis) const;

  void set(AxisId axis, Affine coordinate);
  void forget(AxisId axis);
  void substitute(VariableId variable, int64_t value);

  /// Replaces each of `from` by the variable at the same position of `to`, all at once.
  void rename(std::span<const VariableId> from, std::span<const VariableId> to);

  /// Takes over the axes of `other` but for `ignored`. Common axes must have equal coordinates.
  void merge_point(const Fact& other, AxisSet ignored = 0);

  /// The variables that the point mentions on `among`.
  [[nodiscard]] VariableSet variables(AxisSet among) const;
};

/// Shows that the fact is about this expression's elements.
void require_element(const Fact& fact, ExpressionId expression);

}  // namespace samebits::checker
