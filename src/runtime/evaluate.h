#pragma once

#include <samebits/array.h>

#include <span>
#include <vector>

#include "graph/store.h"

namespace samebits {

/// Starts computing the arrays that are pending, with one plan for each device.
void evaluate(std::span<const Array> arrays);

/// Evaluates the arrays and returns their buffers, null for those without elements.
std::vector<Buffer> buffers_of(std::span<const Array> arrays);

/// The arrays that have elements, in one group for each device, in their order.
std::vector<std::vector<Array>> group_by_device(std::span<const Array> arrays);

}  // namespace samebits
