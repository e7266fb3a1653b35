#include "emit/observed.h"

#include <set>

namespace samebits {
namespace {

using RegionSet = std::set<uint32_t>;

bool is_arithmetic(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::map: return is_float_arithmetic(instruction.operation, instruction.dtype);
    case Opcode::reduce:
    case Opcode::total:
    case Opcode::finish:
    case Opcode::combine:
    case Opcode::prefix:
    case Opcode::previous: return is_float(instruction.dtype);
    default: return false;
  }
}

bool observes_operands(const Instruction& instruction, bool is_observed, const RegionSet& regions) {
  switch (instruction.opcode) {
    case Opcode::store: return true;
    case Opcode::write: return regions.contains(instruction.slot);
    case Opcode::pad:
    case Opcode::pick:
    case Opcode::choose: return is_observed;
    case Opcode::map:
      return instruction.operation == Operation::bitcast ||
             (is_observed && is_float(instruction.dtype) && !is_arithmetic(instruction));
    default: return false;
  }
}

/// The values whose bits are observed if those of `regions` are. Adds the regions that they come
/// from, and repeats, because a read in a loop may come before the write that feeds it.
std::vector<bool> observed_values(const Stage& stage, RegionSet& regions) {
  std::vector<bool> observed(stage.instructions.size());
  size_t known = 0;
  do {
    known = regions.size();
    for (size_t id = observed.size(); id-- > 0;) {
      const Instruction& instruction = stage.instructions[id];
      if (instruction.opcode == Opcode::read && observed[id]) regions.insert(instruction.slot);
      if (!observes_operands(instruction, observed[id], regions)) continue;
      for (const ValueId operand : instruction.operands) {
        if (operand != kNone) observed[operand] = true;
      }
    }
  } while (regions.size() != known);
  return observed;
}

std::vector<bool> observed_arithmetic(const Stage& stage, RegionSet regions) {
  std::vector<bool> result = observed_values(stage, regions);
  for (size_t id = 0; id < result.size(); ++id) {
    result[id] = result[id] && is_arithmetic(stage.instructions[id]);
  }
  return result;
}

}  // namespace

std::vector<bool> needs_canonical_nan(const Kernel& kernel, const Stage& stage) {
  RegionSet regions;
  // Regions carry values forward only, so one pass from the last stage finds them all.
  for (size_t i = kernel.stages.size(); i-- > 0;) observed_values(kernel.stages[i], regions);
  return observed_arithmetic(stage, regions);
}

std::vector<bool> needs_canonical_nan(const Stage& stage) {
  RegionSet regions;
  for (const Instruction& instruction : stage.instructions) {
    if (instruction.opcode == Opcode::write) regions.insert(instruction.slot);
  }
  for (const Instruction& instruction : stage.instructions) {
    if (instruction.opcode == Opcode::read) regions.erase(instruction.slot);
  }
  return observed_arithmetic(stage, regions);
}

}  // namespace samebits
