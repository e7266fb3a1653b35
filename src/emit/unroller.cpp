#include "emit/unroller.h"

#include <algorithm>

#include "base/error.h"

namespace samebits {

Unroller::Unroller(const Kernel& kernel, const Stage& stage)
    : stage_(stage),
      most_values_(most_values_of(kernel.nest, stage)),
      current_(stage.variables.size()) {
  for (const VariableSet& varies : variation(stage)) {
    std::vector<VariableId>& own = registers_.emplace_back();
    // Schedules declare the finest digits first, and those should change fastest.
    for (VariableId id = stage.variables.size(); id-- > 0;) {
      if (varies[id] && stage.variables[id].kind == VariableKind::unrolled) own.push_back(id);
    }
  }
  // The Nest speaks only of its domain. A mask must also see coordinates beyond it without
  // wrapping.
  const auto is_large = [&](const Affine& affine) {
    auto most = static_cast<double>(affine.constant);
    for (const auto& [variable, coefficient] : affine.terms) {
      most += static_cast<double>(coefficient) *
              static_cast<double>(std::max<int64_t>(most_values_[variable] - 1, 0));
    }
    return most > INT32_MAX;
  };
  const auto reaches_far = [&](const Instruction& instruction) {
    return std::ranges::any_of(instruction.coordinates, is_large) ||
           std::ranges::any_of(instruction.cell, is_large);
  };
  is_wide_ = kernel.nest.wide || std::ranges::any_of(stage.instructions, reaches_far) ||
             std::ranges::any_of(most_values_, [](int64_t most) { return most > INT32_MAX; }) ||
             std::ranges::any_of(kernel.regions, [](const Region& region) {
               return region_bytes(region) > INT32_MAX;
             });
}

void Unroller::unroll(std::span<const VariableId> variables, const std::function<void()>& body) {
  if (variables.empty()) {
    body();
    return;
  }
  const VariableId first = variables.front();
  if (sliced_[first]) {
    unroll(variables.subspan(1), body);
    return;
  }
  for (current_[first] = 0; current_[first] < stage_.variables[first].extent; ++current_[first]) {
    unroll(variables.subspan(1), body);
  }
  current_[first] = 0;
}

void Unroller::slice(std::span<const VariableId> variables, const std::function<void()>& body) {
  unroll(variables, [&] {
    for (const VariableId variable : variables) sliced_.set(variable);
    body();
    sliced_.reset();
  });
}

size_t Unroller::position_count(ValueId id) const {
  size_t count = 1;
  for (const VariableId variable : registers_[id]) count *= stage_.variables[variable].extent;
  return count;
}

size_t Unroller::position(ValueId id) const {
  size_t position = 0;
  for (const VariableId variable : registers_[id]) {
    position = (position * stage_.variables[variable].extent) + current_[variable];
  }
  return position;
}

void Unroller::for_each_run(ValueId id,
                            const std::function<void(std::span<const VariableId>)>& body) {
  std::vector<VariableId> within = run_variables(stage_.instructions[id]);
  std::ranges::reverse(within);
  std::vector<VariableId> between = registers_[id];
  for (const VariableId variable : within) std::erase(between, variable);
  unroll(between, [&] { body(within); });
}

std::vector<VariableId> run_variables(const Instruction& access) {
  std::vector<VariableId> variables;
  for (int64_t coefficient = 1; coefficient < access.count; coefficient *= 2) {
    const std::vector<AffineTerm>& terms = access.coordinates[access.axis].terms;
    variables.push_back(std::ranges::find(terms, coefficient, &AffineTerm::coefficient)->variable);
  }
  return variables;
}

VariableId loop_of_tree(const Stage& stage, ValueId accumulator) {
  std::vector<VariableId> open;
  for (const Instruction& next : std::span(stage.instructions).subspan(accumulator)) {
    if (next.opcode == Opcode::loop) open.push_back(next.variable);
    if (next.opcode == Opcode::end) open.pop_back();
    if (accumulates(next.opcode) && next.operands[0] == accumulator) break;
  }
  expect(open.size() == 1, "a tree folds over one loop");
  return open[0];
}

}  // namespace samebits
