#include "check/carries.h"

#include <algorithm>

#include "check/affine.h"
#include "check/nest_form.h"
#include "check/obligation.h"

namespace samebits::checker {
namespace {

using enum Obligation;

/// The update or the result that an instruction claims, which must be that of the carried state.
const Expression& claimed(const Scope& scope, const Instruction& instruction, ExpressionKind kind,
                          const Fact& carried) {
  require(instruction.expression < scope.nest().expressions.size(), form, "it names no expression");
  const Expression& expression = scope.nest().expressions[instruction.expression];
  require(expression.kind == kind && expression.operands[0] == carried.expression &&
              expression.dtype == instruction.dtype,
          value, "its expression does not belong to the carried state");
  return expression;
}

Affine counted_by(const Scope& scope, VariableId variable) {
  return scope.simplified(Affine{.terms = {{variable, 1}}});
}

/// Shows that the value is what it claims wherever the state is needed.
void require_at(Fact state, const Fact& operand, ExpressionId expression) {
  require_element(operand, expression);
  require((operand.axes & ~state.axes) == 0, value, "its operand may be arbitrary");
  state.merge_point(operand);
}

}  // namespace

Fact infer_carry(const Scope& scope, const Instruction& carry, AxisSet axes, const Fact& initial) {
  const Expression& state = scope.nest().expressions[carry.expression];
  Fact carried{.kind = FactKind::element,
               .expression = carry.expression,
               .axes = axes & ~axis_bit(state.axis),
               .point = std::make_shared<const Point>(scope.simplified(carry.coordinates))};
  for (AxisId axis = 0; axis < carried.point->size(); ++axis) {
    require(contains(carried.axes, axis) || is_zero((*carried.point)[axis]), form,
            "it has a coordinate that it does not depend on");
  }
  require_at(carried, initial, state.operands[0]);
  return carried;
}

Fact infer_current(const Scope& scope, const Instruction& current, Fact carried) {
  const VariableId variable = scope.stage().instructions[current.operands[0]].variable;
  if (std::ranges::count(scope.levels(), variable, &Level::variable) == 0) {
    claimed(scope, current, ExpressionKind::loop, carried);
    carried.expression = current.expression;
    return carried;
  }
  require(current.expression == carried.expression, value, "it claims another state");
  carried.set(scope.nest().expressions[carried.expression].axis, counted_by(scope, variable));
  return carried;
}

void check_update(const Scope& scope, const Instruction& update, Fact carried, const Fact& next) {
  const Expression& expression = claimed(scope, update, ExpressionKind::update, carried);
  const Level& level = scope.levels().back();
  const Affine step = counted_by(scope, level.variable);
  require(level.axis == expression.axis && level.limit == step && level.leave == nullptr &&
              scope.variable(level.variable).extent >= scope.extent(level.axis).most,
          coverage, "its loop does not take each step once");
  carried.set(expression.axis, step);
  require_at(std::move(carried), next, expression.operands[1]);
}

void check_skipped_steps(const Scope& scope, const Instruction& update, Fact carried,
                         const Fact& count, AxisSet counted) {
  const std::vector<Expression>& expressions = scope.nest().expressions;
  const auto require_idle = [](bool holds) {
    require(holds, coverage, "its loop may skip steps that change the state");
  };
  const AxisId axis = expressions[update.expression].axis;
  const Expression& next = expressions[expressions[update.expression].operands[1]];
  require_idle(next.kind == ExpressionKind::map && next.operation == Operation::select &&
               next.operands[2] == carried.expression);
  const Expression& test = expressions[next.operands[0]];
  require_idle(test.kind == ExpressionKind::map && test.operation == Operation::less &&
               test.operands[1] == count.expression && !contains(counted, axis));
  const Expression& step = expressions[test.operands[0]];
  require_idle(step.kind == ExpressionKind::position &&
               step.formula == Formula{.terms = {{{1}, AtomKind::axis, axis}}});
  require_at(std::move(carried), count, test.operands[1]);
}

}  // namespace samebits::checker
