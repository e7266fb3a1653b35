#pragma once

#include <vector>

#include "ops/arguments.h"

namespace samebits::ops {

/// Replaces as many neighbouring axes as there are index arrays, from `first_axis` on, by the axes
/// to which those arrays broadcast.
Array gather_axes(Name name, const Array& x, const std::vector<Array>& indices, int first_axis);

}  // namespace samebits::ops
