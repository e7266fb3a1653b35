#pragma once

#include "schedule/builder.h"

namespace samebits::scheduling {

/// Writes the loop behind a `loop` expression, which each lane runs on its own, and provides all
/// its results. Returns that one.
ValueId run_loop(StageBuilder& builder, ExpressionId result, const Point& point);

}  // namespace samebits::scheduling
