#include "runtime/family.h"

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>
#include <unordered_set>

#include "base/hash.h"

namespace samebits {
namespace {

/// No vector access needs more, in elements.
constexpr int64_t kFullAlignment = 16;
/// Below this much work, a new kernel costs more than a loose one loses in many launches.
constexpr double kSmallWork = 1 << 21;
/// The first class of extents for small work, unless padding to it would make this much work.
constexpr int64_t kCoarseExtent = 1024;
constexpr double kPaddedWork = 1 << 24;
constexpr int64_t kShortExtent = 16;
/// The most that the parallel extents of small work may multiply to: a GPU's largest grid.
constexpr double kMaxPoints = INT32_MAX;
/// Launches have little room for arguments.
constexpr size_t kMaxParameters = 128;

template <typename AnyNest, typename Visit>
void for_each_free_size(AnyNest& nest, Visit visit) {
  for_each_size(nest, [&](auto& size, SizeUse use) {
    if (use != SizeUse::stride || !size.is(1)) visit(size, use);
  });
}

struct Occurrence {
  int64_t value = 0;
  SizeUse use = SizeUse::extent;
  /// An offset that says where a piece lies, as t does in `cache[:, t] = k`. It tends to take every
  /// value in turn, so it does not get a kernel for each alignment.
  bool is_placement = false;
  bool counts_steps = false;
};

std::vector<Occurrence> occurrences(const Nest& nest) {
  std::unordered_set<const Size*> placements;
  for (const Expression& expression : nest.expressions) {
    if (expression.kind == ExpressionKind::position || !expression.guard.empty()) {
      placements.insert(&expression.formula.constant);
    }
    for (const Formula& condition : expression.guard) placements.insert(&condition.constant);
  }
  std::vector<Occurrence> result;
  for_each_free_size(nest, [&](const Size& size, SizeUse use) {
    const auto counts_steps = [&](const Axis& axis) {
      return &axis.extent == &size && axis.role == AxisRole::step;
    };
    result.push_back({size.value, use, placements.contains(&size),
                      std::ranges::any_of(nest.axes, counts_steps)});
  });
  return result;
}

int64_t alignment_of(int64_t value) {
  return int64_t{1} << std::countr_zero(static_cast<uint64_t>(value | kFullAlignment));
}

Parameter exactly(int64_t value) { return {value, value, 1}; }

/// The multiples of `divisor` in (above, most].
Parameter extents_in(int64_t above, int64_t most, int64_t divisor) {
  return {((above / divisor) + 1) * divisor, most, divisor};
}

Parameter extent_class(int64_t extent, int64_t divisor, double work, int64_t coarse) {
  if (work >= kSmallWork) {
    if (extent <= kShortExtent) return exactly(extent);
    const auto most = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(extent)));
    // A GPU holds such rows in registers and masks each element, so padding costs it most here.
    if (divisor == 1 && (most == 4096 || most == 8192)) {
      const int64_t cut = most / 8 * 5;
      return extent <= cut ? extents_in(most / 2, cut, 1) : extents_in(cut, most, 1);
    }
    return extents_in(most / 2, most, divisor);
  }
  const double padded = work / static_cast<double>(extent) * kCoarseExtent;
  int64_t above = 0;
  int64_t most = padded <= kPaddedWork ? coarse : std::min(coarse, kShortExtent);
  for (; most < extent; most *= 4) above = most;
  return extents_in(above, most, divisor);
}

/// The range for a size that has differed. `always` is the alignment that it has always had, and
/// `coarse` the most that the first class of extents may hold.
Parameter class_of(const Occurrence& size, int64_t always, double work, bool wide, int64_t coarse) {
  const int64_t limit = wide ? int64_t{1} << 62 : INT32_MAX;
  int64_t divisor = alignment_of(size.value);
  if (work < kSmallWork || size.is_placement) divisor = always == kFullAlignment ? always : 1;
  switch (size.use) {
    case SizeUse::extent: return extent_class(size.value, divisor, work, coarse);
    case SizeUse::integer: return {INT64_MIN, INT64_MAX, 1};
    case SizeUse::divisor: return {divisor, limit / divisor * divisor, divisor};
    case SizeUse::bound: return {1, limit, 1};
    case SizeUse::stride:
      if (work >= kSmallWork && size.value > 0 && size.value <= kShortExtent)
        return exactly(size.value);
      break;
    case SizeUse::offset: break;
  }
  const int64_t most = limit / divisor * divisor;
  // The copy engine takes positive strides only.
  return {size.use == SizeUse::stride && size.value > 0 ? divisor : -most, most, divisor};
}

bool contains(const Parameter& range, int64_t value) {
  return range.least <= value && value <= range.most && value % range.divisor == 0;
}

bool is_fixed(const Parameter& range) { return range.least == range.most; }

/// The largest product of the parallel extents. Extents come first among a Nest's sizes.
double most_points(const Nest& nest, const std::vector<Parameter>& ranges) {
  double points = 1;
  auto range = ranges.begin();
  for (const Axis& axis : nest.axes) {
    if (axis.role == AxisRole::parallel) points *= static_cast<double>(range->most);
    if (axis.role != AxisRole::inner) ++range;
  }
  return points;
}

