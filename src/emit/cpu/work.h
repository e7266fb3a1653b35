#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tile/tile.h"

namespace samebits::cpu {

/// A rough count of the vector instructions that one block of a stage runs.
class WorkEstimate {
 public:
  WorkEstimate(const Nest& nest, const Stage& stage);
  [[nodiscard]] double of_block(std::span<const int64_t> arguments) const;

 private:
  struct Loop {
    int64_t extent = 1;
    Size limit;
    int64_t step = 0;  ///< Zero for a loop without a limit.
  };
  /// Instructions that run once for each iteration of the loops around them.
  struct Body {
    std::vector<Loop> loops;
    double work = 0;
  };
  std::vector<Body> bodies_;
};

}  // namespace samebits::cpu
