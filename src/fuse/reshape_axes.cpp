#include <algorithm>
#include <cstdlib>
#include <utility>

#include "fuse/group.h"

namespace samebits::fusion {
namespace {

/// Whether each index would stay the same if `inner` ran on past its extent in place of `outer`.
bool treats_as_one(const Index& index, int32_t outer, int32_t inner, int64_t inner_extent) {
  if (algebra::coefficient_of(index, outer) !=
      algebra::coefficient_of(index, inner) * inner_extent) {
    return false;
  }
  return std::ranges::all_of(index.terms, [&](const IndexTerm& term) {
    return !term.quotient || treats_as_one(term.quotient->dividend, outer, inner, inner_extent);
  });
}

class AxisEditor {
 public:
  AxisEditor(Group& group, std::vector<Index> indices, std::vector<int64_t> extents)
      : group_(group), indices_(std::move(indices)), extents_(std::move(extents)) {}

  bool split_one() {
    constexpr size_t kMaxAxesToSplit = 12;
    if (group_.axes.size() >= kMaxAxesToSplit) return false;
    std::vector<std::pair<int32_t, int64_t>> candidates;
    for (const Index& index : indices_) {
      algebra::for_each_term(index, [&](const IndexTerm& outer) {
        if (!outer.quotient) return;
        for (const IndexTerm& term : outer.quotient->dividend.terms) {
          if (!is_parallel(term.variable) || outer.quotient->divisor % term.coefficient != 0)
            continue;
          const std::pair candidate(term.variable,
                                    outer.quotient->divisor / std::abs(term.coefficient));
          if (std::ranges::count(candidates, candidate) == 0) candidates.push_back(candidate);
        }
      });
    }
    return std::ranges::any_of(candidates, [&](const auto& candidate) {
      return split(candidate.first, candidate.second);
    });
  }

  bool merge_one() {
    const auto count = static_cast<int32_t>(group_.axes.size());
    for (int32_t outer = 0; outer < count; ++outer) {
      for (int32_t inner = 0; inner < count; ++inner) {
        if (outer == inner || !is_parallel(outer) || !is_parallel(inner)) continue;
        const auto agrees = [&](const Index& index) {
          return treats_as_one(index, outer, inner, extents_[inner]);
        };
        if (std::ranges::all_of(indices_, agrees)) {
          merge(outer, inner);
          return true;
        }
      }
    }
    return false;
  }

 private:
  [[nodiscard]] bool is_parallel(int32_t variable) const {
    return variable >= 0 && std::cmp_less(variable, group_.axes.size()) &&
           group_.axes[variable].role == AxisRole::parallel;
  }

  [[nodiscard]] std::vector<Index> unchanged() const {
    std::vector<Index> values(extents_.size());
    for (size_t i = 0; i < values.size(); ++i) {
      if (i < group_.axes.size() || i >= kMaxAxes) values[i] = algebra::variable(i);
    }
    return values;
  }

  static void rewrite(std::vector<Index>& indices, const std::vector<Index>& values,
                      algebra::Extents extents) {
    for (Index& index : indices) index = algebra::substitute(index, values, extents);
  }

  void rewrite_frames(const std::vector<Index>& values) {
    for (GroupOutput& output : group_.outputs) rewrite(output.frame, values, extents_);
  }

  /// Gives the low `factor` values of an axis to a new one, if that leaves fewer divisions.
  bool split(int32_t axis, int64_t factor) {
    if (factor == 1 || factor >= extents_[axis] || extents_[axis] % factor != 0 ||
        factor % group_.axes[axis].granule != 0)
      return false;
    const auto low = static_cast<int32_t>(group_.axes.size());
    std::vector<Index> values = unchanged();
    values[axis] = algebra::add(algebra::variable(low), values[axis], factor);
    std::vector<int64_t> extents = extents_;
    extents[axis] /= factor;
    extents[low] = factor;
    std::vector<Index> indices = indices_;
    rewrite(indices, values, extents);
    if (quotient_count(indices) >= quotient_count(indices_)) return false;

    indices_ = std::move(indices);
    extents_ = std::move(extents);
    group_.axes[axis].extent = extents_[axis];
    group_.axes.push_back({factor, AxisRole::parallel});
    rewrite_frames(values);
    return true;
  }

  void merge(int32_t outer, int32_t inner) {
    const int64_t inner_extent = extents_[inner];
    std::vector<Index> values = unchanged();
    const auto count = static_cast<int32_t>(group_.axes.size());
    group_.axes[inner].extent *= extents_[outer];
    group_.axes.erase(group_.axes.begin() + outer);
    for (size_t axis = 0; axis < group_.axes.size(); ++axis) {
      extents_[axis] = group_.axes[axis].extent;
    }
    for (int32_t axis = outer + 1; axis < count; ++axis) values[axis] = algebra::variable(axis - 1);
    for (auto& [node, axis] : group_.members) {
      if (axis != kNone && std::cmp_greater(axis, outer)) --axis;
    }

    values[outer] = {};
    rewrite(indices_, values, extents_);
    values[outer] = algebra::floor_divide(values[inner], inner_extent, extents_);
    values[inner] = algebra::add(values[inner], values[outer], -inner_extent);
    rewrite_frames(values);
  }

  Group& group_;
  std::vector<Index> indices_;
  std::vector<int64_t> extents_;
};

}  // namespace

bool reshape_axes(Group& group, std::vector<Index> indices, std::vector<int64_t> extents) {
  AxisEditor editor(group, std::move(indices), std::move(extents));
  bool changed = false;
  while (editor.split_one()) changed = true;
  while (editor.merge_one()) changed = true;
  return changed;
}

}  // namespace samebits::fusion
