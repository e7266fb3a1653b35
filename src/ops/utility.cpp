#include <samebits/utility.h>

#include <algorithm>

#include "graph/lazy.h"
#include "ops/views.h"

namespace samebits {

using namespace ops;

namespace {

/// What `diff` joins to an end of an axis of `x`.
Array end_piece(const Operand& piece, const Array& x, int axis) {
  Shape shape = x.shape();
  shape[axis] = 1;
  if (const Scalar* const scalar = piece.scalar()) {
    return full(shape, *scalar, result_type(x.dtype(), *scalar), x.device());
  }
  return piece.array().ndim() == 0 ? broadcast_to(piece.array(), shape) : piece.array();
}

}  // namespace

std::vector<Array> meshgrid(const std::vector<Array>& arrays, std::string_view indexing) {
  if (indexing != "xy" && indexing != "ij") {
    fail(ErrorKind::value, "meshgrid", fmt::format("there is no indexing \"{}\"", indexing),
         R"(use "xy" or "ij")");
  }
  const bool swaps = indexing == "xy" && arrays.size() > 1;
  std::vector<Array> grids;
  for (size_t i = 0; i < arrays.size(); ++i) {
    require_same_device("meshgrid", arrays.front(), arrays[i]);
    Shape shape(arrays.size(), 1);
    shape[swaps && i < 2 ? 1 - i : i] = arrays[i].size();
    grids.push_back(reshape(arrays[i], shape));
  }
  return broadcast_arrays(grids);
}

Array diff(const Array& x, int axis, int64_t n, const std::optional<Operand>& prepend,
           const std::optional<Operand>& append) {
  if (n < 0) {
    fail(ErrorKind::value, "diff", fmt::format("n is {}", n), "give an n of 0 or more");
  }
  const int along = resolve_axis("diff", axis, x.ndim());
  std::vector<Array> pieces = {x};
  if (prepend) pieces.insert(pieces.begin(), end_piece(*prepend, x, along));
  if (append) pieces.push_back(end_piece(*append, x, along));
  Array result = concat(pieces, along);
  const int64_t extent = result.shape()[along];
  if (n >= extent) return slice_axis(result, along, 0, 0);
  for (int64_t left = extent - 1; left >= extent - n; --left) {
    const Array earlier = slice_axis(result, along, 0, left);
    const Array later = slice_axis(result, along, 1, left);
    result = result.dtype() == DType::bool_ ? later != earlier : later - earlier;
  }
  return result;
}

Array count_nonzero(const Array& x, const Axes& axes, bool keepdims) {
  return sum(astype(x, DType::bool_), resolve_axes("count_nonzero", axes, x.ndim()), keepdims);
}

Array as_strided(const Array& x, const Shape& shape, const std::vector<int64_t>& strides,
                 int64_t offset) {
  constexpr Name kName = "as_strided";
  require_shape(kName, shape);
  if (strides.size() != shape.size()) {
    fail(ErrorKind::value, kName,
         fmt::format("{} strides are given for shape {}", strides.size(), shape_text(shape)),
         "give one stride for each axis");
  }
  if (std::ranges::count(shape, 0) != 0) return zeros(shape, x.dtype(), x.device());
  Index position = {offset, {}};
  int64_t least = offset;
  int64_t greatest = offset;
  int64_t dense_stride = 1;
  bool is_dense = true;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    is_dense = is_dense && strides[axis] == dense_stride;
    dense_stride = multiply_extents(kName, dense_stride, shape[axis]);
    if (strides[axis] == 0) continue;
    int64_t& end = strides[axis] < 0 ? least : greatest;
    end = add_extents(kName, end, multiply_extents(kName, strides[axis], shape[axis] - 1));
    position = sum_of(affine(coordinate(axis), strides[axis], 0), position);
  }
  if (least < 0 || greatest >= x.size()) {
    fail(ErrorKind::index, kName,
         fmt::format("the view reaches from {} to {} in an array of {} elements", least, greatest,
                     x.size()),
         "keep every position within the array");
  }
  if (is_dense && dense_stride == x.size()) return reshape(x, shape);
  return view_of(reshape(x, {x.size()}), shape, {{position}, {}});
}

Array detail::unshared(const Array& x) {
  return reshape(lazy::view(reshape(x, {x.size()}), {x.size()}, identity_view(1)), x.shape());
}

}  // namespace samebits
