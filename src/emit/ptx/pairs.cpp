#include "emit/ptx/pairs.h"

#include <algorithm>
#include <array>
#include <string>

#include "emit/ptx/primitives.h"

namespace samebits::ptx {
namespace {

bool is_cast(const Instruction& instruction) {
  return instruction.opcode == Opcode::map && instruction.operation == Operation::cast;
}

/// Null if there is no such instruction for pairs. A rounding mode forbids contraction.
const char* stem_of(const Instruction& map) {
  if (map.opcode != Opcode::map) return nullptr;
  switch (map.operation) {
    case Operation::add: return "add.rn";
    case Operation::subtract: return "sub.rn";
    case Operation::multiply: return "mul.rn";
    case Operation::minimum: return "min.NaN";
    case Operation::maximum: return "max.NaN";
    default: return nullptr;
  }
}

/// The register variable along which a cast to a half type converts two elements at once: if
/// possible one whose two values a store or a multiplication wants side by side.
VariableId pairing_variable(const Frame& frame, ValueId id) {
  const std::vector<VariableId>& registers = frame.registers(id);
  for (const Instruction& user : frame.stage.instructions) {
    const bool multiplies = user.opcode == Opcode::multiply && user.operands[1] == id;
    if (!multiplies && (user.opcode != Opcode::store || user.count < 2)) continue;
    const VariableId finest =
        multiplies ? user.fragments[0].columns[0] : run_variables(user).front();
    if (std::ranges::find(registers, finest) != registers.end()) return finest;
  }
  const bool has_pairs = !registers.empty() && frame.variable(registers.back()).extent % 2 == 0;
  return has_pairs ? registers.back() : kNone;
}

/// A value's elements at the two positions of the current pair.
std::array<Element, 2> pair_of(Frame& frame, ValueId user, VariableId along) {
  const int64_t current = frame.indices.current(along);
  return {frame.operand_where(user, 0, along, current & ~1),
          frame.operand_where(user, 0, along, current | 1)};
}

}  // namespace

Pairs::Pairs(Frame& frame) : frame_(frame), is_absorbed_(frame.stage.instructions.size()) {
  std::vector<bool> is_needed(is_absorbed_.size());
  for (ValueId id = is_absorbed_.size(); id-- > 0;) {
    const Instruction& user = frame.instruction(id);
    is_absorbed_[id] = is_absorbed_[id] && !is_needed[id];
    // A widening's own operand is what the pair reads.
    const bool skips = rounds_half_arithmetic(id) || (is_absorbed_[id] && !is_cast(user));
    for (const ValueId operand : user.operands) {
      if (operand != kNone) (skips ? is_absorbed_ : is_needed)[operand] = true;
    }
  }
}

bool Pairs::rounds_half_arithmetic(ValueId id) const {
  const Instruction& cast = frame_.instruction(id);
  if (frame_.code.architecture() < 90 || !is_cast(cast) || !is_half(cast.dtype)) return false;
  const Instruction& arithmetic = frame_.instruction(cast.operands[0]);
  const auto is_widened = [&](ValueId operand) {
    const Instruction& wide = frame_.instruction(operand);
    return is_cast(wide) && frame_.instruction(wide.operands[0]).dtype == cast.dtype;
  };
  return stem_of(arithmetic) != nullptr &&
         std::ranges::all_of(std::span(arithmetic.operands).first(2), is_widened) &&
         pairing_variable(frame_, id) != kNone;
}

bool Pairs::emit(ValueId id) {
  if (is_absorbed_[id]) return true;
  const Instruction& cast = frame_.instruction(id);
  const VariableId along =
      is_cast(cast) && is_half(cast.dtype) ? pairing_variable(frame_, id) : kNone;
  if (along == kNone) return false;
  Code& code = frame_.code;
  const bool is_fused = rounds_half_arithmetic(id);
  frame_.define(id, [&]() -> Element {
    const int64_t which = frame_.indices.current(along) % 2;
    if (!is_fused) {
      const auto [low, high] = pair_of(frame_, id, along);
      return cast_pair(code, cast.dtype, low, high).at(which);
    }
    const Instruction& arithmetic = frame_.instruction(cast.operands[0]);
    const Operand a = pack(code, cast.dtype, pair_of(frame_, arithmetic.operands[0], along));
    const Operand b = pack(code, cast.dtype, pair_of(frame_, arithmetic.operands[1], along));
    const std::string opcode =
        std::string(stem_of(arithmetic)) + (cast.dtype == DType::float16 ? ".f16x2" : ".bf16x2");
    return {code.pure(Width::b32, opcode, {a, b}), static_cast<int>(16 * which)};
  });
  return true;
}

}  // namespace samebits::ptx
