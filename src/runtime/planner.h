#pragma once

#include <span>
#include <vector>

#include "check/checked.h"
#include "graph/graph.h"
#include "tile/plan.h"
#include "tile/profile.h"

namespace samebits {

PlanBuffer buffer_for(const Graph& graph, NodeId node);

/// The buffers that a plan starts with: one for each input, by number.
std::vector<PlanBuffer> input_buffers(const Graph& graph);

/// Those of a plan's scalars that a step takes.
std::vector<Bits> scalars_of(const Step& step, std::span<const Bits> all);

/// One step for each Fusion, with each temporary freed after its last use. Unchecked.
Plan make_plan(const Graph& graph, std::span<const Fusion> fusions,
               std::span<const Checked* const> kernels);

/// Splits a Graph into the work of kernels, and checks that each equals its part of the Graph.
std::vector<Fusion> checked_fusions(const Graph& graph, const Profile& profile);

/// Makes the plan for those Fusions and their kernels, and checks it.
Plan checked_plan(const Graph& graph, std::span<const Fusion> fusions,
                  std::span<const Checked* const> kernels);

}  // namespace samebits
