#include "tile/text.h"

#include <fmt/core.h>

#include <bit>
#include <utility>

#include "base/text.h"
#include "tile/words.h"

namespace samebits {
namespace {

using namespace words;

std::string size_text(Size size) {
  if (size.is_constant()) return std::to_string(size.value);
  return size.value == 0 ? fmt::format("p{}", size.parameter)
                         : fmt::format("p{}:{}", size.parameter, size.value);
}

std::string formula_text(const Formula& formula) {
  std::string sum;
  for (const FormulaTerm& term : formula.terms) {
    const std::string atom = fmt::format("{}{}", word(kAtomLetters, term.kind), term.id);
    if (term.coefficient.is_constant()) {
      append_term(sum, term.coefficient.value, atom);
    } else {
      append_term(sum, 1, size_text(term.coefficient) + '*' + atom);
    }
  }
  if (formula.constant.is_constant()) {
    append_constant(sum, formula.constant.value);
  } else {
    append_term(sum, 1, size_text(formula.constant));
  }
  return sum;
}

std::string axes_text(AxisSet axes) {
  std::vector<int> members;
  for (; axes != 0; axes &= axes - 1) members.push_back(std::countr_zero(axes));
  return list_text("{}", members, [](int axis) { return fmt::format("a{}", axis); });
}

/// A gap before a later operand is an underscore.
std::string operands_text(const std::array<uint32_t, 3>& operands, char letter) {
  std::string text;
  std::string gaps;
  for (const uint32_t operand : operands) {
    if (operand == kNone) {
      gaps += " _";
    } else {
      text += fmt::format("{} {}{}", std::exchange(gaps, ""), letter, operand);
    }
  }
  return text;
}

std::string value_text(const Expression& expression) {
  if (!expression.value.is_constant()) return size_text(expression.value);
  const auto bits = static_cast<Bits>(expression.value.value);
  return bits_text(bits, expression.dtype);
}

std::string expression_text(const Expression& expression) {
  using enum ExpressionKind;
  const ExpressionKind kind = expression.kind;
  std::string text(word(kExpressionKinds, kind));
  if (kind == map || kind == reduce || kind == scan || expression.operation != Operation::add) {
    text += fmt::format(" {}", name_of(expression.operation));
  }
  text += fmt::format(" {}{}", name_of(expression.dtype), operands_text(expression.operands, 'e'));
  if (expression.tier != Tier::exact) text += fmt::format(" {}", word(kTiers, expression.tier));
  if (expression.exclusive) text += " exclusive";
  if (expression.native) text += " native";
  if (expression.axis != kNone) text += fmt::format(" a{}", expression.axis);
  if (expression.slot != kNone) text += fmt::format(" slot {}", expression.slot);
  if (kind == constant || !expression.value.is(0)) text += " value " + value_text(expression);
  if (kind == load || expression.formula != Formula{}) {
    text += " at " + formula_text(expression.formula);
  }
  if (!expression.guard.empty())
    text += " where " + list_text("[]", expression.guard, formula_text);
  return text;
}

std::string region_text(const Region& region) {
  const std::string dimensions = list_text("[]", region.dimensions, [](const Dimension& dimension) {
    return fmt::format("{}*{}", dimension.extent, dimension.stride);
  });
  std::string text = fmt::format("{} {} {}{}", word(kSpaces, region.space), name_of(region.dtype),
                                 dimensions, region.ring ? " ring" : "");
  if (region.depth != 0) text += fmt::format(" depth {}", region.depth);
  if (region.swizzle != 0) text += fmt::format(" swizzle {}", region.swizzle);
  return text;
}

std::string variable_name(const Stage& stage, VariableId id) {
  return fmt::format("{}{}", letter_of(stage, id), id);
}

std::string variables_text(const Stage& stage) {
  std::string text = "variables";
  for (VariableId id = 0; id < stage.variables.size(); ++id) {
    const auto [kind, extent, bit] = stage.variables[id];
    text += ' ' + variable_name(stage, id);
    if (extent != 2) text += fmt::format(":{}", extent);
    const bool is_bit = kind >= VariableKind::cluster && kind <= VariableKind::lane;
    if (is_bit || bit != 0) text += fmt::format("@{}", bit);
  }
  return text;
}

std::string affines_text(const Stage& stage, const std::vector<Affine>& affines) {
  return list_text("[]", affines, [&](const Affine& affine) {
    std::string sum;
    for (const AffineTerm& term : affine.terms) {
      append_term(sum, term.coefficient, variable_name(stage, term.variable));
    }
    append_constant(sum, affine.constant);
    return sum;
  });
}

bool names_its_operation(Opcode opcode) {
  using enum Opcode;
  return opcode == map || opcode == identity || opcode == pad || opcode == reduce ||
         opcode == accumulator || opcode == combine || opcode == prefix;
}

/// The opcode, with its operation, order and dtype where they matter or are not the defaults.
std::string head_text(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  const Instruction defaults;
  std::string text(word(kOpcodes, opcode));
  if (names_its_operation(opcode) || instruction.operation != defaults.operation) {
    text += fmt::format(" {}", name_of(instruction.operation));
  }
  if (opcode == Opcode::accumulator || instruction.order != defaults.order) {
    text += fmt::format(" {}", word(kFoldOrders, instruction.order));
  }
  if (has_value(opcode) || opcode == Opcode::store || fills_region(opcode) ||
      instruction.dtype != defaults.dtype) {
    text += fmt::format(" {}", name_of(instruction.dtype));
  }
  return text;
}

std::string stage_text(const Stage& stage) {
  std::string text = stage.ticketed ? "stage ticketed" : "stage";
  if (stage.persistent) text += " persistent";
  if (stage.resident_blocks != 0) text += fmt::format(" resident {}", stage.resident_blocks);
  text += fmt::format("\n  {}\n", variables_text(stage));
  size_t depth = 1;
  for (ValueId id = 0; id < stage.instructions.size(); ++id) {
    const Opcode opcode = stage.instructions[id].opcode;
    if (opcode == Opcode::end && depth > 1) --depth;
    text += std::string(2 * depth, ' ') + to_text(stage, id) + '\n';
    if (opcode == Opcode::loop) ++depth;
  }
  return text;
}

}  // namespace

std::string to_text(const Nest& nest) {
  std::string text = fmt::format("inputs {} scalars {}{}\n", nest.input_count, nest.scalar_count,
                                 nest.wide ? " wide" : "");
  for (size_t id = 0; id < nest.parameters.size(); ++id) {
    const auto [least, most, divisor] = nest.parameters[id];
    text += fmt::format("parameter p{} {} to {} by {}\n", id, least, most, divisor);
  }
  for (size_t id = 0; id < nest.axes.size(); ++id) {
    const auto [extent, role] = nest.axes[id];
    text += fmt::format("axis a{} {} {}\n", id, word(kAxisRoles, role), size_text(extent));
  }
  for (size_t id = 0; id < nest.quotients.size(); ++id) {
    const auto& [dividend, divisor] = nest.quotients[id];
    text += fmt::format("q{} = ({}) / {}\n", id, formula_text(dividend), size_text(divisor));
  }
  for (size_t id = 0; id < nest.expressions.size(); ++id) {
    text += fmt::format("e{} = {}\n", id, expression_text(nest.expressions[id]));
  }
  for (const auto& [expression, axes, offset] : nest.outputs) {
    text += fmt::format("output e{} {} at {}\n", expression, axes_text(axes), formula_text(offset));
  }
  return text;
}

std::string to_text(const Stage& stage, ValueId id) {
  const Instruction& instruction = stage.instructions.at(id);
  const Opcode opcode = instruction.opcode;
  std::string text = fmt::format("%{}{} {}{}", id, has_value(opcode) ? " =" : ":",
                                 head_text(instruction), operands_text(instruction.operands, '%'));
  if (instruction.expression != kNone) text += fmt::format(" e{}", instruction.expression);
  if (instruction.variable != kNone) text += ' ' + variable_name(stage, instruction.variable);
  if (instruction.axis != kNone) text += fmt::format(" a{}", instruction.axis);
  if (instruction.slot != kNone) text += fmt::format(" slot {}", instruction.slot);
  if (instruction.count != 0 || opcode == Opcode::pick || opcode == Opcode::wait) {
    text += fmt::format(" count {}", instruction.count);
  }
  if (!instruction.coordinates.empty())
    text += " at " + affines_text(stage, instruction.coordinates);
  if (instruction.mask != 0) text += " mask " + axes_text(instruction.mask);
  if (!instruction.cell.empty()) text += " cell " + affines_text(stage, instruction.cell);
  const auto names = [&](const std::vector<VariableId>& variables) {
    return list_text("{}", variables, [&](VariableId each) { return variable_name(stage, each); });
  };
  if (!instruction.variables.empty()) {
    text += accumulates(opcode) || opcode == Opcode::exchange ? " over " : " leaders ";
    text += names(instruction.variables);
  }
  for (const auto& [rows, columns] : instruction.fragments) {
    text += fmt::format(" fragment {} by {}", names(rows), names(columns));
  }
  if (instruction.swizzle != 0) text += fmt::format(" swizzle {}", instruction.swizzle);
  return text;
}

std::string to_text(const Kernel& kernel) {
  std::string text = fmt::format("kernel {}\n{}", quoted_text(kernel.name), to_text(kernel.nest));
  for (size_t id = 0; id < kernel.regions.size(); ++id) {
    text += fmt::format("region {} {}\n", id, region_text(kernel.regions[id]));
  }
  for (const Stage& stage : kernel.stages) text += stage_text(stage);
  return text;
}

}  // namespace samebits
