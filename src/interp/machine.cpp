#include "interp/machine.h"

#include <fmt/core.h>

#include <algorithm>

#include "interp/finding.h"
#include "interp/primitives.h"

namespace samebits::interp {

Machine::Machine(LaunchState& launch, const Stage& stage, Structure structure)
    : launch(launch),
      stage(stage),
      structure(std::move(structure)),
      digits(stage.variables.size()),
      values(stage.instructions.size()),
      local_(~(variables_of(VariableKind::grid) | variables_of(VariableKind::loop))) {}

VariableSet Machine::variables_of(VariableKind kind) const {
  VariableSet result;
  for (VariableId id = 0; id < stage.variables.size(); ++id) {
    result[id] = stage.variables[id].kind == kind;
  }
  return result;
}

VariableSet Machine::mentioned(const std::vector<Affine>& affines) const {
  VariableSet result;
  for (const Affine& affine : affines) {
    for (const AffineTerm& term : affine.terms) result.set(term.variable);
  }
  return result & local_;
}

VariableSet Machine::divergent(ValueId id, size_t skipped) const {
  VariableSet result;
  for (const ValueId loop : std::span(structure.loops[id]).subspan(skipped)) {
    if (instruction(loop).axis != kNone) result |= mentioned(instruction(loop).coordinates);
  }
  return result;
}

size_t Machine::count_of(const VariableSet& layout) const {
  // More than the registers of the largest cluster.
  constexpr int64_t kMaxElements = int64_t{1} << 22;
  int64_t count = 1;
  for (VariableId id = 0; id < stage.variables.size(); ++id) {
    if (!layout[id]) continue;
    require(stage.variables[id].extent <= kMaxElements / count, "a tile fits in registers");
    count *= stage.variables[id].extent;
  }
  return count;
}

Ramp Machine::ramp(const Affine& affine, const VariableSet& layout) {
  Ramp result{.outside = {affine.constant}};
  std::vector<int64_t> coefficients(stage.variables.size());
  for (const AffineTerm& term : affine.terms) {
    coefficients[term.variable] += term.coefficient;
    if (!layout[term.variable]) result.outside.terms.push_back(term);
  }
  std::vector<int64_t> key;  // Each variable's extent and coefficient.
  for (VariableId id = 0; id < stage.variables.size(); ++id) {
    if (layout[id]) key.insert(key.end(), {stage.variables[id].extent, coefficients[id]});
  }
  std::vector<int64_t>& table = tables_[key];
  if (table.empty()) {
    table.resize(count_of(layout));
    size_t filled = 1;
    for (size_t k = 0; k < key.size(); k += 2) {
      const size_t end = filled * key[k];
      for (size_t i = filled; i < end; ++i) table[i] = table[i - filled] + key[k + 1];
      filled = end;
    }
  }
  result.table = table.data();
  result.reach = table.back();
  return result;
}

Ramp Machine::index_into(const VariableSet& source, const VariableSet& layout) {
  return renamed_index(source, layout, {}, {});
}

Ramp Machine::renamed_index(const VariableSet& source, const VariableSet& layout,
                            std::span<const VariableId> from, std::span<const VariableId> to) {
  Affine index;
  int64_t stride = 1;
  for (VariableId id = 0; id < stage.variables.size(); ++id) {
    if (!source[id]) continue;
    const size_t position = std::ranges::find(from, id) - from.begin();
    index.terms.push_back({position < to.size() ? to[position] : id, stride});
    stride *= stage.variables[id].extent;
  }
  return ramp(index, layout);
}

Ramp Machine::number_of(VariableKind kind, const VariableSet& layout) {
  Affine number;
  for (VariableId id = 0; id < stage.variables.size(); ++id) {
    const Variable& variable = stage.variables[id];
    if (variable.kind == kind) number.terms.push_back({id, int64_t{1} << variable.bit});
  }
  return ramp(number, layout);
}

std::vector<Limit> Machine::loop_limits(ValueId id, const VariableSet& layout, size_t skipped) {
  std::vector<Limit> limits;
  for (const ValueId position : std::span(structure.loops[id]).subspan(skipped)) {
    const Instruction& loop = instruction(position);
    if (loop.axis == kNone || mentioned(loop.coordinates).none()) continue;
    limits.push_back({ramp(loop.coordinates[0], layout), launch.extent(loop.axis)});
  }
  return limits;
}

Value& Machine::define(ValueId id, const VariableSet& layout) {
  const size_t count = count_of(layout);
  return values[id] = {layout, count,
                       std::vector<std::byte>(count * size_of(instruction(id).dtype))};
}

Operand Machine::operand(ValueId user, size_t position, const VariableSet& layout) {
  const ValueId id = instruction(user).operands[position];
  if (id == kNone) return {};
  const Value& value = values[id];
  Operand result{&value, size_of(instruction(id).dtype), count_of(layout), position};
  result.in_place = value.layout == layout;
  if (result.in_place) return result;
  if (value.count > 1) result.index = index_into(value.layout, layout);
  std::vector<std::byte>& buffer = fetched_[position];
  buffer.resize(std::max(buffer.size(), result.count * result.size));
  return result;
}

const std::byte* Machine::fetch(const Operand& operand) {
  if (operand.value == nullptr) return nullptr;
  const std::byte* source = operand.value->elements.data();
  if (operand.in_place) return source;
  source += operand.index.base(digits) * operand.size;
  std::byte* const buffer = fetched_[operand.position].data();
  if (operand.index.reach == 0) {
    copy_strided(buffer, operand.size, source, 0, operand.count);
  } else {
    copy_indexed(buffer, operand.size, source, operand.index.table, operand.count);
  }
  return buffer;
}

bool Machine::test_limits(const std::vector<Limit>& limits, std::span<uint8_t> flags) const {
  std::ranges::fill(flags, 1);
  bool everywhere = true;
  for (const auto& [coordinate, extent] : limits) {
    const int64_t base = coordinate.base(digits);
    require_fits(base + coordinate.reach);
    if (base + coordinate.reach < extent) continue;
    everywhere = false;
    for (size_t i = 0; i < flags.size(); ++i)
      flags[i] &= base + coordinate.table[i] < extent ? 1 : 0;
  }
  return everywhere;
}

void Machine::require_fits(int64_t index) const {
  if (launch.kernel.nest.wide || (index >= INT32_MIN && index <= INT32_MAX)) return;
  throw Finding("overflow", fmt::format("the index {} needs more than 32 bits", index));
}

}  // namespace samebits::interp
