#include "ops/spectral.h"

#include <samebits/linalg.h>

#include "ops/views.h"

namespace samebits::ops {
namespace {

int precision_of(const Array& x) { return real_dtype(x.dtype()) == DType::float64 ? 53 : 24; }

Array adjoint(const Array& x) { return conj(matrix_transpose(x)); }

Array frobenius(const Array& x) { return linalg::matrix_norm(x, kKeepDims); }

/// `x / size`, for a size that is 0 only if `x` is.
Array divided(const Array& x, const Array& size) { return x / where(size == 0, 1, size); }

/// A matrix with no more columns than rows and no element above 1, and what it was divided by.
std::pair<Array, Array> scaled(const Array& x) {
  const Array tall = x.shape().back() > x.shape()[x.ndim() - 2] ? matrix_transpose(x) : x;
  const Array scale = max(abs(tall), {-2, -1}, kKeepDims);
  return {divided(tall, scale), scale};
}

/// The square matrix of the polar decomposition, which has the singular values of `x` as its
/// eigenvalues. Each Newton-Schulz step takes a small singular value half as far again toward 1, so
/// those that never arrive are below the rounding error.
Array stretch_of(const Array& x) {
  Array rotation = divided(x, frobenius(x));
  for (int step = 0; step < (2 * precision_of(x)) + 8; ++step) {
    rotation = (1.5 * rotation) - (0.5 * matmul(rotation, matmul(adjoint(rotation), rotation)));
  }
  return matmul(adjoint(rotation), x);
}

}  // namespace

Array inverse(const Array& x) {
  const int64_t side = x.shape().back();
  const int down = x.ndim() - 2;
  const int across = x.ndim() - 1;
  const Array rows = expand_dims(arange(side, {}, x.device()), 1);
  const Array identity = broadcast_to(eye(side, side, 0, x.dtype(), x.device()), x.shape());
  Array both = concat({x, identity}, across);
  for (int64_t k = 0; k < side; ++k) {
    const Array sizes = where(rows >= k, abs(slice_axis(both, across, k, 1)), -1);
    const Array pivot = argmax(sizes, down, kKeepDims);
    const Array chosen = take_along_axis(both, pivot, down);
    const Array unit = chosen / slice_axis(chosen, across, k, 1);
    both = where(rows == pivot, slice_axis(both, down, k, 1), both);
    both = where(rows == k, unit, both - (slice_axis(both, across, k, 1) * unit));
  }
  return slice_axis(both, across, side, side);
}

// Squaring the Gram matrix doubles each gap between its eigenvalues, until it projects onto those
// that equal the largest but for rounding.
Array largest_singular_value(const Array& x) {
  const auto [tall, scale] = scaled(x);
  Array projector = tall;
  for (int step = 0; step < precision_of(x) + 4; ++step) {
    projector = matmul(adjoint(projector), projector);
    projector = divided(projector, frobenius(projector));
  }
  return frobenius(matmul(tall, projector)) * scale;
}

Array smallest_singular_value(const Array& x) {
  const auto [tall, scale] = scaled(x);
  const Array largest = largest_singular_value(inverse(stretch_of(tall)));
  return where(isfinite(largest), reciprocal(largest), 0) * scale;
}

Array sum_of_singular_values(const Array& x) {
  const auto [tall, scale] = scaled(x);
  return expand_dims(abs(linalg::trace(stretch_of(tall))), {-2, -1}) * scale;
}

}  // namespace samebits::ops
