#include "schedule/analysis.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "algebra/index.h"

namespace samebits::scheduling {
namespace {

Size stride_along(const Formula& formula, AxisId axis) {
  for (const FormulaTerm& term : formula.terms) {
    if (term.kind == AtomKind::axis && term.id == axis) return term.coefficient;
  }
  return {};
}

/// How many contiguous accesses one access costs when lanes run along the axis.
double access_penalty(const Access& access, AxisId axis, bool is_gpu) {
  constexpr double kScattered = 8;
  if ((access.axes & ~access.guard_axes & axis_bit(axis)) == 0 ||
      Analysis::is_contiguous(access, axis))
    return 1;
  const Size stride = stride_along(*access.offset, axis);
  if (stride.is(-1)) return 1.5;
  // A CPU permutes whole vectors for the shortest strides.
  if (!is_gpu && access.element_bytes == 4 && stride.is_constant() && stride.value >= 2 &&
      stride.value <= 4 && (access.guard == nullptr || access.guard->empty())) {
    return 3;
  }
  if (!is_gpu || !stride.is_constant() || stride.value == 0) return kScattered;
  return std::min(static_cast<double>(std::abs(stride.value)), kScattered);
}

/// Whether the expression, or any that it is computed from, passes the test.
template <typename Test>
bool any_behind(const Nest& nest, ExpressionId id, Test test) {
  std::vector<bool> used(id + 1);
  used[id] = true;
  for (++id; id-- > 0;) {
    if (!used[id]) continue;
    if (test(id)) return true;
    for (const ExpressionId operand : nest.expressions[id].operands) {
      if (operand != kNone) used[operand] = true;
    }
  }
  return false;
}

/// Where most of a loop's step is the same in all of a CPU's lanes, as when it adds up rows, many
/// vectors should share that work. Returns how many, or else 0.
int64_t items_sharing_steps(const Analysis& analysis) {
  constexpr int64_t kMostItems = 16;
  if (analysis.is_gpu() || analysis.steps == 0 || analysis.row != kNone) return 0;
  const AxisId lead = analysis.lead_axis(analysis.parallel);
  int64_t own = 0;
  int64_t shared = 0;
  for (ExpressionId id = 0; id < analysis.nest.expressions.size(); ++id) {
    if ((analysis.dependencies[id] & analysis.steps) != 0)
      ++(analysis.depends(id, lead) ? own : shared);
  }
  if (shared <= own) return 0;
  int64_t items = kMostItems;
  while (items > 1 && items * own > 4 * int64_t{analysis.profile.unrolling}) items /= 2;
  return items;
}

}  // namespace

int bits_for(int64_t count) {
  return count <= 1 ? 0 : static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1)));
}

Analysis::Analysis(const Nest& nest, const Profile& profile)
    : nest(nest), profile(profile), dependencies(samebits::dependencies(nest)) {
  for (AxisId axis = 0; axis < nest.axes.size(); ++axis) {
    if (nest.axes[axis].role == AxisRole::parallel) parallel |= axis_bit(axis);
    if (nest.axes[axis].role == AxisRole::row) row = axis;
    if (nest.axes[axis].role == AxisRole::step) steps |= axis_bit(axis);
    if (nest.axes[axis].role == AxisRole::inner) paired |= nest.outputs[0].axes & axis_bit(axis);
  }
  for (ExpressionId id = 0; id < nest.expressions.size(); ++id) {
    if (nest.expressions[id].kind == ExpressionKind::load) accesses.push_back(access_of(id));
  }
  for (const Output& output : nest.outputs) accesses.push_back(access_of(output));
}

int64_t Analysis::typical(AxisId axis) const {
  const Parameter extent = range(axis);
  if (extent.least == extent.most) return extent.most;
  return (((extent.least + extent.most) / 2 / extent.divisor) | 1) * extent.divisor;
}

double Analysis::volume(AxisSet axes) const {
  double volume = 1;
  for (; axes != 0; axes &= axes - 1)
    volume *= static_cast<double>(typical(std::countr_zero(axes)));
  return volume;
}

Access Analysis::access_of(ExpressionId load) const {
  const Expression& expression = nest.expressions[load];
  const ExpressionId index = expression.operands[0];
  const AxisSet gathered = index == kNone ? 0 : dependencies[index];
  return {&expression.formula,
          &expression.guard,
          dependencies[load],
          gathered,
          static_cast<int64_t>(size_of(expression.dtype)),
          dependencies[load] & ~gathered & ~axes_of(nest, expression.formula)};
}

Access Analysis::access_of(const Output& output) const {
  return {&output.offset, nullptr, output.axes, 0,
          static_cast<int64_t>(size_of(nest.expressions[output.expression].dtype))};
}

bool Analysis::is_contiguous(const Access& access, AxisId axis) {
  return axis != kNone && stride_along(*access.offset, axis).is(1) &&
         (access.gathered_axes & axis_bit(axis)) == 0;
}

bool Analysis::is_aligned(Size size, int64_t run) const {
  return range_of(nest, size).divisor % run == 0;
}

