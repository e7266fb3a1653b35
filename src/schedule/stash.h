#pragma once

#include "schedule/builder.h"

namespace samebits::scheduling {

/// Computes an expression over the tile of `lead` and the span of `digits`, into a region from
/// which all its later uses read it.
void stash(StageBuilder& builder, ExpressionId expression, Point point, AxisId lead, AxisId axis,
           Digits digits);

}  // namespace samebits::scheduling
