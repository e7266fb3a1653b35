#pragma once

#include <span>
#include <vector>

#include "check/checked.h"
#include "graph/graph.h"
#include "tile/plan.h"

namespace samebits {

PlanBuffer buffer_for(const Graph& graph, NodeId node);

/// The buffers that a plan starts with: one for each input, by number.
std::vector<PlanBuffer> input_buffers(const Graph& graph);

/// One step for each Fusion, with each temporary freed after its last use. Unchecked.
Plan make_plan(const Graph& graph, std::span<const Fusion> fusions,
               std::span<const Checked* const> kernels);

}  // namespace samebits
