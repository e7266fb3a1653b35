// Reading at positions that come from data.

#include "ops/gather.h"

#include <samebits/ops.h>

#include <algorithm>

#include "graph/exporting.h"
#include "graph/tape.h"
#include "ops/reads.h"
#include "ops/views.h"
#include "ops/word.h"

namespace samebits {

using namespace ops;

namespace {

void require_indices(Name name, const Array& x, const Array& indices) {
  require_same_device(name, x, indices);
  if (is_integer(indices.dtype())) return;
  fail(ErrorKind::index, name,
       fmt::format("an array of {} cannot be an index", name_of(indices.dtype())),
       indices.dtype() == DType::bool_ ? "select by a mask with x[mask] or where"
                                       : "convert it to an integer dtype with astype");
}

/// The indices as int64 at `shape`, with negative ones counted from the end. One that is out of
/// range stays so: a uint64 from 2^63 on becomes negative.
Word positions(const Array& indices, const Shape& shape, int64_t extent) {
  Word position(astype(broadcast_to(indices, shape), DType::int64));
  if (is_unsigned_integer(indices.dtype())) return position;
  return select(position < 0, position + position.parameter(extent), position);
}

Shape index_shape(Name name, const std::vector<Array>& indices) {
  Shape shape;
  for (const Array& index : indices) {
    if (!broadcast_together(shape, index.shape())) {
      fail(ErrorKind::index, name,
           fmt::format("index arrays of shapes {} and {} do not broadcast", shape_text(shape),
                       shape_text(index.shape())),
           "counting from the last axis, make each pair of extents equal, or one of them 1");
    }
    shape = common_shape(name, shape, index.shape());
  }
  return shape;
}

}  // namespace

IndexedAxes::IndexedAxes(Name name, const Array& x, std::vector<Array> arrays, int first_axis)
    : indices(std::move(arrays)) {
  for (const Array& index : indices) require_indices(name, x, index);
  const auto first = x.shape().begin() + first_axis;
  before.assign(x.shape().begin(), first);
  extents.assign(first, first + std::ssize(indices));
  after.assign(first + std::ssize(indices), x.shape().end());
  middle = index_shape(name, indices);
}

Shape IndexedAxes::with(const Shape& axes) const {
  Shape shape = before;
  shape.insert(shape.end(), axes.begin(), axes.end());
  shape.insert(shape.end(), after.begin(), after.end());
  return shape;
}

Word IndexedAxes::flat_positions(const Shape& shape) const {
  Word flat = positions(indices[0], shape, extents[0]);
  if (indices.size() == 1) return flat;
  const auto is_within = [](const Word& position, int64_t extent) {
    return (position >= 0) & (position < position.parameter(extent));
  };
  Word is_valid = is_within(flat, extents[0]);
  for (size_t i = 1; i < indices.size(); ++i) {
    const Word position = positions(indices[i], shape, extents[i]);
    is_valid = is_valid & is_within(position, extents[i]);
    flat = (flat * flat.parameter(extents[i])) + position;
  }
  return select(is_valid, flat, -1);
}

void ops::require_elements(Name name, const Array& x, const Shape& result) {
  if (x.size() != 0 || std::ranges::count(result, 0) != 0) return;
  fail(ErrorKind::index, name,
       fmt::format("every index is out of range for shape {}", shape_text(x.shape())),
       "index an array that has elements");
}

Array ops::gather_axes(Name name, const Array& x, const std::vector<Array>& indices,
                       int first_axis) {
  const IndexedAxes axes(name, x, indices, first_axis);
  const Shape& before = axes.before;
  const Shape& extents = axes.extents;
  Shape middle = axes.middle;
  const Shape result = axes.with(middle);
  const bool is_in_formula = std::ranges::any_of(indices, lazy::unknowns_of);
  if (x.size() == 0 && element_count(result) > 0 && is_in_formula) {
    // Every index is out of range, but a formula may never take this branch.
    const Array outside = (axes.flat_positions(middle) | -1).array();
    const Array table = zeros(axes.with({1}), x.dtype(), x.device());
    return gather_axes(name, table, {astype(outside, DType::uint64)}, first_axis);
  }
  require_elements(name, x, result);
  if (middle.empty()) middle = {1};
  const Shape shape = axes.with(middle);

  // The source is broadcast along all the index axes but one. Sparing the longest keeps it
  // smallest. That is the last of equals, and the last of sizes that may change.
  const auto longest = lazy::Exporting::has_open_sizes() ? middle.end() - 1
                                                         : std::ranges::minmax_element(middle).max;
  const int axis = first_axis + static_cast<int>(longest - middle.begin());
  Shape source_shape = shape;
  // A gradient has the source's shape, so there the gather itself does the broadcasting.
  if (tape::is_recording()) std::fill_n(source_shape.begin() + first_axis, middle.size(), 1);
  source_shape[axis] = element_count(extents);
  View source_view = identity_view(before.size());
  source_view.coordinates.push_back(coordinate(axis));
  for (size_t i = shape.size() - axes.after.size(); i < shape.size(); ++i) {
    source_view.coordinates.push_back(coordinate(i));
  }
  const Array merged = lazy::reshape(x, axes.with({source_shape[axis]}));
  const Array source = view_of(merged, source_shape, source_view);

  View index_view;
  for (size_t i = 0; i < middle.size(); ++i) {
    index_view.coordinates.push_back(coordinate(before.size() + i));
  }
  const auto spread = [&](const Word& index) { return view_of(index.array(), shape, index_view); };
  Array flat = spread(axes.flat_positions(middle));
  for (size_t i = 0; is_in_formula && indices.size() > 1 && i < indices.size(); ++i) {
    flat = with_component(flat, spread(positions(indices[i], middle, extents[i])), extents[i]);
  }
  return lazy::reshape(lazy::gather(source, flat, axis), result);
}

Array take(const Array& x, const Array& indices, std::optional<int> axis) {
  if (!axis) return gather_axes("take", lazy::reshape(x, {x.size()}), {indices}, 0);
  return gather_axes("take", x, {indices}, resolve_axis("take", *axis, x.ndim()));
}

Array take_along_axis(const Array& x, const Array& indices, int axis) {
  constexpr Name kName = "take_along_axis";
  const int along = resolve_axis(kName, axis, x.ndim());
  require_indices(kName, x, indices);
  if (indices.ndim() != x.ndim()) {
    fail(ErrorKind::value, kName,
         fmt::format("shapes {} and {} differ in rank", shape_text(x.shape()),
                     shape_text(indices.shape())),
         "give the indices as many axes as the array, with expand_dims or keepdims");
  }
  Shape source_shape = x.shape();
  source_shape[along] = indices.shape()[along];
  const Shape shape = common_shape(kName, source_shape, indices.shape());
  require_elements(kName, x, shape);
  source_shape = tape::is_recording() ? x.shape() : shape;
  source_shape[along] = x.shape()[along];
  return lazy::gather(broadcast_to(x, source_shape),
                      positions(indices, shape, x.shape()[along]).array(), along);
}

}  // namespace samebits
