#pragma once

#include <cstdint>
#include <vector>

#include "runtime/kernel_cache.h"
#include "tile/plan.h"

namespace samebits {

/// A place in one block for each temporary of a plan, so that all keep their addresses from one
/// run to the next.
struct Arena {
  static constexpr int64_t kOutside = -1;  ///< The place of an input or an output.

  /// It has been checked.
  Arena(const Plan& plan, const Kernels& kernels);

  std::vector<int64_t> buffers;
  std::vector<int64_t> scratch;  ///< For each step.
  int64_t bytes = 0;
};

}  // namespace samebits
