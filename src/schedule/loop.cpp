#include "schedule/loop.h"

namespace samebits::scheduling {
namespace {

/// The expressions of one kind that have the axis, in order.
std::vector<ExpressionId> along(const Nest& nest, AxisId axis, ExpressionKind kind) {
  std::vector<ExpressionId> found;
  for (ExpressionId id = 0; id < nest.expressions.size(); ++id) {
    if (nest.expressions[id].kind == kind && nest.expressions[id].axis == axis) found.push_back(id);
  }
  return found;
}

/// Runs the loops whose results the body needs, but which are the same at every step. Other such
/// work leaves the loop by itself.
void run_invariant_loops(StageBuilder& builder, ExpressionId result, const Point& point) {
  const Analysis& analysis = builder.analysis;
  std::vector<bool> used(result + 1);
  used[analysis.nest.expressions[result].operands[1]] = true;
  for (ExpressionId id = result; id-- > 0;) {
    if (!used[id]) continue;
    const Expression& expression = analysis.nest.expressions[id];
    if (expression.kind == ExpressionKind::loop &&
        (analysis.dependencies[id] & ~analysis.dependencies[result]) == 0) {
      builder.value(id, point);
      continue;
    }
    for (const ExpressionId operand : expression.operands) {
      if (operand != kNone) used[operand] = true;
    }
  }
}

}  // namespace

ValueId run_loop(StageBuilder& builder, ExpressionId result, const Point& point) {
  const Nest& nest = builder.analysis.nest;
  const AxisId axis = nest.expressions[result].axis;
  const auto instruction = [&](Opcode opcode, ExpressionId id, ValueId first,
                               ValueId second = kNone) -> Instruction {
    return {.opcode = opcode,
            .dtype = nest.expressions[id].dtype,
            .operands = {first, second, kNone},
            .expression = id};
  };
  run_invariant_loops(builder, result, point);

  const ExpressionId count = builder.analysis.step_count(axis);
  const ValueId steps = count == kNone ? kNone : builder.value(count, point);
  std::map<ExpressionId, ValueId> carried;  // By state. At first, the initial values.
  for (const ExpressionId state : along(nest, axis, ExpressionKind::state)) {
    carried[state] = builder.value(nest.expressions[state].operands[0], point);
  }
  for (auto& [state, value] : carried) {
    Instruction carry = instruction(Opcode::carry, state, value);
    carry.variable = builder.stage.variables.size();  // The one that `open_loop` declares.
    carry.coordinates = restricted(point, builder.analysis.dependencies[result]);
    value = builder.append(std::move(carry));
  }

  Point inside = point;
  builder.open_loop(axis, {VariableKind::loop, builder.analysis.most(axis)}, inside[axis], steps);
  for (const auto& [state, carry] : carried) {
    builder.provide(state, inside, builder.append(instruction(Opcode::current, state, carry)));
  }
  std::vector<Instruction> updates;
  for (const ExpressionId id : along(nest, axis, ExpressionKind::update)) {
    const auto [state, next, earlier] = nest.expressions[id].operands;
    updates.push_back(instruction(Opcode::update, id, carried[state], builder.value(next, inside)));
  }
  for (Instruction& update : updates) builder.append(std::move(update));
  builder.close_loops();

  for (const ExpressionId id : along(nest, axis, ExpressionKind::loop)) {
    const ValueId carry = carried[nest.expressions[id].operands[0]];
    builder.provide(id, point, builder.append(instruction(Opcode::current, id, carry)));
  }
  return builder.value(result, point);
}

}  // namespace samebits::scheduling
