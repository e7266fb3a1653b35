#pragma once

#include <vector>

#include "fuse/fuse.h"

namespace samebits::fusion {

/// Keeps the kernels in order, but runs one as soon as it can if it helps to free more memory than
/// it takes. So the gradient of a weight follows its layer, and not the whole backward pass.
std::vector<Fusion> in_frugal_order(const Graph& graph, std::vector<Fusion> fusions);

}  // namespace samebits::fusion
