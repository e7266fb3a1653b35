#include "tile/nest.h"

namespace samebits {

Parameter range_of(const Nest& nest, Size size) {
  if (!size.is_constant()) return nest.parameters[size.parameter];
  // Zero is a multiple of everything; no alignment that matters is above this one.
  constexpr int64_t kAnyAlignment = int64_t{1} << 40;
  const bool has_magnitude = size.value != 0 && size.value != INT64_MIN;
  const int64_t magnitude = has_magnitude && size.value < 0 ? -size.value : size.value;
  return {size.value, size.value, has_magnitude ? magnitude : kAnyAlignment};
}

AxisSet axes_of(const Nest& nest, const Formula& formula) {
  AxisSet axes = 0;
  for (const FormulaTerm& term : formula.terms) {
    if (term.kind == AtomKind::axis) axes |= axis_bit(term.id);
    if (term.kind == AtomKind::quotient) axes |= axes_of(nest, nest.quotients[term.id].dividend);
  }
  return axes;
}

namespace {

/// `carried` has the axes that each loop's states are known to depend on, and gains those found.
std::vector<AxisSet> dependencies_given(const Nest& nest, std::vector<AxisSet>& carried) {
  std::vector<AxisSet> result;
  result.reserve(nest.expressions.size());
  for (const Expression& expression : nest.expressions) {
    AxisSet axes = axes_of(nest, expression.formula);
    for (const Formula& condition : expression.guard) axes |= axes_of(nest, condition);
    for (const ExpressionId operand : expression.operands) {
      if (operand != kNone) axes |= result[operand];
    }
    if (expression.kind == ExpressionKind::scan) {
      axes |= axis_bit(expression.axis);
    } else if (expression.kind == ExpressionKind::state ||
               expression.kind == ExpressionKind::update) {
      axes = carried[expression.axis] |= axes | axis_bit(expression.axis);
    } else if (expression.axis != kNone) {
      axes &= ~axis_bit(expression.axis);
    }
    result.push_back(axes);
  }
  return result;
}

}  // namespace

std::vector<AxisSet> dependencies(const Nest& nest) {
  std::vector<AxisSet> carried(nest.axes.size());
  for (;;) {
    const std::vector<AxisSet> before = carried;
    std::vector<AxisSet> result = dependencies_given(nest, carried);
    if (carried == before) return result;
  }
}

}  // namespace samebits
