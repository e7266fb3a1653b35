#pragma once

#include "schedule/product.h"

/// The parts of the generator for decays. Each step along the row may nest folds over a *block*: an
/// inner axis that reductions and an *outer* dot fold away, and whose elements may come from an
/// *inner* dot. The forms differ in how they compute those.
namespace samebits::scheduling {

struct Nesting {
  explicit Nesting(const Analysis& analysis);

  AxisId block = kNone;
  ExpressionId inner = kNone;
  ExpressionId outer = kNone;
  AxisId rows = kNone;     ///< The outer dot's.
  AxisId columns = kNone;  ///< Likewise.
};

/// Runs the row's loop, and stores the outputs. In each step, `prepare` gets each fold of the block
/// just before its value is needed, and `end_step` comes last.
void run_decays(StageBuilder& builder,
                const std::function<void(ExpressionId, const Point&)>& prepare,
                const std::function<void()>& end_step);

/// Both dots on tensor cores, with the block's elements in fragments throughout. Returns false,
/// having done nothing, if they cannot be.
bool generate_decay_on_cores(const Analysis& analysis, const Nesting& nesting, Kernel& kernel);

}  // namespace samebits::scheduling
