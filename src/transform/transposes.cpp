// The transposes of views and gathers: where the elements of a cotangent belong.

#include <samebits/ops.h>
#include <samebits/sorting.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "algebra/index.h"
#include "ops/views.h"
#include "ops/word.h"
#include "transform/primitives.h"

namespace samebits::transform {
namespace {

using namespace ops;

/// Solves a view's coordinates for its own axes, the *unknowns*. The solutions are functions of the
/// source's axes, and of one further axis for each unknown that is not determined and so is summed
/// over. A quotient is two more unknowns and one more equation: dividend = divisor * q + r.
class Inversion {
 public:
  Inversion(const View& view, const Shape& own, const Shape& source)
      : unknowns_(own), axes_(source) {
    std::vector<Index> identity(own.size());
    for (size_t i = 0; i < own.size(); ++i) identity[i] = own[i] == 1 ? Index{} : coordinate(i);
    std::vector<Index> coordinates = view.coordinates;
    for (Index& index : coordinates) {
      index = without_quotients(algebra::substitute(index, identity, own));
    }
    solutions_.resize(unknowns_.size());
    for (size_t axis = 0; axis < source.size(); ++axis) {
      solve(coordinates[axis], source[axis] == 1 ? Index{} : coordinate(axis));
    }
    for (size_t i = divisions_.size(); i-- > 0;) solve(divisions_[i], {});
    for (size_t i = 0; i < own.size(); ++i) {
      inverse_.coordinates.push_back(solutions_[i] ? *solutions_[i] : summed(i));
    }
    for (const Index& condition : view.conditions) {
      require(algebra::substitute(condition, inverse_.coordinates, axes_));
    }
  }

  /// The source's axes, and then those to sum over.
  [[nodiscard]] const Shape& axes() const { return axes_; }
  [[nodiscard]] const View& inverse() const { return inverse_; }

 private:
  Index add_unknown(int64_t extent) {
    unknowns_.push_back(extent);
    return coordinate(unknowns_.size() - 1);
  }

  Index without_quotients(const Index& index) {
    Index linear = algebra::number(index.constant);
    for (const IndexTerm& term : index.terms) {
      linear = algebra::add(linear,
                            term.quotient ? quotient_for(term.quotient) : coordinate(term.variable),
                            term.coefficient);
    }
    return linear;
  }

  Index quotient_for(const std::shared_ptr<const IndexQuotient>& division) {
    const Index whole = {0, {{1, -1, division}}};
    for (const auto& [known, quotient] : quotients_) {
      if (algebra::compare(known, whole) == 0) return quotient;
    }
    const auto [least, most] = algebra::interval(whole, unknowns_);
    const Index dividend = without_quotients(division->dividend);
    const Index quotient = affine(add_unknown(most - least + 1), 1, least);
    divisions_.push_back(algebra::add(algebra::add(dividend, quotient, -division->divisor),
                                      add_unknown(division->divisor), -1));
    return quotients_.emplace_back(whole, quotient).second;
  }

  Index summed(size_t unknown) {
    if (unknowns_[unknown] == 1) return solutions_[unknown].emplace();
    axes_.push_back(unknowns_[unknown]);
    return solutions_[unknown].emplace(coordinate(axes_.size() - 1));
  }

  void require(const Index& condition) {
    if (algebra::interval(condition, axes_).least < 0) inverse_.conditions.push_back(condition);
  }

  [[nodiscard]] int64_t span_of(const IndexTerm& term) const {
    return std::abs(term.coefficient) * (unknowns_[term.variable] - 1);
  }

  /// The open terms that are digits of a mixed radix, the least first. Of two that overlap, the
  /// shorter is summed over.
  std::vector<IndexTerm> digits_of(const Index& linear) {
    std::vector<IndexTerm> digits = linear.terms;
    for (const IndexTerm& term : digits) {
      if (unknowns_[term.variable] == 1) summed(term.variable);
    }
    std::ranges::stable_sort(digits, {},
                             [](const IndexTerm& term) { return std::abs(term.coefficient); });
    for (;;) {
      std::erase_if(digits,
                    [&](const IndexTerm& term) { return solutions_[term.variable].has_value(); });
      int64_t span = 0;
      const auto overlapping = std::ranges::find_if(digits, [&](const IndexTerm& term) {
        return std::exchange(span, span + span_of(term)) >= std::abs(term.coefficient);
      });
      if (overlapping == digits.end()) return digits;
      summed(
          std::ranges::min_element(digits.begin(), overlapping + 1, {}, [&](const IndexTerm& term) {
            return unknowns_[term.variable];
          })->variable);
    }
  }

