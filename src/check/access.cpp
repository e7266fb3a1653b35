#include "check/access.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "check/affine.h"
#include "check/nest_form.h"
#include "check/obligation.h"

namespace samebits::checker {
namespace {

using enum Obligation;

constexpr int64_t kWidestRegisterAccess = 16;

/// A formula along a run: first + slope * r at its element r, where first is `residue` modulo
/// `modulus`. A modulus of 0 makes it exactly that.
struct Progression {
  bool is_linear = true;  ///< Nothing else holds if not.
  int64_t slope = 0;
  int64_t modulus = 0;
  int64_t residue = 0;

  [[nodiscard]] bool starts_at_multiple_of(int64_t count) const {
    return modulus % count == 0 && residue % count == 0;
  }

  /// Whether each run of `count` lies between two neighbouring multiples of `divisor`. With 0 for
  /// the divisor, whether it lies on one side of zero.
  [[nodiscard]] bool stays_within(int64_t divisor, int64_t count) const {
    if (!is_linear || slope == 0) return is_linear;
    const int64_t period = std::gcd(modulus, divisor);
    const int64_t first = period == 0 ? residue : residue_of(residue, period);
    const int64_t last = plus(first, times(slope, count - 1));
    return period == 0 ? (first < 0) == (last < 0) : last >= 0 && last < period;
  }
};

/// Follows formulas along the runs of one access.
class RunAnalysis {
 public:
  RunAnalysis(const Nest& nest, const Point& point, AxisId axis, const VariableSet& run,
              int64_t count)
      : nest_(nest) {
    for (AxisId id = 0; id < point.size(); ++id) {
      Affine moving = without(point[id], run);
      const int64_t constant = std::exchange(moving.constant, 0);
      axes_.push_back(
          {.slope = id == axis ? 1 : 0, .modulus = divisor_of(moving), .residue = constant});
    }
    for (const Quotient& quotient : nest.quotients) {
      const int64_t divisor = range_of(nest, quotient.divisor).divisor;
      quotients_.push_back(
          {.is_linear = of(quotient.dividend).stays_within(divisor, count), .modulus = 1});
    }
  }

  [[nodiscard]] Progression of(const Formula& formula) const {
    Progression sum = scaled({.residue = 1}, formula.constant);
    for (const FormulaTerm& term : formula.terms) {
      const Progression part = scaled(atom(term), term.coefficient);
      sum = {sum.is_linear && part.is_linear, plus(sum.slope, part.slope),
             std::gcd(sum.modulus, part.modulus), plus(sum.residue, part.residue)};
    }
    return sum;
  }

 private:
  [[nodiscard]] Progression atom(const FormulaTerm& term) const {
    if (term.kind == AtomKind::operand) return {.modulus = 1};
    return term.kind == AtomKind::axis ? axes_[term.id] : quotients_[term.id];
  }

  [[nodiscard]] Progression scaled(const Progression& a, Size size) const {
    const Parameter factor = range_of(nest_, size);
    if (factor.least == factor.most) {
      return {a.is_linear, times(a.slope, factor.least), times(a.modulus, magnitude(factor.least)),
              times(a.residue, factor.least)};
    }
    return {.is_linear = a.is_linear && a.slope == 0,
            .modulus = times(std::gcd(a.modulus, a.residue), factor.divisor)};
  }