/// Whether every term but the axis's own is a multiple of `run` that stays the same within a run.
bool Analysis::steps_in_runs(const Formula& formula, AxisId axis, int64_t run) const {
  return std::ranges::all_of(formula.terms, [&](const FormulaTerm& term) {
    if (term.kind == AtomKind::axis && term.id == axis) return true;
    if (!is_aligned(term.coefficient, run)) return false;
    return stays_in_runs(term, axis, run);
  });
}

bool Analysis::stays_in_runs(const FormulaTerm& term, AxisId axis, int64_t run) const {
  if (term.kind != AtomKind::quotient) return term.kind != AtomKind::axis || term.id != axis;
  const auto& [dividend, divisor] = nest.quotients[term.id];
  const auto stays = [&](const FormulaTerm& inner) { return stays_in_runs(inner, axis, run); };
  return std::ranges::all_of(dividend.terms, stays) ||
         (stride_along(dividend, axis).is(1) && is_aligned(dividend.constant, run) &&
          is_aligned(divisor, run) && steps_in_runs(dividend, axis, run));
}

int64_t Analysis::run_length(const Access& access, AxisId axis, int64_t limit) const {
  if (!is_contiguous(access, axis)) return 1;
  int64_t run = limit;
  const auto holds_throughout = [&](const Formula& condition) {
    const auto stays = [&](const FormulaTerm& term) { return stays_in_runs(term, axis, run); };
    if (std::ranges::all_of(condition.terms, stays)) return true;
    const Size stride = stride_along(condition, axis);
    const Size start = condition.constant;
    const bool rises = stride.is(1) && is_aligned(start, run);
    const bool falls = stride.is(-1) && start.is_constant() && (start.value + 1) % run == 0;
    return (rises || falls) && steps_in_runs(condition, axis, run);
  };
  for (; run > 1; run /= 2) {
    if (is_aligned(nest.axes[axis].extent, run) && is_aligned(access.offset->constant, run) &&
        steps_in_runs(*access.offset, axis, run) &&
        (!access.guard || std::ranges::all_of(*access.guard, holds_throughout))) {
      break;
    }
  }
  return run;
}

bool Analysis::is_main(const Access& access) const {
  double largest = 0;
  for (const Access& other : accesses) largest = std::max(largest, volume(other.axes));
  return 4 * volume(access.axes) > largest;
}

int64_t Analysis::vector_length(AxisId axis) const {
  constexpr int64_t kVectorBytes = 16;
  int64_t length = kVectorBytes;
  bool any = false;
  for (const Access& access : accesses) {
    if (!is_contiguous(access, axis) || !is_main(access)) continue;
    length = std::min(length, kVectorBytes / access.element_bytes);
    if (is_gpu()) length = run_length(access, axis, length);
    any = true;
  }
  return any ? length : 1;
}

/// An estimate of the vector instructions in the whole kernel.
double Analysis::cost_with_lanes_along(AxisId axis) const {
  constexpr double kAccessCost = 4;
  constexpr double kFoldCost = 12;
  const int64_t extent = typical(axis);
  const int64_t lanes = profile.lanes;
  // A GPU gives the lanes that this axis leaves idle to another; a CPU wastes them.
  const int64_t used = is_gpu() ? std::min(lanes, int64_t{1} << bits_for(extent)) : lanes;
  const auto steps = static_cast<double>(algebra::ceil_quotient(extent, used) * used);
  const auto executions = [&](AxisSet axes) {
    axes |= parallel;
    const double along = (axes & axis_bit(axis)) ? steps : static_cast<double>(used);
    return volume(axes & ~axis_bit(axis)) * along / static_cast<double>(lanes);
  };
  double cost = 0;
  for (const Access& access : accesses) {
    const double weight = access.guard ? kAccessCost : 2 * kAccessCost;
    cost += weight * executions(access.axes) * access_penalty(access, axis, is_gpu());
  }
  for (ExpressionId id = 0; id < nest.expressions.size(); ++id) {
    const Expression& expression = nest.expressions[id];
    if (expression.kind == ExpressionKind::map) cost += executions(dependencies[id]);
    if (expression.axis == axis) cost += kFoldCost * executions(dependencies[id]);
  }
  return cost;
}

AxisId Analysis::lead_axis(AxisSet candidates) const {
  AxisId best = kNone;
  double least = std::numeric_limits<double>::infinity();
  for (; candidates != 0; candidates &= candidates - 1) {
    const AxisId axis = std::countr_zero(candidates);
    // An axis of one element leads only if there is no other.
    const double cost =
        most(axis) == 1 ? std::numeric_limits<double>::max() : cost_with_lanes_along(axis);
    if (cost <= least) {
      least = cost;
      best = axis;
    }
  }
  return best;
}

