#include "runtime/planner.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "check/check.h"
#include "check/plan.h"
#include "fuse/fuse.h"
#include "runtime/family.h"
#include "runtime/timeline.h"

namespace samebits {
namespace {

void mark_dead_buffers(Plan& plan) {
  std::vector<bool> is_needed(plan.buffers.size());
  for (const BufferId output : plan.outputs) is_needed[output] = true;
  for (size_t i = plan.steps.size(); i-- > 0;) {
    Step& step = plan.steps[i];
    for (const std::vector<BufferId>* list : {&step.inputs, &step.outputs}) {
      for (const BufferId buffer : *list) {
        if (!is_needed[buffer]) step.dead.push_back(buffer);
        is_needed[buffer] = true;
      }
    }
  }
}

}  // namespace

PlanBuffer buffer_for(const Graph& graph, NodeId node) {
  const DType dtype = graph.nodes[node].dtype;
  return {node, dtype, element_count(graph.shape_of(node)) * static_cast<int64_t>(size_of(dtype))};
}

std::vector<PlanBuffer> input_buffers(const Graph& graph) {
  std::vector<PlanBuffer> buffers;
  for (NodeId node = 0; node < graph.nodes.size(); ++node) {
    if (graph.nodes[node].kind != NodeKind::input) continue;
    const size_t number = graph.nodes[node].payload;
    buffers.resize(std::max(buffers.size(), number + 1));
    buffers[number] = buffer_for(graph, node);
  }
  return buffers;
}

std::vector<Bits> scalars_of(const Step& step, std::span<const Bits> all) {
  std::vector<Bits> scalars;
  scalars.reserve(step.scalars.size());
  for (const uint32_t scalar : step.scalars) scalars.push_back(all[scalar]);
  return scalars;
}

Plan make_plan(const Graph& graph, std::span<const Fusion> fusions,
               std::span<const Checked* const> kernels) {
  Plan plan = {.buffers = input_buffers(graph)};
  std::vector<BufferId> by_node(graph.nodes.size(), kNone);
  for (BufferId i = 0; i < plan.buffers.size(); ++i) by_node[plan.buffers[i].node] = i;
  const auto buffer_of = [&](NodeId node) {
    if (by_node[node] == kNone) {
      by_node[node] = static_cast<BufferId>(plan.buffers.size());
      plan.buffers.push_back(buffer_for(graph, node));
    }
    return by_node[node];
  };

  for (size_t i = 0; i < fusions.size(); ++i) {
    const Fusion& fusion = fusions[i];
    std::optional<std::vector<int64_t>> arguments = samebits::bind(*kernels[i], fusion.nest);
    if (!arguments) internal_error("a kernel was chosen for sizes that it does not take");
    Step step = {.arguments = std::move(*arguments), .scalars = fusion.scalars};
    for (const NodeId input : fusion.inputs) step.inputs.push_back(buffer_of(input));
    for (const NodeId output : fusion.outputs) step.outputs.push_back(buffer_of(output));
    for (const Expression& expression : fusion.nest.expressions) {
      step.can_fault |= expression.kind == ExpressionKind::bound;
    }
    plan.steps.push_back(std::move(step));
  }
  for (const NodeId output : graph.outputs) plan.outputs.push_back(buffer_of(output));
  mark_dead_buffers(plan);
  return plan;
}

std::vector<Fusion> checked_fusions(const Graph& graph, const Profile& profile) {
  std::vector<Fusion> fusions = timeline::in_stage("fuse", [&] {
    std::vector<Fusion> fused = fuse(graph, profile);
    for (Fusion& fusion : fused) complete_pins(fusion.nest);
    return fused;
  });
  const timeline::Stage stage("check fusions");
  check_fusions(graph, fusions);
  return fusions;
}

Plan checked_plan(const Graph& graph, std::span<const Fusion> fusions,
                  std::span<const Checked* const> kernels) {
  Plan plan = timeline::in_stage("plan", [&] { return make_plan(graph, fusions, kernels); });
  const timeline::Stage stage("check plan");
  check_plan(graph, fusions, kernels, plan);
  return plan;
}

}  // namespace samebits
