#include "check/fact.h"

#include <fmt/core.h>

#include "check/affine.h"
#include "check/nest_form.h"
#include "check/obligation.h"
#include "check/scope.h"

namespace samebits::checker {

const Affine& Fact::at(AxisId axis) const {
  static const Affine kZero;
  return contains(axes, axis) ? (*point)[axis] : kZero;
}

void Fact::set(AxisId axis, Affine coordinate) {
  auto changed = point ? std::make_shared<Point>(*point) : std::make_shared<Point>();
  if (changed->size() <= axis) changed->resize(axis + 1);
  (*changed)[axis] = std::move(coordinate);
  point = std::move(changed);
  axes |= axis_bit(axis);
}

void Fact::forget(AxisId axis) {
  axes &= ~axis_bit(axis);
  padded &= ~axis_bit(axis);
}

void Fact::substitute(VariableId variable, int64_t value) {
  for_each_axis(axes, [&](AxisId axis) {
    if (coefficient_of(at(axis), variable) != 0) set(axis, substituted(at(axis), variable, value));
  });
}

void Fact::rename(std::span<const VariableId> from, std::span<const VariableId> to) {
  for_each_axis(axes, [&](AxisId axis) {
    Affine renamed = without(at(axis), set_of(from));
    for (size_t index = 0; index < from.size(); ++index) {
      add_to(renamed, {.terms = {{to[index], 1}}}, coefficient_of(at(axis), from[index]));
    }
    set(axis, std::move(renamed));
  });
}

void Fact::merge_point(const Fact& other, AxisSet ignored) {
  const AxisSet theirs = other.axes & ~ignored;
  if (point != other.point) {
    for_each_axis(axes & theirs, [&](AxisId axis) {
      if (at(axis) == other.at(axis)) return;
      fail(Obligation::value, fmt::format("two points differ on axis {}", axis));
    });
    if ((axes & ~theirs) == 0) {
      point = other.point;
    } else {
      for_each_axis(theirs & ~axes, [&](AxisId axis) { set(axis, other.at(axis)); });
    }
  }
  axes |= theirs;
}

VariableSet Fact::variables(AxisSet among) const {
  VariableSet result;
  for_each_axis(axes & among, [&](AxisId axis) { result |= variables_of(at(axis)); });
  return result;
}

void require_element(const Fact& fact, ExpressionId expression) {
  if (fact.kind == FactKind::element && fact.expression == expression) return;
  fail(Obligation::value, fmt::format("an operand is not the value of expression {}", expression));
}

}  // namespace samebits::checker
