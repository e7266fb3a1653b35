#pragma once

#include <cstdint>
#include <vector>

#include "base/operation.h"

/// A Plan computes a whole Graph: launches in order, and the buffers between them.
namespace samebits {

using BufferId = uint32_t;

/// The memory that holds one Graph node, row-major.
struct PlanBuffer {
  uint32_t node = 0;
  DType dtype = DType::float32;
  int64_t bytes = 0;
};

/// One launch. Its outputs are allocated just before it.
struct Step {
  std::vector<BufferId> inputs;
  std::vector<BufferId> outputs;
  std::vector<int64_t> arguments;  ///< For the kernel's parameters.
  std::vector<uint32_t> scalars;   ///< The Graph's scalar argument behind each of the kernel's.
  std::vector<BufferId> dead;      ///< What may be freed after it.
  bool can_fault = false;          ///< It is given a fault word.
};

struct Plan {
  /// Buffer i is the Graph's input i, for each input. The others are written by one step each.
  std::vector<PlanBuffer> buffers;
  std::vector<Step> steps;
  std::vector<BufferId> outputs;  ///< For each output of the Graph.
};

}  // namespace samebits