void add_formula(Hasher& hasher, const Formula& formula) {
  for (const FormulaTerm& term : formula.terms) hasher.add(term.coefficient.value, term.id);
}

/// Whether the condition holds only at the first, or only at the last, position of an axis.
bool pins_an_end(const Nest& nest, const Formula& condition) {
  if (condition.terms.size() != 1 || condition.terms[0].kind != AtomKind::axis) return false;
  const FormulaTerm& term = condition.terms[0];
  return (term.coefficient.is(-1) && condition.constant.is(0)) ||
         (term.coefficient.is(1) && condition.constant.is(1 - nest.axes[term.id].extent.value));
}

}  // namespace

void complete_pins(Nest& nest) {
  for (Expression& expression : nest.expressions) {
    std::vector<Formula>& guard = expression.guard;
    for (size_t i = 0; i < guard.size(); ++i) {
      if (!pins_an_end(nest, guard[i])) continue;
      Formula opposite = guard[i];
      opposite.constant.value *= -1;
      opposite.terms[0].coefficient.value *= -1;
      if (std::ranges::count(guard, opposite) > 0) continue;
      const size_t place = opposite.terms[0].coefficient.is(1) ? i : i + 1;  // Lower bound first.
      guard.insert(guard.begin() + static_cast<ptrdiff_t>(place), std::move(opposite));
    }
  }
}

Nest family_key(Nest nest) {
  for_each_free_size(nest, [](Size& size, SizeUse) { size = {}; });
  return nest;
}

size_t HashNest::operator()(const Nest& nest) const {
  Hasher hasher;
  for (const Axis& axis : nest.axes) hasher.add(axis.extent.value, axis.role);
  for (const Expression& each : nest.expressions) {
    hasher.add(each.kind, each.dtype, each.operation, each.operands[0], each.operands[1],
               each.value.value, each.guard.size());
    add_formula(hasher, each.formula);
  }
  for (const Output& output : nest.outputs) {
    hasher.add(output.expression);
    add_formula(hasher, output.offset);
  }
  return hasher.value();
}

size_t Pattern::parameter_count() const {
  size_t count = 0;
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (leaders[i] == i && !is_fixed(ranges[i])) ++count;
  }
  return count;
}

bool serves(const Pattern& pattern, const Request& request) {
  for (size_t i = 0; i < request.sizes.size(); ++i) {
    const Parameter& range = pattern.ranges[i];
    const Parameter& widest = request.widest.ranges[i];
    if (!contains(range, request.sizes[i])) return false;
    if (is_fixed(range)) continue;
    if (request.sizes[i] != request.sizes[pattern.leaders[i]]) return false;
    if (range.least < widest.least || range.most > widest.most) return false;
    if (range.divisor % widest.divisor != 0) return false;
  }
  return true;
}

Nest with_parameters(Nest nest, const Pattern& pattern) {
  std::vector<uint32_t> parameters;
  for_each_free_size(nest, [&](Size& size, SizeUse) {
    const size_t i = parameters.size();
    if (is_fixed(pattern.ranges[i])) {
      size = {.value = pattern.ranges[i].least};
    } else if (pattern.leaders[i] != i) {
      size = {.parameter = parameters[pattern.leaders[i]]};
    } else {
      size = {.parameter = static_cast<uint32_t>(nest.parameters.size())};
      nest.parameters.push_back(pattern.ranges[i]);
    }
    parameters.push_back(size.parameter);
  });
  return nest;
}

// Sizes of one use that have been equal every time share a parameter.
Request SizeHistory::observe(const Nest& nest, bool fixes_steps) {
  const std::vector<Occurrence> sizes = occurrences(nest);
  if (records_.empty()) {
    for (const Occurrence& size : sizes) records_.push_back({size.value, kFullAlignment});
  }
  double work = 1;
  for (const Axis& axis : nest.axes) work *= static_cast<double>(axis.extent.value);

  Request request;
  std::map<std::tuple<uint32_t, int64_t, SizeUse, bool>, uint32_t> leaders;
  for (uint32_t i = 0; i < sizes.size(); ++i) {
    const Occurrence& size = sizes[i];
    Record& record = records_[i];
    record.has_differed |= size.value != record.first;
    record.alignment = std::min(record.alignment, alignment_of(size.value));
    record.leader = leaders.try_emplace({record.leader, size.value, size.use, size.is_placement}, i)
                        .first->second;
    request.sizes.push_back(size.value);
    request.widest.leaders.push_back(record.leader);
  }
  std::vector<Parameter>& ranges = request.widest.ranges;
  for (int64_t coarse = kCoarseExtent; coarse > 0; coarse /= 4) {
    ranges.clear();
    for (size_t i = 0; i < sizes.size(); ++i) {
      const Parameter range = class_of(sizes[i], records_[i].alignment, work, nest.wide, coarse);
      const bool is_parameter = !(fixes_steps && sizes[i].counts_steps) &&
                                records_[i].has_differed && contains(range, sizes[i].value);
      ranges.push_back(is_parameter ? range : exactly(sizes[i].value));
    }
    if (most_points(nest, ranges) <= kMaxPoints) break;
  }
  if (request.widest.parameter_count() > kMaxParameters) {
    std::ranges::transform(request.sizes, ranges.begin(), exactly);
  }
  return request;
}

}  // namespace samebits
