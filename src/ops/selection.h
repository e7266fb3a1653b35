#pragma once

#include <vector>

#include "ops/arguments.h"

namespace samebits::ops {

/// For each axis of a bool array, the int64 coordinates of its true elements. It waits for their
/// number.
std::vector<Array> true_coordinates(Name name, const Array& mask);

}  // namespace samebits::ops
