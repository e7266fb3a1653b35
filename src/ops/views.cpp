#include "ops/views.h"

#include <samebits/ops.h>

#include <algorithm>

#include "graph/lazy.h"
#include "ops/word.h"

namespace samebits::ops {
namespace {

bool is_identity(const View& view) {
  for (size_t axis = 0; axis < view.coordinates.size(); ++axis) {
    const Index& index = view.coordinates[axis];
    if (index.constant != 0 || index.terms.size() != 1 || index.terms[0].coefficient != 1 ||
        index.terms[0].variable != static_cast<int32_t>(axis)) {
      return false;
    }
  }
  return view.conditions.empty();
}

}  // namespace

Index coordinate(size_t axis) { return {0, {{1, static_cast<int32_t>(axis), nullptr}}}; }

Index affine(Index index, int64_t scale, int64_t offset) {
  for (IndexTerm& term : index.terms) term.coefficient *= scale;
  index.constant = (index.constant * scale) + offset;
  return index;
}

Index sum_of(Index a, const Index& b) {
  a.constant += b.constant;
  a.terms.insert(a.terms.end(), b.terms.begin(), b.terms.end());
  return a;
}

Index quotient_of(const Index& dividend, int64_t divisor) {
  if (divisor == 1) return dividend;
  return {0, {{1, -1, std::make_shared<const IndexQuotient>(IndexQuotient{dividend, divisor})}}};
}

Index remainder_of(const Index& dividend, int64_t divisor) {
  if (divisor == 1) return {};
  return sum_of(dividend, affine(quotient_of(dividend, divisor), -divisor, 0));
}

View identity_view(size_t rank) {
  View view;
  for (size_t axis = 0; axis < rank; ++axis) view.coordinates.push_back(coordinate(axis));
  return view;
}

Array view_of(const Array& x, const Shape& shape, const View& view) {
  return shape == x.shape() && is_identity(view) ? x : lazy::view(x, shape, view);
}

Array broadcast(Name name, const Array& x, const Shape& shape) {
  const Shape& from = x.shape();
  if (from == shape) return x;
  require_shape(name, shape);
  const auto stretches = [](int64_t extent, int64_t to) { return extent == to || extent == 1; };
  if (from.size() > shape.size() ||
      !std::equal(from.rbegin(), from.rend(), shape.rbegin(), stretches)) {
    fail(ErrorKind::value, name,
         fmt::format("shape {} does not broadcast to {}", shape_text(from), shape_text(shape)),
         "counting from the last axis, make each extent equal to the target's, or 1");
  }
  View view;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const size_t target = axis + shape.size() - from.size();
    view.coordinates.push_back(from[axis] == shape[target] ? coordinate(target) : Index{});
  }
  return view_of(x, shape, view);
}

Array choose(std::vector<Index> conditions, const Array& inside, const Array& outside) {
  if (conditions.empty()) return inside;
  const Array truth = lazy::constant(1, DType::bool_, {}, inside.device());
  const Word mask(lazy::view(truth, inside.shape(), {{}, std::move(conditions)}));
  return select(mask, Word(inside), Word(outside)).array();
}

Array slice_axis(const Array& x, int axis, int64_t start, int64_t count) {
  Shape shape = x.shape();
  shape[axis] = count;
  View view = identity_view(shape.size());
  view.coordinates[axis].constant = start;
  return view_of(x, shape, view);
}

Array merge_at_end(const Array& x, const std::vector<int>& axes) {
  std::vector<int> order = other_axes(axes, x.ndim());
  const size_t kept = order.size();
  order.insert(order.end(), axes.begin(), axes.end());
  const Array permuted = permute_dims(x, order);
  Shape shape = permuted.shape();
  int64_t merged = 1;
  for (; shape.size() > kept; shape.pop_back()) merged *= shape.back();
  shape.push_back(merged);
  return lazy::reshape(permuted, shape);
}

}  // namespace samebits::ops
