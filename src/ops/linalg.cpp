// Products, diagonals and norms, on top of the public operations.

#include <samebits/linalg.h>

#include <algorithm>
#include <cmath>

#include "ops/rules.h"
#include "ops/spectral.h"
#include "ops/views.h"

namespace samebits {

using namespace ops;

namespace {

void append_extents(Shape& shape, const Array& x, const std::vector<int>& axes) {
  for (const int axis : axes) shape.push_back(x.shape()[axis]);
}

/// `x` as a matrix whose columns run through `axes`.
Array as_rows(const Array& x, const std::vector<int>& axes) {
  const Array rows = merge_at_end(x, axes);
  return matrix_transpose(merge_at_end(rows, other_axes({rows.ndim() - 1}, rows.ndim())));
}

/// Both operands with their vectors on the last axis.
std::pair<Array, Array> vectors(Name name, const Array& a, const Array& b, int axis) {
  require_same_device(name, a, b);
  const Array left = moveaxis(a, resolve_axis(name, axis, a.ndim()), -1);
  const Array right = moveaxis(b, resolve_axis(name, axis, b.ndim()), -1);
  if (left.shape().back() != right.shape().back() ||
      !broadcast_together(left.shape(), right.shape())) {
    fail(ErrorKind::value, name,
         fmt::format("shapes {} and {} do not align along axis {}", shape_text(a.shape()),
                     shape_text(b.shape()), axis),
         "make the extents of that axis equal, and let the other axes broadcast");
  }
  return {left, right};
}

Array without_halves(const Array& x) { return is_half(x.dtype()) ? astype(x, DType::float32) : x; }

Array without_integers(const Array& x) {
  return is_integer(x.dtype()) || x.dtype() == DType::bool_ ? astype(x, DType::float32) : x;
}

/// The norm that a function of spectral.h computes. That of an empty matrix is 0.
Array spectral_norm(Array (*function)(const Array&), const Array& x, bool keepdims) {
  if (x.size() == 0) return linalg::matrix_norm(x, keepdims);
  const Array values = without_integers(x);
  const Array norms = astype(function(without_halves(values)), real_dtype(values.dtype()));
  return keepdims ? norms : squeeze(norms, {-2, -1});
}

/// The largest or the smallest of magnitudes. The largest of none is 0.
Array extreme(const Array& sizes, bool largest, const Axes& axes, bool keepdims) {
  if (!largest) return min(sizes, axes, keepdims);
  return sizes.size() == 0 ? sum(sizes, axes, keepdims) : max(sizes, axes, keepdims);
}

Array norm_of(const Array& sizes, const Axes& axes, bool keepdims, double order) {
  if (std::isinf(order)) return extreme(sizes, order > 0, axes, keepdims);
  if (order == 0) return sum(sizes != 0, axes, keepdims);
  if (order == 1) return sum(sizes, axes, keepdims);
  const Array total = sum(order == 2 ? square(sizes) : pow(sizes, order), axes, keepdims);
  if (order == 2) return with_slope_of_norm(sqrt(total), total);
  return derived_like(pow(total, 1 / order),
                      [&] { return pow(where(total == 0, 1, total), 1 / order); });
}

}  // namespace

Array tensordot(const Array& a, const Array& b, int count) {
  if (count < 0 || count > std::min(a.ndim(), b.ndim())) {
    fail(ErrorKind::value, "tensordot",
         fmt::format("shapes {} and {} do not have {} axes to contract", shape_text(a.shape()),
                     shape_text(b.shape()), count),
         "give a count from 0 to the smaller rank");
  }
  const std::vector<int> first = other_axes({}, count);
  std::vector<int> last = first;
  for (int& axis : last) axis -= count;
  return tensordot(a, b, last, first);
}

Array tensordot(const Array& a, const Array& b, const std::vector<int>& a_axes,
                const std::vector<int>& b_axes) {
  constexpr Name kName = "tensordot";
  require_same_device(kName, a, b);
  const std::vector<int> left = resolve_axes(kName, a_axes, a.ndim());
  const std::vector<int> right = resolve_axes(kName, b_axes, b.ndim());
  Shape left_depth;
  Shape right_depth;
  append_extents(left_depth, a, left);
  append_extents(right_depth, b, right);
  if (left_depth != right_depth) {
    fail(ErrorKind::value, kName,
         fmt::format("the contracted axes have the extents {} and {}", shape_text(left_depth),
                     shape_text(right_depth)),
         "name axes of equal extents, in pairs");
  }
  Shape shape;
  append_extents(shape, a, other_axes(left, a.ndim()));
  append_extents(shape, b, other_axes(right, b.ndim()));
  const Array rows = as_rows(a, left);
  const Array columns = matrix_transpose(as_rows(b, right));
  return reshape(left.empty() ? rows * columns : matmul(rows, columns), shape);
}

Array vecdot(const Array& a, const Array& b, int axis) {
  const auto [left, right] = vectors("vecdot", a, b, axis);
  return squeeze(matmul(expand_dims(conj(left), -2), expand_dims(right, -1)), {-2, -1});
}

namespace linalg {

Array cross(const Array& a, const Array& b, int axis) {
  const auto [left, right] = vectors("cross", a, b, axis);
  if (left.shape().back() != 3) {
    fail(ErrorKind::value, "cross",
         fmt::format("the vectors have {} elements", left.shape().back()), "give vectors of 3");
  }
  const DType dtype = common_dtype("cross", a.dtype(), b.dtype());
  if (dtype == DType::bool_) fail_dtype("cross", dtype, "a numeric dtype");
  const std::vector<Array> u = unstack(without_halves(astype(left, dtype)), -1);
  const std::vector<Array> v = unstack(without_halves(astype(right, dtype)), -1);
  const auto minor = [&](int i, int j) { return astype((u[i] * v[j]) - (u[j] * v[i]), dtype); };
  return stack({minor(1, 2), minor(2, 0), minor(0, 1)}, axis);
}

Array outer(const Array& a, const Array& b) {
  if (a.ndim() != 1 || b.ndim() != 1) {
    fail(ErrorKind::value, "outer",
         fmt::format("shapes {} and {} are not both vectors", shape_text(a.shape()),
                     shape_text(b.shape())),
         "flatten them with reshape, or use tensordot with no axes");
  }
  return expand_dims(a, 1) * b;
}

Array diagonal(const Array& x, int64_t offset) {
  require_rank("diagonal", x, 2);
  const size_t last = x.ndim() - 2;
  const int64_t rows = x.shape()[last];
  const int64_t columns = x.shape()[last + 1];
  const int64_t above = std::clamp<int64_t>(offset, 0, columns);
  const int64_t below = -std::clamp<int64_t>(offset, -rows, 0);
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  shape.back() = std::min(rows - below, columns - above);
  View view = identity_view(last);
  view.coordinates.push_back(affine(coordinate(last), 1, below));
  view.coordinates.push_back(affine(coordinate(last), 1, above));
  return view_of(x, shape, view);
}

Array trace(const Array& x, int64_t offset, std::optional<DType> dtype) {
  require_rank("trace", x, 2);
  return sum(diagonal(x, offset), -1, false, dtype);
}

Array matrix_power(const Array& x, int64_t exponent) {
  constexpr Name kName = "matrix_power";
  require_rank(kName, x, 2);
  const int64_t side = x.shape().back();
  if (x.shape()[x.ndim() - 2] != side) {
    fail(ErrorKind::value, kName, fmt::format("shape {} is not square", shape_text(x.shape())),
         "make the last two extents equal");
  }
  if (exponent == 0) return broadcast_to(eye(side, side, 0, x.dtype(), x.device()), x.shape());
  Array power = x;
  if (exponent < 0) {
    const Array values = without_integers(x);
    power = astype(inverse(without_halves(values)), values.dtype());
  }
  for (std::optional<Array> result;; power = matmul(power, power)) {
    if (exponent % 2 != 0) result = result ? matmul(*result, power) : power;
    exponent /= 2;
    if (exponent == 0) return *result;
  }
}

Array vector_norm(const Array& x, const Axes& axes, bool keepdims, double order) {
  const std::vector<int> along = resolve_axes("vector_norm", axes, x.ndim());
  if (std::isnan(order)) {
    fail(ErrorKind::value, "vector_norm", "the order is NaN", "give a number or an infinity");
  }
  const Array sizes = abs(without_integers(x));
  return astype(norm_of(without_halves(sizes), along, keepdims, order), sizes.dtype());
}

Array matrix_norm(const Array& x, bool keepdims, std::optional<double> order) {
  require_rank("matrix_norm", x, 2);
  if (!order) return vector_norm(x, {-2, -1}, keepdims);
  if (*order == 2) return spectral_norm(largest_singular_value, x, keepdims);
  if (*order == -2) return spectral_norm(smallest_singular_value, x, keepdims);
  if (std::abs(*order) != 1 && !std::isinf(*order)) {
    fail(ErrorKind::value, "matrix_norm", fmt::format("there is no norm of order {}", *order),
         "give an order of 1, 2 or inf, or the negative of one");
  }
  const Array sums = vector_norm(x, std::isinf(*order) ? -1 : -2, kKeepDims, 1);
  return extreme(sums, *order > 0, {-2, -1}, keepdims);
}

Array nuclear_norm(const Array& x, bool keepdims) {
  require_rank("matrix_norm", x, 2);
  return spectral_norm(sum_of_singular_values, x, keepdims);
}

}  // namespace linalg
}  // namespace samebits
