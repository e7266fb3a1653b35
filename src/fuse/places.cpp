#include "fuse/places.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace samebits::fusion {
namespace {

std::strong_ordering compare(const std::vector<Index>& a, const std::vector<Index>& b) {
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                algebra::compare);
}

void add_once(std::vector<Index>& conditions, const Index& condition) {
  const auto same = [&](const Index& other) { return algebra::compare(condition, other) == 0; };
  if (std::ranges::none_of(conditions, same)) conditions.push_back(condition);
}

}  // namespace

bool Places::Less::operator()(const Place& a, const Place& b) const {
  const auto order = compare(a.coordinates, b.coordinates);
  return (order != 0 ? order : compare(a.guard, b.guard)) < 0;
}

AxisId Places::add_axis(int64_t extent) {
  expect(axis_count_ < kMaxAxes, "a kernel's axes fit an AxisSet");
  extents_[axis_count_] = extent;
  return axis_count_++;
}

Index Places::add_gathered(int64_t extent) {
  extents_.push_back(extent);
  return algebra::variable(static_cast<int32_t>(extents_.size() - 1));
}

int64_t Places::volume(AxisSet axes) const {
  int64_t volume = 1;
  for (AxisId axis = 0; axis < axis_count_; ++axis) {
    if ((axes & axis_bit(axis)) && __builtin_mul_overflow(volume, extents_[axis], &volume)) {
      return INT64_MAX;
    }
  }
  return volume;
}

Index Places::along(AxisId axis) const {
  return extents_[axis] == 1 ? Index{} : algebra::variable(static_cast<int32_t>(axis));
}

PlaceId Places::intern(Place place) {
  const auto [entry, added] = ids_.try_emplace(std::move(place), places_.size());
  if (added) places_.push_back(&entry->first);
  return entry->second;
}

ThroughView Places::through(const View& view, PlaceId place) {
  const Place& outer = (*this)[place];
  Place inner{.guard = outer.guard};
  inner.coordinates.reserve(view.coordinates.size());
  for (const Index& coordinate : view.coordinates) {
    inner.coordinates.push_back(algebra::substitute(coordinate, outer.coordinates, extents_));
  }
  ThroughView result;
  for (const Index& original : view.conditions) {
    const Index condition = algebra::substitute(original, outer.coordinates, extents_);
    const algebra::Interval range = algebra::interval(condition, extents_);
    if (range.least >= 0) continue;
    result.never |= range.most < 0;
    add_once(result.conditions, condition);
    add_once(inner.guard, condition);
  }
  result.source = intern(std::move(inner));
  return result;
}

PlaceId Places::folded_operand(const Graph& graph, const Node& fold, int operand, PlaceId place,
                               AxisId axis) {
  Place inner = (*this)[place];
  const Shape& shape = graph.shape_of(fold.operands[operand]);
  inner.coordinates.resize(shape.size());
  if (fold.kind != NodeKind::dot) {
    inner.coordinates.back() = along(axis);
    return intern(std::move(inner));
  }
  inner.coordinates[shape.size() - 1 - operand] = along(axis);
  // A guard that protects only the other factor would make this one depend on that one's axes.
  const auto is_within = [&](const Index& coordinate, int64_t extent) {
    const algebra::Interval range = algebra::interval(coordinate, extents_);
    return range.least >= 0 && range.most < extent;
  };
  if (std::ranges::equal(inner.coordinates, shape, is_within)) inner.guard.clear();
  return intern(std::move(inner));
}

PlaceId Places::loop_body(const Node& state, PlaceId place, AxisId axis) {
  Place inner = (*this)[place];
  inner.coordinates.insert(inner.coordinates.begin() + static_cast<ptrdiff_t>(state.payload),
                           along(axis));
  return intern(std::move(inner));
}

PlaceId Places::gather_source(const Graph& graph, const Node& gather, PlaceId place,
                              Index gathered) {
  Place inner = (*this)[place];
  const Shape& source = graph.shape_of(gather.operands[0]);
  for (size_t axis = 0; axis < source.size(); ++axis) {
    if (source[axis] != graph.shapes[gather.shape][axis]) inner.coordinates[axis] = {};
  }
  inner.coordinates[gather.payload] = std::move(gathered);
  return intern(std::move(inner));
}

AxisSet axes_of(const Index& index) {
  AxisSet axes = 0;
  algebra::for_each_term(index, [&](const IndexTerm& term) {
    if (!term.quotient && std::cmp_less(term.variable, kMaxAxes)) axes |= axis_bit(term.variable);
  });
  return axes;
}

AxisSet axes_of(const std::vector<Index>& indices) {
  AxisSet axes = 0;
  for (const Index& index : indices) axes |= axes_of(index);
  return axes;
}

int quotient_count(const std::vector<Index>& indices) {
  int count = 0;
  for (const Index& index : indices) {
    algebra::for_each_term(index, [&](const IndexTerm& term) { count += term.quotient ? 1 : 0; });
  }
  return count;
}

}  // namespace samebits::fusion
