#include "check/plan.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "check/check.h"

namespace samebits {
namespace {

class PlanChecker {
 public:
  PlanChecker(const Graph& graph, const Plan& plan)
      : graph_(graph), plan_(plan), states_(plan.buffers.size(), State::unwritten) {}

  void require(bool holds, std::string_view obligation, std::string_view cause) const {
    if (holds) return;
    throw Error(ErrorKind::rejected,
                fmt::format("the checker rejected a plan: {}: at {} {}, {}.", obligation, place_,
                            position_, cause),
                "report this as a bug in samebits, with the program that caused it.");
  }

  void check_buffers() {
    place_ = "buffer";
    for (position_ = 0; position_ < plan_.buffers.size(); ++position_) {
      const PlanBuffer& buffer = plan_.buffers[position_];
      require(buffer.node < graph_.nodes.size(), "wiring", "there is no such node");
      const Node& node = graph_.nodes[buffer.node];
      require(buffer.dtype == node.dtype, "sizes", "the dtype is not the node's");
      const auto width = static_cast<int64_t>(size_of(node.dtype));
      require(buffer.bytes == element_count(graph_.shape_of(buffer.node)) * width, "sizes",
              "the size is not the node's");
    }
    place_ = "node";
    for (position_ = 0; position_ < graph_.nodes.size(); ++position_) {
      const Node& node = graph_.nodes[position_];
      if (node.kind != NodeKind::input) continue;
      require(node.payload < plan_.buffers.size() && plan_.buffers[node.payload].node == position_,
              "wiring", "the input is not in the buffer of its number");
      states_[node.payload] = State::live;
    }
  }

  void check_step(size_t position, const Fusion& fusion, const Checked& kernel) {
    place_ = "step";
    position_ = position;
    const Step& step = plan_.steps[position];
    require(samebits::bind(kernel, fusion.nest) == step.arguments, "launch guard",
            "the arguments do not make the kernel compute this step");
    require(step.scalars == fusion.scalars, "wiring", "the scalars are not the kernel's");
    const bool has_bound = std::ranges::any_of(fusion.nest.expressions, [](const Expression& each) {
      return each.kind == ExpressionKind::bound;
    });
    require(step.can_fault == has_bound, "faults", "a fault word goes with a bound");

    check_nodes(step.inputs, fusion.inputs);
    check_nodes(step.outputs, fusion.outputs);
    check_live(step.inputs);
    for (const BufferId output : step.outputs) {
      require(states_[output] == State::unwritten, "aliasing", "a buffer is written again");
      states_[output] = State::live;
    }
    for (const BufferId dead : step.dead) {
      require(dead < states_.size() && states_[dead] == State::live, "lifetimes",
              "a buffer is freed that does not live");
      states_[dead] = State::freed;
    }
  }

  void check_outputs() {
    place_ = "the end, after step";
    check_nodes(plan_.outputs, graph_.outputs);
    check_live(plan_.outputs);
  }

 private:
  enum class State : uint8_t { unwritten, live, freed };

  void check_nodes(std::span<const BufferId> buffers, std::span<const uint32_t> nodes) const {
    const auto holds = [&](BufferId buffer, uint32_t node) {
      return buffer < plan_.buffers.size() && plan_.buffers[buffer].node == node;
    };
    require(std::ranges::equal(buffers, nodes, holds), "wiring", "a buffer holds the wrong node");
  }

  void check_live(std::span<const BufferId> buffers) const {
    for (const BufferId buffer : buffers) {
      require(states_[buffer] != State::unwritten, "lifetimes",
              "a buffer is read before it is written");
      require(states_[buffer] != State::freed, "lifetimes", "a buffer is read after it is freed");
    }
  }

  const Graph& graph_;
  const Plan& plan_;
  std::vector<State> states_;
  std::string_view place_ = "step";
  size_t position_ = 0;
};

}  // namespace

void check_plan(const Graph& graph, std::span<const Fusion> fusions,
                std::span<const Checked* const> kernels, const Plan& plan) {
  PlanChecker checker(graph, plan);
  checker.require(plan.steps.size() == fusions.size() && kernels.size() == fusions.size(), "wiring",
                  "steps, kernels and fusions differ in number");
  checker.check_buffers();
  for (size_t i = 0; i < fusions.size(); ++i) checker.check_step(i, fusions[i], *kernels[i]);
  checker.check_outputs();
}

}  // namespace samebits
