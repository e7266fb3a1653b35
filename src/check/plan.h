#pragma once

#include <span>

#include "check/checked.h"
#include "graph/graph.h"
#include "tile/plan.h"

namespace samebits {

/// Shows that the Plan computes the Graph's outputs, given that each Fusion has passed
/// `check_fusions`: step i launches kernel i with arguments that make it Fusion i, on buffers of
/// the right nodes and sizes, each written once, before it is read and while it lives.
void check_plan(const Graph& graph, std::span<const Fusion> fusions,
                std::span<const Checked* const> kernels, const Plan& plan);

}  // namespace samebits
