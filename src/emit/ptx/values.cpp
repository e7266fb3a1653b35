#include "emit/ptx/values.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "emit/ptx/memory.h"
#include "emit/ptx/subtrees.h"

namespace samebits::ptx {
namespace {

Element constant_element(Frame& frame, DType dtype, Size value) {
  if (value.is_constant()) return constant(frame.code, dtype, static_cast<Bits>(value.value));
  return {frame.indices.size(value, width_of(dtype))};
}

Element position(Frame& frame, ValueId id) {
  const Instruction& instruction = frame.instruction(id);
  Indices& indices = frame.indices;
  const Offset offset = indices.evaluate(frame.expression(id).formula, instruction.coordinates,
                                         frame.operand_atom(id));
  return {indices.resize(indices.total(offset), indices.width(), width_of(instruction.dtype))};
}

Element pick(Frame& frame, ValueId id) {
  const Instruction& pick = frame.instruction(id);
  const Variable& variable = frame.variable(pick.variable);
  if (variable.kind == VariableKind::unrolled) {
    return frame.operand_where(id, 0, pick.variable, pick.count);
  }
  // A scan also folds the two lanes' values, and so shares this shuffle.
  const Element own = frame.operand(id, 0);
  const Element other = shuffle(frame.code, pick.dtype, "bfly", own, immediate(1 << variable.bit));
  const Operand is_low = frame.indices.all_zero({&pick.variable, 1});
  return pick.count == 0 ? select(frame.code, pick.dtype, is_low, own, other)
                         : select(frame.code, pick.dtype, is_low, other, own);
}

/// A large tile seldom straddles a guard, so only a warp whose tile does tests each element.
void select_by_branch(Frame& frame, ValueId id) {
  Code& code = frame.code;
  const ValueId test = frame.instruction(id).operands[0];
  const std::vector<Formula>& guard = frame.expression(test).guard;
  const Point& point = frame.instruction(test).coordinates;
  frame.define(id, [&] { return Element{code.variable(Width::b32, frame.operand(id, 1).name)}; });
  const Operand inside = frame.indices.holds_throughout(guard, point, frame.registers(test));
  const Operand done = code.label();
  code.branch(done, code.pure(Width::predicate, "vote.sync.all.pred", {inside, kAllLanes}));
  code.open_scope();
  frame.indices.unroll(frame.registers(id), [&] {
    const Operand& result = frame.at(id).name;
    const Operand holds = frame.indices.holds(guard, point);
    code.assign(Width::b32, result,
                code.select(Width::b32, holds, result, frame.operand(id, 2).name));
  });
  code.close_scope();
  code.place(done);
  frame.define(id, [&] { return Element{code.copy(Width::b32, frame.at(id).name)}; });
}

bool selects_by_branch(Frame& frame, ValueId id) {
  constexpr size_t kLargeTile = 32;
  const Instruction& map = frame.instruction(id);
  if (map.opcode != Opcode::map || map.operation != Operation::select || size_of(map.dtype) != 4)
    return false;
  const Instruction& test = frame.instruction(map.operands[0]);
  return test.opcode == Opcode::test && test.operands[0] == kNone &&
         frame.elements(id).size() >= kLargeTile;
}

/// The x of `select(0 < x, minimum(x, 1), 0)` in float32, or kNone.
ValueId saturated_by(const Frame& frame, ValueId id) {
  const auto is_map = [&](ValueId each, Operation operation) {
    return frame.instruction(each).opcode == Opcode::map &&
           frame.instruction(each).operation == operation;
  };
  const auto is_constant = [&](ValueId each, float value) {
    return frame.instruction(each).opcode == Opcode::constant &&
           frame.expression(each).value.is(std::bit_cast<int32_t>(value));
  };
  const auto [test, yes, no] = frame.instruction(id).operands;
  if (!is_map(id, Operation::select) || frame.instruction(id).dtype != DType::float32 ||
      !is_map(test, Operation::less) || !is_map(yes, Operation::minimum)) {
    return kNone;
  }
  const auto& compared = frame.instruction(test).operands;
  const auto& limited = frame.instruction(yes).operands;
  const bool saturates = compared[1] == limited[0] && is_constant(compared[0], 0) &&
                         is_constant(limited[1], 1) && is_constant(no, 0);
  return saturates ? limited[0] : kNone;
}

}  // namespace

void emit_test(Frame& frame, ValueId id) {
  for (ValueId user = id; user < frame.stage.instructions.size(); ++user) {
    if (std::ranges::count(frame.instruction(user).operands, id) == 0 ||
        selects_by_branch(frame, user))
      continue;
    frame.define(id, [&] { return simple_element(frame, id); });
    return;
  }
}

void emit_exchange(Frame& frame, ValueId id) {
  Code& code = frame.code;
  const Instruction& exchange = frame.instruction(id);
  const VariableId in_registers = exchange.variables[0];
  const Operand is_low = frame.indices.all_zero({&exchange.variable, 1});
  const Operand partner = immediate(1 << frame.variable(exchange.variable).bit);
  frame.define(id, [&] {
    const Element low = frame.operand_where(id, 0, in_registers, 0);
    const Element high = frame.operand_where(id, 0, in_registers, 1);
    const Element sent = select(code, exchange.dtype, is_low, high, low);
    const Element received = shuffle(code, exchange.dtype, "bfly", sent, partner);
    return frame.indices.current(in_registers) == 0
               ? select(code, exchange.dtype, is_low, low, received)
               : select(code, exchange.dtype, is_low, received, high);
  });
}

Element simple_element(Frame& frame, ValueId id) {
  const Instruction& instruction = frame.instruction(id);
  const DType dtype = instruction.dtype;
  const Fold fold{instruction.operation, dtype};
  Code& code = frame.code;
  Indices& indices = frame.indices;
  switch (instruction.opcode) {
    case Opcode::constant: return constant_element(frame, dtype, frame.expression(id).value);
    case Opcode::scalar:
      return {
          code.parameter(width_of(dtype), frame.layout.slots.scalars + frame.expression(id).slot)};
    case Opcode::position: return position(frame, id);
    case Opcode::test:
      return from_condition(indices.holds(frame.expression(id).guard, instruction.coordinates,
                                          frame.operand_atom(id)));
    case Opcode::identity: return {fold.identity(code)};
    case Opcode::pad: {
      const Operand inside = indices.below(instruction.coordinates[0], instruction.axis);
      return select(code, dtype, inside, frame.operand(id, 0), {fold.start(code)});
    }
    case Opcode::finish:
      if (!finish_adds_zero(frame.kernel.nest, instruction)) return frame.operand(id, 0);
      return {fold(code, frame.operand(id, 0).name, fold.start(code))};
    case Opcode::pick: return pick(frame, id);
    case Opcode::choose:
      return select(code, dtype, indices.all_zero({&instruction.variable, 1}), frame.operand(id, 0),
                    frame.operand(id, 1));
    case Opcode::combine: return {fold(code, frame.operand(id, 0).name, frame.operand(id, 1).name)};
    default: internal_error("this instruction is not a simple value");
  }
}

void emit_map(Frame& frame, ValueId id, bool only_computed_with) {
  const Instruction& map = frame.instruction(id);
  const Operation operation = map.operation;
  if (selects_by_branch(frame, id)) {
    select_by_branch(frame, id);
    return;
  }
  if (const ValueId x = saturated_by(frame, id); x != kNone) {
    frame.define(id, [&] {
      return Element{frame.code.pure(Width::b32, "cvt.sat.f32.f32", {frame.at(x).name})};
    });
    return;
  }
  const bool changes_sign = operation == Operation::negate || operation == Operation::absolute;
  std::vector<Element> operands(operand_count(operation));
  const DType source = frame.instruction(map.operands.at(operands.size() - 1)).dtype;
  frame.define(id, [&] {
    for (size_t i = 0; i < operands.size(); ++i) operands[i] = frame.operand(id, i);
    return changes_sign && only_computed_with
               ? sign_modifier(frame.code, operation, map.dtype, operands[0])
               : apply(frame.code, operation, map.dtype, source, operands);
  });
}

void emit_bound(Frame& frame, ValueId id) {
  const Instruction& instruction = frame.instruction(id);
  const Expression& bound = frame.expression(id);
  Code& code = frame.code;
  const Operand limit = frame.indices.size(bound.value, Width::b64);
  Operand faults = kNever;
  frame.define(id, [&] {
    const Operand index = frame.operand(id, 0).name;
    const Operand outside = code.compare("ge.u", Width::b64, index, limit);
    const Operand in_mask = frame.indices.in_mask(instruction);
    const Operand counts =
        code.both(in_mask, frame.indices.holds(bound.guard, instruction.coordinates));
    faults = code.either(faults, code.both(outside, counts));
    return Element{code.select(Width::b64, outside, "0", index)};
  });
  code.assign(Width::predicate, frame.has_fault, code.either(frame.has_fault, faults));
}

std::vector<bool> only_computed_with(const Stage& stage) {
  std::vector<bool> result(stage.instructions.size(), true);
  // ptxas takes the result of `abs` to be at least zero, even if it is NaN.
  std::vector<bool> is_ordered(stage.instructions.size());
  for (ValueId id = stage.instructions.size(); id-- > 0;) {
    const Instruction& reader = stage.instructions[id];
    const Operation operation = reader.operation;
    if (is_ordered[id] && operation == Operation::absolute) result[id] = false;
    const bool negates = operation == Operation::negate && result[id];
    const bool compares = reader.dtype == DType::bool_ && operation != Operation::select;
    const bool computes = reader.opcode == Opcode::map &&
                          (negates || compares || is_float_arithmetic(operation, reader.dtype));
    const bool orders = operation == Operation::less || operation == Operation::less_equal ||
                        (negates && is_ordered[id]);
    for (const ValueId operand : reader.operands) {
      if (operand == kNone) continue;
      result[operand] = result[operand] && computes;
      is_ordered[operand] = is_ordered[operand] || orders;
    }
  }
  return result;
}

}  // namespace samebits::ptx