  void solve(const Index& linear, const Index& value) {
    const std::vector<IndexTerm> digits = digits_of(linear);
    Index rest = algebra::add(value, algebra::number(linear.constant), -1);
    for (const IndexTerm& term : linear.terms) {
      if (const std::optional<Index>& known = solutions_[term.variable]) {
        rest = algebra::add(rest, *known, -term.coefficient);
      } else if (term.coefficient < 0) {
        rest.constant += span_of(term);  // Its digit counts from the other end.
      }
    }
    for (size_t i = digits.size(); i-- > 0;) {
      const int64_t stride = std::abs(digits[i].coefficient);
      const Index digit = algebra::floor_divide(rest, stride, axes_);
      const Index mirrored = affine(digit, -1, unknowns_[digits[i].variable] - 1);
      require(digit);
      require(mirrored);
      solutions_[digits[i].variable] = digits[i].coefficient > 0 ? digit : mirrored;
      rest = algebra::add(rest, digit, -stride);
    }
    require(rest);
    require(affine(rest, -1, 0));
  }

  Shape unknowns_;
  Shape axes_;
  std::vector<std::pair<Index, Index>> quotients_;
  std::vector<Index> divisions_;  ///< Each is zero.
  std::vector<std::optional<Index>> solutions_;
  View inverse_;
};

/// Whether a pending array may vary along an axis, as far as a few nodes show.
bool may_vary(const Array& x, int axis, int depth = 8) {
  const auto [node, operands] = lazy::origin_of(x);
  if (x.shape()[axis] == 1 || node.kind == NodeKind::constant || node.kind == NodeKind::scalar)
    return false;
  if (depth == 0) return true;
  if (node.kind == NodeKind::map) {
    return std::any_of(operands.begin(), operands.begin() + operand_count(node),
                       [&](const Array& operand) { return may_vary(operand, axis, depth - 1); });
  }
  const std::optional<View> view = lazy::view_behind(x);
  if (!view || node.kind != NodeKind::view) return true;
  const auto uses_axis = [&](const Index& index) {
    bool uses = false;
    algebra::for_each_term(index, [&](const IndexTerm& term) { uses |= term.variable == axis; });
    return uses;
  };
  for (int from = 0; from < operands[0].ndim(); ++from) {
    if (uses_axis(view->coordinates[from]) && may_vary(operands[0], from, depth - 1)) return true;
  }
  return std::ranges::any_of(view->conditions, uses_axis);
}

Array positions_along(int axis, const Shape& shape, Device device) {
  return view_of(lazy::iota(shape[axis], DType::int64, device), shape, {{coordinate(axis)}});
}

}  // namespace

Array transpose_view(const View& view, const Shape& source, const Array& cotangent) {
  const Inversion inversion(view, cotangent.shape(), source);
  Array terms = view_of(cotangent, inversion.axes(), inversion.inverse());
  std::vector<int> summed(terms.ndim() - source.size());
  std::iota(summed.begin(), summed.end(), source.size());
  return summed.empty() ? terms : sum(terms, summed);
}

Array transpose_gather(const Shape& source, const Array& indices, int axis,
                       const Array& cotangent) {
  const Device device = cotangent.device();
  const int rank = indices.ndim();
  Shape one_each = source;
  one_each[axis] = 1;
  if (indices.shape() == one_each) {
    // This gather changes no index. It raises the fault for one that is out of range.
    const Array checked = lazy::gather(positions_along(axis, source, device), indices, axis);
    return where(positions_along(axis, source, device) == checked, cotangent, 0);
  }
  // The axes along which the index stays the same move as whole rows.
  std::vector<int> in_rows;
  Array index = indices;
  for (int other = 0; other < rank; ++other) {
    if (other == axis || source[other] == 1 || may_vary(indices, other)) continue;
    in_rows.push_back(other);
    index = slice_axis(index, other, 0, 1);
  }
  std::vector<int> order = other_axes(in_rows, rank);
  Array flat = zeros_like(index);
  int64_t count = 1;
  for (const int each : order) {
    if (each != axis && source[each] == 1) continue;
    flat = (flat * source[each]) +
           (each == axis ? index : positions_along(each, index.shape(), device));
    count *= source[each];
  }
  flat = where((index >= 0) & (index < source[axis]), flat, count);
  order.insert(order.end(), in_rows.begin(), in_rows.end());
  const int64_t width = element_count(source) / count;
  const Array rows = lazy::reshape(permute_dims(cotangent, order), {index.size(), width});
  const Array wide = widen(rows).array();
  const Array sums = scatter_add(zeros({count, width}, wide.dtype(), device),
                                 lazy::reshape(flat, {index.size()}), wide);
  Shape arranged;
  for (const int each : order) arranged.push_back(source[each]);
  return moveaxis(lazy::reshape(astype(sums, rows.dtype()), arranged), other_axes({}, rank), order);
}

}  // namespace samebits::transform
