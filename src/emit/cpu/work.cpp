#include "emit/cpu/work.h"

#include <algorithm>
#include <utility>

#include "emit/cpu/values.h"

namespace samebits::cpu {

WorkEstimate::WorkEstimate(const Nest& nest, const Stage& stage) : bodies_(1) {
  constexpr double kAccessWork = 4;
  constexpr double kReplayWork = 20;
  const std::vector<VariableSet> varies = variation(stage);
  std::vector<size_t> open = {0};
  for (ValueId id = 0; id < stage.instructions.size(); ++id) {
    const Instruction& instruction = stage.instructions[id];
    const bool is_access =
        instruction.opcode == Opcode::load || instruction.opcode == Opcode::store;
    const double each = is_tensor_product(nest, instruction) ? kReplayWork : 1;
    bodies_[open.back()].work +=
        (is_access ? kAccessWork : each) * static_cast<double>(Elements(stage, varies[id]).count());
    if (instruction.opcode == Opcode::end) open.pop_back();
    if (instruction.opcode != Opcode::loop) continue;
    Loop loop{.extent = stage.variables[instruction.variable].extent};
    if (instruction.axis != kNone) {
      const std::vector<AffineTerm>& terms = instruction.coordinates[0].terms;
      loop.limit = nest.axes[instruction.axis].extent;
      loop.step =
          std::ranges::find(terms, instruction.variable, &AffineTerm::variable)->coefficient;
    }
    Body inner{.loops = bodies_[open.back()].loops};
    inner.loops.push_back(loop);
    open.push_back(bodies_.size());
    bodies_.push_back(std::move(inner));
  }
}

double WorkEstimate::of_block(std::span<const int64_t> arguments) const {
  double total = 0;
  for (const Body& body : bodies_) {
    double work = body.work;
    for (const auto& [extent, limit, step] : body.loops) {
      const int64_t within = step == 0 ? extent : (value_of(limit, arguments) + step - 1) / step;
      work *= static_cast<double>(std::min(extent, within));
    }
    total += work;
  }
  return total;
}

}  // namespace samebits::cpu
