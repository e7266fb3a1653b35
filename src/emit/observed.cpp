#include "emit/observed.h"

#include <algorithm>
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

/// Whether all that a bitcast makes of a NaN ends in arithmetic that the NaN itself reaches too, as
/// where `exp` scales its polynomial. That gives a NaN whatever the bits were.
bool is_absorbed(const Stage& stage, ValueId bitcast) {
  enum class Kind : uint8_t { unaffected, from_bits, nan };
  const ValueId source = stage.instructions[bitcast].operands[0];
  std::vector<Kind> kinds(stage.instructions.size());
  kinds[source] = Kind::nan;
  for (ValueId id = source + 1; id < kinds.size(); ++id) {
    const Instruction& user = stage.instructions[id];
    const auto uses = [&](Kind kind) {
      return std::ranges::any_of(user.operands, [&](ValueId operand) {
        return operand != kNone && kinds[operand] == kind;
      });
    };
    if (user.opcode == Opcode::map && is_arithmetic(user) && uses(Kind::nan)) {
      kinds[id] = Kind::nan;
    } else if (id == bitcast || uses(Kind::from_bits)) {
      if (user.opcode != Opcode::map) return false;
      kinds[id] = Kind::from_bits;
    }
  }
  return true;
}

bool observes_operands(const Stage& stage, ValueId id, const std::vector<bool>& observed,
                       const RegionSet& regions) {
  const Instruction& instruction = stage.instructions[id];
  const bool is_observed = observed[id];
  switch (instruction.opcode) {
    case Opcode::store: return true;
    case Opcode::write: return regions.contains(instruction.slot);
    case Opcode::update: return observed[instruction.operands[0]];
    case Opcode::carry:
    case Opcode::current:
    case Opcode::pad:
    case Opcode::pick:
    case Opcode::exchange:
    case Opcode::choose: return is_observed;
    case Opcode::map:
      if (instruction.operation == Operation::bitcast) {
        return is_float(stage.instructions[instruction.operands[0]].dtype) &&
               !is_absorbed(stage, id);
      }
      return is_observed && is_float(instruction.dtype) && !is_arithmetic(instruction);
    default: return false;
  }
}

/// The values whose bits are observed if those of `regions` are. Adds the regions that they come
/// from, and repeats, because a read in a loop may come before the write or the update
/// that feeds it.
std::vector<bool> observed_values(const Stage& stage, RegionSet& regions) {
  std::vector<bool> observed(stage.instructions.size());
  size_t known = 0;
  bool has_new_carry = false;
  do {
    known = regions.size();
    has_new_carry = false;
    for (size_t id = observed.size(); id-- > 0;) {
      const Instruction& instruction = stage.instructions[id];
      if (instruction.opcode == Opcode::read && observed[id]) regions.insert(instruction.slot);
      if (!observes_operands(stage, id, observed, regions)) continue;
      has_new_carry |= instruction.opcode == Opcode::current && !observed[instruction.operands[0]];
      for (const ValueId operand : instruction.operands) {
        if (operand != kNone) observed[operand] = true;
      }
    }
  } while (regions.size() != known || has_new_carry);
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
