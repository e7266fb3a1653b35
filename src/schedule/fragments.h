#pragma once

#include "schedule/product.h"

/// Products on tensor cores. The layout gives the accumulator's fragment, and each operand is
/// computed at the point that its own fragment asks for.
namespace samebits::scheduling {

/// With `in_pairs`, a thread's two rows are neighbours. An axis may be kNone.
void lay_out_fragment_rows(Layout& layout, AxisId axis, bool by_warpgroup, bool in_pairs = false);
/// At least three bits, the further ones in registers.
void lay_out_fragment_columns(Layout& layout, AxisId axis, int bits);

struct Side {
  AxisId axis = kNone;
  FactorSource source;
  bool in_memory = false;  ///< The source gives a `matrix`.
};

/// `depth` are the digits of the contracted axis. A warpgroup's multiplication retires after
/// `meanwhile`.
Accumulation on_tensor_cores(StageBuilder& builder, const Digits& depth, Side rows, Side columns,
                             std::function<void()> meanwhile = {});

/// Makes lanes trade elements before a store, so that each instruction writes whole sectors.
void widen_stores(StageBuilder& builder, AxisId columns);

/// What follows a product on tensor cores. If it is narrowed at once, the lanes trade elements
/// there, so that the loads after that are vectors too.
class FragmentEpilogue {
 public:
  FragmentEpilogue(StageBuilder& builder, const Product& product, AxisId columns);

  /// Starts the loads that fit in so many registers. Before the product, that hides their latency.
  void load_early(int64_t registers);
  void store(ValueId total);

 private:
  StageBuilder& builder_;
  const Product& product_;
  AxisId columns_;
  ExpressionId narrowed_;  ///< Where the lanes trade, or kNone for just before each store.
  Point point_;            ///< After that.
};

}  // namespace samebits::scheduling
