#pragma once

#include "ops/gather.h"

namespace samebits::ops {

/// `x` with the indexed elements set to `values`, which have its dtype and the shape that a gather
/// would give. Of several values for one element, the last stays.
Array scatter_axes(Name name, const Array& x, const IndexedAxes& axes, const Array& values);

}  // namespace samebits::ops
