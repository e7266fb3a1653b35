#include "tile/tile.h"

#include <algorithm>

namespace samebits {

int64_t geometry(const Stage& stage, VariableKind kind) {
  return int64_t{1} << std::ranges::count(stage.variables, kind, &Variable::kind);
}

int64_t grid_count(const Nest& nest, const Stage& stage, const Instruction& grid,
                   std::span<const int64_t> arguments) {
  const int64_t extent = stage.variables[grid.variable].extent;
  if (grid.axis == kNone) return extent;
  const Affine& limit = grid.coordinates[0];
  const int64_t room = value_of(nest.axes[grid.axis].extent, arguments) - limit.constant;
  const int64_t step = limit.terms[0].coefficient;
  return std::clamp<int64_t>((room + step - 1) / step, 0, extent);
}

int64_t grid_size(const Nest& nest, const Stage& stage, std::span<const int64_t> arguments) {
  int64_t size = 1;
  for (const Instruction& instruction : stage.instructions) {
    if (instruction.opcode != Opcode::grid) break;
    size *= grid_count(nest, stage, instruction, arguments);
  }
  return size;
}

int64_t region_bytes(const Region& region) {
  constexpr int64_t kAlignment = 64;
  int64_t cells = 1;
  for (const Dimension& dimension : region.dimensions) {
    cells += (dimension.extent - 1) * dimension.stride;
  }
  const int64_t bytes = cells * static_cast<int64_t>(size_of(region.dtype));
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

std::vector<VariableSet> variation(const Stage& stage) {
  std::vector<VariableSet> result(stage.instructions.size());
  std::vector<ValueId> loops;
  for (ValueId id = 0; id < result.size(); ++id) {
    const Instruction& instruction = stage.instructions[id];
    VariableSet& varies = result[id];
    for (const ValueId operand : instruction.operands) {
      if (operand != kNone) varies |= result[operand];
    }
    for (const auto* affines : {&instruction.coordinates, &instruction.cell}) {
      for (const Affine& affine : *affines) {
        for (const AffineTerm& term : affine.terms) varies.set(term.variable);
      }
    }
    switch (instruction.opcode) {
      case Opcode::loop: loops.push_back(id); break;
      case Opcode::end: loops.pop_back(); break;
      case Opcode::reduce:
      case Opcode::pick: varies.reset(instruction.variable); break;
      case Opcode::choose:
      case Opcode::prefix: varies.set(instruction.variable); break;
      case Opcode::accumulate: {
        const ValueId accumulator = instruction.operands[0];
        VariableSet& kept = result[accumulator] = varies;
        // A limit decides how many iterations run, so the total varies with whatever it mentions.
        for (const ValueId loop : loops) {
          if (loop > accumulator) kept |= result[loop];
        }
        for (const ValueId loop : loops) {
          if (loop > accumulator) kept.reset(stage.instructions[loop].variable);
        }
        for (const VariableId folded : instruction.variables) kept.reset(folded);
        break;
      }
      default: break;
    }
  }
  return result;
}

}  // namespace samebits
