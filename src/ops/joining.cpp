// Operations that put arrays side by side, and those that cut one apart.

#include <samebits/ops.h>

#include <algorithm>
#include <span>

#include "graph/exporting.h"
#include "graph/lazy.h"
#include "ops/scalars.h"
#include "ops/views.h"

namespace samebits {

using namespace ops;

namespace {

/// Each section is an array of its own, so a count that only an empty axis allows is refused.
constexpr int64_t kMostSections = int64_t{1} << 24;

/// Moves an axis of `view`, `extent` long, to `start` in an axis that is `total` long.
void place(View& view, size_t axis, int64_t start, int64_t extent, int64_t total) {
  const bool may_vary = lazy::Exporting::has_open_sizes();
  view.coordinates[axis].constant = -start;
  if (start > 0 || may_vary) view.conditions.push_back(view.coordinates[axis]);
  if (start + extent < total || may_vary) {
    view.conditions.push_back(affine(coordinate(axis), -1, start + extent - 1));
  }
}

/// An array at its place in the result of a concatenation, which ends before `end`.
struct Part {
  Array placed;
  int64_t end;
};

/// A balanced tree of selections, so that the depth is logarithmic.
Array join_parts(std::vector<Part> parts, int axis) {
  while (parts.size() > 1) {
    std::vector<Part> joined;
    for (size_t i = 0; i + 1 < parts.size(); i += 2) {
      const Index before_end = affine(coordinate(axis), -1, parts[i].end - 1);
      joined.push_back(
          {choose({before_end}, parts[i].placed, parts[i + 1].placed), parts[i + 1].end});
    }
    if (parts.size() % 2 != 0) joined.push_back(parts.back());
    parts = std::move(joined);
  }
  return parts.front().placed;
}

void require_some(Name name, const std::vector<Array>& arrays) {
  if (arrays.empty()) fail(ErrorKind::value, name, "there are no arrays", "give at least one");
}

Shape joined_shape(Name name, const std::vector<Array>& arrays, int axis) {
  Shape shape = arrays.front().shape();
  for (const Array& x : std::span(arrays).subspan(1)) {
    require_same_device(name, arrays.front(), x);
    Shape others = x.shape();
    if (others.size() == shape.size()) others[axis] = shape[axis];
    if (others != shape) {
      fail(ErrorKind::value, name,
           fmt::format("shapes {} and {} cannot be joined along axis {}",
                       shape_text(arrays.front().shape()), shape_text(x.shape()), axis),
           "make the arrays agree in every other axis");
    }
    shape[axis] = add_extents(name, shape[axis], x.shape()[axis]);
  }
  return shape;
}

Array join(Name name, const std::vector<Array>& arrays, int axis) {
  const Shape shape = joined_shape(name, arrays, axis);
  const DType dtype = result_type(std::vector<Operand>(arrays.begin(), arrays.end()));
  std::vector<Part> parts;
  int64_t start = 0;
  for (const Array& x : arrays) {
    if (x.size() == 0) continue;
    View view = identity_view(shape.size());
    place(view, axis, start, x.shape()[axis], shape[axis]);
    start += x.shape()[axis];
    parts.push_back({view_of(astype(x, dtype), shape, view), start});
  }
  if (parts.empty()) return zeros(shape, dtype, arrays.front().device());
  return join_parts(std::move(parts), axis);
}

void require_section_count(Name name, int64_t count) {
  if (count <= kMostSections) return;
  fail(ErrorKind::value, name,
       fmt::format("{} arrays are more than the limit of {}", count, kMostSections),
       "keep the data in one array, and index or reshape it");
}

}  // namespace

Array pad(const Array& x, const std::vector<PadWidth>& widths, Scalar constant_values) {
  Shape shape = x.shape();
  if (widths.size() != shape.size() && widths.size() != 1) {
    fail(ErrorKind::value, "pad",
         fmt::format("{} widths are given for shape {}", widths.size(), shape_text(shape)),
         "give one (before, after) pair for each axis, or one for them all");
  }
  View view = identity_view(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto [before, after] = widths[axis % widths.size()];
    if (before < 0 || after < 0) {
      fail(ErrorKind::value, "pad", fmt::format("the width ({}, {}) is negative", before, after),
           "give widths of 0 or more; slicing removes elements");
    }
    shape[axis] = add_extents("pad", shape[axis], add_extents("pad", before, after));
    place(view, axis, before, x.shape()[axis], shape[axis]);
  }
  Array border = fill("pad", constant_values, x.dtype(), shape, x.device());
  if (x.size() == 0) return border;
  Array placed = view_of(x, shape, view);
  const bool is_real = constant_values.kind() != Scalar::Kind::complex;
  if (is_real && bits_of(constant_values, x.dtype()) == 0) return placed;
  return choose(std::move(view.conditions), placed, border);
}

Array concat(const std::vector<Array>& arrays, std::optional<int> axis) {
  require_some("concat", arrays);
  if (axis) return join("concat", arrays, resolve_axis("concat", *axis, arrays.front().ndim()));
  std::vector<Array> flat = arrays;
  for (Array& x : flat) x = lazy::reshape(x, {x.size()});
  return join("concat", flat, 0);
}

Array stack(const std::vector<Array>& arrays, int axis) {
  require_some("stack", arrays);
  const Shape& shape = arrays.front().shape();
  const int along = resolve_axis("stack", axis, arrays.front().ndim() + 1);
  std::vector<Array> layers = arrays;
  for (Array& x : layers) {
    if (x.shape() != shape) {
      fail(ErrorKind::value, "stack",
           fmt::format("shapes {} and {} differ", shape_text(shape), shape_text(x.shape())),
           "give arrays of one shape, or use concat");
    }
    x = expand_dims(x, along);
  }
  return join("stack", layers, along);
}

std::vector<Array> unstack(const Array& x, int axis) {
  const int along = resolve_axis("unstack", axis, x.ndim());
  require_section_count("unstack", x.shape()[along]);
  std::vector<Subscript> subscripts(along + 1, Slice{});
  std::vector<Array> layers;
  for (int64_t i = 0; i < x.shape()[along]; ++i) {
    subscripts.back() = i;
    layers.push_back(get_item(x, subscripts));
  }
  return layers;
}

std::vector<Array> split(const Array& x, int64_t sections, int axis) {
  const int along = resolve_axis("split", axis, x.ndim());
  const int64_t extent = x.shape()[along];
  if (sections <= 0 || extent % sections != 0) {
    fail(ErrorKind::value, "split",
         fmt::format("an extent of {} does not divide into {} equal sections", extent, sections),
         "give a positive count that divides the extent, or the positions at which to cut");
  }
  require_section_count("split", sections);
  const int64_t length = extent / sections;
  std::vector<Array> parts;
  parts.reserve(sections);
  for (int64_t i = 0; i < sections; ++i) parts.push_back(slice_axis(x, along, i * length, length));
  return parts;
}

std::vector<Array> split_at(const Array& x, const std::vector<int64_t>& positions, int axis) {
  std::vector<Subscript> subscripts(resolve_axis("split", axis, x.ndim()) + 1, Slice{});
  std::vector<Array> parts;
  Slice part;
  for (size_t i = 0; i <= positions.size(); ++i) {
    part = {part.stop, i < positions.size() ? std::optional(positions[i]) : std::nullopt};
    subscripts.back() = part;
    parts.push_back(get_item(x, subscripts));
  }
  return parts;
}

}  // namespace samebits
