#include "check/scope.h"

#include <algorithm>
#include <numeric>

#include "check/affine.h"
#include "check/obligation.h"

namespace samebits::checker {

Scope::Scope(const Nest& nest, const Stage& stage) : nest_(nest), stage_(stage) {
  for (VariableId id = 0; id < stage.variables.size(); ++id) {
    const Variable& declared = stage.variables[id];
    most_.push_back(declared.extent - 1);
    (declared.extent == 1 ? units_ : kinds_.at(static_cast<size_t>(declared.kind))).set(id);
  }
}

void Scope::open(ValueId start) {
  const Instruction& instruction = stage_.instructions[start];
  Level level{.start = start, .variable = instruction.variable, .axis = instruction.axis};
  if (level.axis != kNone) {
    const Affine& limit = instruction.coordinates[0];
    const int64_t room = extent(level.axis).most - 1 - limit.constant;
    int64_t& most = most_[level.variable];
    most = std::clamp<int64_t>(room / coefficient_of(limit, level.variable), 0, most);
    level.limit = simplified(limit);
  }
  if (instruction.opcode == Opcode::grid) ++grid_depth_;
  if (start + 1 < stage_.instructions.size() &&
      stage_.instructions[start + 1].opcode == Opcode::leave) {
    level.leave = &stage_.instructions[start + 1];
  }
  levels_.push_back(std::move(level));
}

Parameter Scope::extent(AxisId axis) const { return range_of(nest_, nest_.axes[axis].extent); }

VariableSet Scope::thread_bits() const {
  return all(VariableKind::lane) | all(VariableKind::warp) | all(VariableKind::cluster);
}

VariableSet Scope::counters(size_t depth) const {
  VariableSet result;
  for (const Level& level : levels().subspan(depth)) result.set(level.variable);
  return result & ~units_;
}

Affine Scope::simplified(const Affine& a) const { return without(a, units_); }

Point Scope::simplified(const Point& point) const {
  Point result;
  result.reserve(point.size());
  for (const Affine& coordinate : point) result.push_back(simplified(coordinate));
  return result;
}

int64_t Scope::most_anywhere(const Affine& a) const {
  int64_t most = a.constant;
  for (const AffineTerm& term : a.terms) {
    most = plus(most, times(term.coefficient, variable(term.variable).extent - 1));
  }
  return most;
}

int64_t Scope::most_by_terms(const Affine& a) const {
  int64_t most = a.constant;
  for (const AffineTerm& term : a.terms) {
    most = plus(most, times(term.coefficient, most_[term.variable]));
  }
  return most;
}

int64_t Scope::most_here(const Affine& a) const {
  int64_t most = most_by_terms(a);
  for (const Level& level : levels_) {
    if (level.axis == kNone) continue;
    const int64_t last = extent(level.axis).most - 1;
    const int64_t most_limit = last - (last % std::max<int64_t>(divisor_of(level.limit), 1));
    most = std::min(most, plus(most_limit, most_by_terms(excess(a, level.limit))));
  }
  return most;
}

bool Scope::in_range(const Affine& coordinate, AxisId axis) const {
  const Parameter range = extent(axis);
  if (most_here(coordinate) < range.least) return true;
  // If a limit and the extent are multiples of g, the limit is at least g below the extent.
  return std::ranges::any_of(levels_, [&](const Level& level) {
    return level.axis == axis && most_by_terms(excess(coordinate, level.limit)) <
                                     std::gcd(divisor_of(level.limit), range.divisor);
  });
}

bool Scope::always_passes(const Affine& limit, AxisId axis) const {
  return most_anywhere(limit) < extent(axis).least;
}

VariableSet set_of(std::span<const VariableId> variables) {
  VariableSet result;
  for (const VariableId variable : variables) result.set(variable);
  return result;
}

}  // namespace samebits::checker