  const Nest& nest_;
  std::vector<Progression> axes_;
  std::vector<Progression> quotients_;
};

VariableSet run_variables(const Scope& scope, const Affine& coordinate, int64_t count,
                          bool in_registers) {
  VariableSet run;
  for (int64_t step = 1; step < count; step *= 2) {
    const auto term = std::ranges::find(coordinate.terms, step, &AffineTerm::coefficient);
    require(term != coordinate.terms.end(), alignment, "the coordinate has no such run");
    const Variable& variable = scope.variable(term->variable);
    require(variable.extent == 2 && (variable.kind == VariableKind::unrolled ||
                                     (variable.kind == VariableKind::lane && !in_registers)),
            alignment, "a variable of the run is not a bit of one thread's");
    run.set(term->variable);
  }
  require(divisor_of(without(coordinate, run)) % count == 0, alignment,
          "a run does not start at a multiple of its length");
  return run;
}

}  // namespace

void check_in_domain(const Scope& scope, const Point& point, AxisSet axes, AxisSet mask) {
  for_each_axis(axes & ~mask, [&](AxisId axis) {
    if (scope.in_range(point[axis], axis)) return;
    fail(bounds, fmt::format("the coordinate on axis {} has no mask and may reach {}, where the "
                             "extent may be {}",
                             axis, scope.most_here(point[axis]), scope.extent(axis).least));
  });
}

VariableSet check_run(const Scope& scope, const Instruction& access, const Point& point,
                      const Formula& formula, std::span<const Formula> guard, bool in_registers) {
  const int64_t count = access.count;
  const AxisId axis = access.axis;
  require(count >= 0, form, "the count is negative");
  if (count <= 1) return {};
  require(is_power_of_two(count) && axis < point.size(), form,
          "a run needs an axis and a power of two");
  require(!in_registers || times(count, size_of(access.dtype)) <= kWidestRegisterAccess, alignment,
          "a run is longer than 16 bytes");
  const VariableSet run = run_variables(scope, point[axis], count, in_registers);
  for (AxisId other = 0; other < point.size(); ++other) {
    require(other == axis || (variables_of(point[other]) & run).none(), alignment,
            "a run moves along two axes");
  }
  require(scope.extent(axis).divisor % count == 0 || scope.in_range(point[axis], axis), alignment,
          "a run may straddle the end of its axis");
  const RunAnalysis analysis(scope.nest(), point, axis, run, count);
  const Progression offset = analysis.of(formula);
  require(offset.is_linear && offset.slope == 1, alignment, "a run may not be contiguous");
  require(offset.starts_at_multiple_of(count), alignment, "a run may not be aligned in memory");
  for (const Formula& condition : guard) {
    require(analysis.of(condition).stays_within(0, count), alignment,
            "a run may straddle its guard");
  }
  return run;
}

void check_run_of_cells(const Instruction& copy, const Region& region, const Point& point,
                        const Point& cell, const VariableSet& run) {
  const int64_t count = std::max<int64_t>(copy.count, 1);
  require(count * size_of(copy.dtype) >= 4, alignment, "a copy moves fewer than 4 bytes");
  if (count == 1) return;
  Affine offset;
  for (size_t index = region.ring ? 1 : 0; index < cell.size(); ++index) {
    add_to(offset, cell[index], region.dimensions[index].stride);
  }
  require(without(offset, ~run).terms == without(point[copy.axis], ~run).terms &&
              divisor_of(without(offset, run)) % count == 0 &&
              (!region.ring || region.dimensions[0].stride % count == 0),
          alignment, "its cells are not an aligned run");
}

VariableSet check_one_writer(std::span<const Affine> places, const VariableSet& leaders,
                             const VariableSet& acting, bool is_region) {
  VariableSet used;
  for (const Affine& place : places) {
    const VariableSet variables = variables_of(place);
    require((variables & (used | leaders)).none(), coverage,
            "a variable serves two coordinates, or is a leader too");
    used |= variables;
  }
  require(is_subset(acting, used | leaders), is_region ? race : coverage,
          "several threads, iterations or registers write to one place");
  return used;
}

void check_store(const Scope& scope, const Instruction& store, const Point& point, Fact stored,
                 const VariableSet& varies) {
  const Output& output = scope.nest().outputs[store.slot];
  const VariableSet leaders = set_of(store.variables);
  for (AxisId axis = 0; axis < point.size(); ++axis) {
    const int64_t extent = contains(output.axes, axis) ? scope.extent(axis).most : 0;
    if (extent == 0 ? is_zero(point[axis])
                    : radix_span(point[axis], scope.stage().variables, extent) >= extent) {
      continue;
    }
    fail(coverage, fmt::format("the coordinate on axis {} does not take each value once", axis));
  }
  check_one_writer(
      point, leaders,
      scope.counters(0) | scope.thread_bits() | (varies & scope.all(VariableKind::unrolled)),
      false);
  for (const Level& level : scope.levels()) {
    require(level.leave == nullptr, coverage, "its loop may be left early");
    if (level.axis == kNone) continue;
    const Affine limit = without(level.limit, leaders);
    require(dominates(point[level.axis], limit) || scope.always_passes(limit, level.axis), coverage,
            "a limit may skip elements of the output");
  }
  check_in_domain(scope, point, output.axes, store.mask);

  require_element(stored, output.expression);
  require(store.dtype == scope.nest().expressions[output.expression].dtype, value,
          "its dtype is not the output's");
  for (const VariableId leader : store.variables) stored.substitute(leader, 0);
  for_each_axis(stored.axes, [&](AxisId axis) {
    if (contains(output.axes, axis) ? stored.at(axis) == point[axis]
                                    : scope.in_range(stored.at(axis), axis)) {
      return;
    }
    fail(value, fmt::format("the value belongs at another coordinate on axis {}", axis));
  });
}

}  // namespace samebits::checker