AxisId Analysis::cross_axis(AxisId lead) const {
  for (const Access& access : accesses) {
    if (access_penalty(access, lead, is_gpu()) < (is_gpu() ? 4 : 3) || !is_main(access)) continue;
    for (const AxisId axis : parallel_order(kNone)) {
      if (axis != lead && is_contiguous(access, axis)) return axis;
    }
  }
  return kNone;
}

std::vector<AxisId> Analysis::by_stride(AxisSet axes, AxisId first) const {
  std::vector<AxisId> order;
  for (AxisId axis = nest.axes.size(); axis-- > 0;) {
    if (axes & axis_bit(axis)) order.push_back(axis);
  }
  std::ranges::stable_sort(order, {}, [&](AxisId axis) -> int64_t {
    const Size stride = stride_along(nest.outputs[0].offset, axis);
    if (axis == first) return -1;
    return stride.is_constant() && stride.value != 0 ? std::abs(stride.value) : INT64_MAX;
  });
  return order;
}

int Analysis::code_size(ExpressionId id) const {
  constexpr int kSoftFloat = 24;
  const Expression& expression = nest.expressions[id];
  if (profile.target != Target::webgpu ||
      (expression.kind != ExpressionKind::map && expression.kind < ExpressionKind::reduce))
    return 1;
  const bool multiplies = expression.kind >= ExpressionKind::dot;
  const Operation operation = multiplies ? Operation::fma : expression.operation;
  if (operation == Operation::divide && size_of(expression.dtype) == 8) return kSoftFloat;
  if (!rounds(operation, expression.dtype) || expression.native) return 1;
  const Native level = profile.floats.of(operation);
  return level == Native::never ? kSoftFloat : (level == Native::normal ? 2 : 1);
}

int64_t Analysis::affordable_items(int64_t wanted) const {
  if (const int64_t items = items_sharing_steps(*this); items != 0) return items;
  constexpr double kMaxUnrolledInner = 32;
  const auto budget = static_cast<double>(profile.unrolling);
  const AxisSet outer = parallel | steps | (row == kNone ? 0 : axis_bit(row));
  double size = 0;
  for (ExpressionId id = 0; id < nest.expressions.size(); ++id) {
    if (dependencies[id] == 0 || (row != kNone && !depends(id, row))) continue;
    // A load holds registers while it is in flight, and an inner axis multiplies them.
    const ExpressionKind kind = nest.expressions[id].kind;
    double weight = kind == ExpressionKind::load ? 8 : code_size(id);
    // A state holds them throughout. A GPU hides a step's latency with threads, not with items, but
    // a loop whose steps data counts is mostly short, and then needs vector accesses.
    if (kind == ExpressionKind::state) {
      const bool is_counted = step_count(nest.expressions[id].axis) != kNone;
      weight = budget / (is_gpu() ? (is_counted ? 8 : 2) : 16);
    }
    const double inner = std::min(volume(dependencies[id] & ~outer), kMaxUnrolledInner);
    size += weight * inner * (inner > 1 ? 2 : 1);
  }
  while (wanted > 1 && size * static_cast<double>(wanted) > budget) wanted /= 2;
  return wanted;
}

bool Analysis::reads_along(ExpressionId id, AxisId axis) const {
  return any_behind(nest, id, [&](ExpressionId each) {
    return nest.expressions[each].kind == ExpressionKind::load &&
           is_contiguous(access_of(each), axis);
  });
}

OutputKind Analysis::kind_of(const Output& output) const {
  if ((output.axes & ~parallel & ~paired) == 0) return OutputKind::beside_row;
  const auto folds_row = [&](ExpressionId each) { return nest.expressions[each].axis == row; };
  return any_behind(nest, output.expression, folds_row) ? OutputKind::after_folds
                                                        : OutputKind::before_folds;
}

ExpressionId Analysis::step_count(AxisId axis) const {
  const auto is_map = [](const Expression& expression, Operation operation) {
    return expression.kind == ExpressionKind::map && expression.operation == operation;
  };
  const Expression step{.kind = ExpressionKind::position,
                        .dtype = DType::int64,
                        .formula = {.terms = {{{1}, AtomKind::axis, axis}}}};
  ExpressionId count = kNone;
  for (const Expression& update : nest.expressions) {
    if (update.kind != ExpressionKind::update || update.axis != axis) continue;
    const Expression& next = nest.expressions[update.operands[1]];
    if (!is_map(next, Operation::select) || next.operands[2] != update.operands[0]) return kNone;
    const Expression& goes_on = nest.expressions[next.operands[0]];
    if (!is_map(goes_on, Operation::less) || nest.expressions[goes_on.operands[0]] != step ||
        depends(goes_on.operands[1], axis) || (count != kNone && count != goes_on.operands[1])) {
      return kNone;
    }
    count = goes_on.operands[1];
  }
  return count;
}

std::vector<ExpressionId> Analysis::row_folds() const {
  std::vector<ExpressionId> folds;
  for (ExpressionId id = 0; id < nest.expressions.size(); ++id) {
    if (row != kNone && nest.expressions[id].axis == row) folds.push_back(id);
  }
  return folds;
}

}  // namespace samebits::scheduling
