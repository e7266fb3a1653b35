// NumPy's subscripts.

#include <samebits/ops.h>

#include <algorithm>

#include "graph/lazy.h"
#include "ops/gather.h"
#include "ops/scalars.h"
#include "ops/views.h"

namespace samebits {

using namespace ops;

namespace {

/// The elements `start + i * step` of one axis, for i below `count`.
struct Range {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 1;
  /// The axis of the selection along which i runs. An integer subscript has none.
  std::optional<size_t> axis;
};

/// What subscripts select, taking each index array for a whole axis.
struct Selection {
  Shape shape;
  std::vector<Range> ranges;  ///< One for each axis of the array.
  std::vector<Array> indices;
  std::vector<int> indexed_axes;  ///< The axis of `shape` for each index array.
};

template <typename Kind>
bool holds(const Subscript& subscript) {
  return std::holds_alternative<Kind>(subscript);
}

Range slice_range(Name name, const Slice& slice, int64_t extent) {
  if (slice.step == 0) {
    fail(ErrorKind::value, name, "a slice has a step of 0", "give a positive or a negative step");
  }
  const bool forward = slice.step > 0;
  const int64_t least = forward ? 0 : -1;
  const int64_t most = least + extent;
  const auto resolve = [&](std::optional<int64_t> bound, int64_t otherwise) {
    if (!bound) return otherwise;
    return std::clamp(*bound < 0 ? *bound + extent : *bound, least, most);
  };
  const int64_t start = resolve(slice.start, forward ? least : most);
  const int64_t distance = resolve(slice.stop, forward ? most : least) - start;
  if (forward ? distance <= 0 : distance >= 0) return {.count = 0};
  const int64_t count = ((distance - (forward ? 1 : -1)) / slice.step) + 1;
  return {.start = start, .step = count == 1 ? 1 : slice.step, .count = count};
}

Range integer_range(Name name, int64_t position, int64_t extent, size_t axis) {
  if (position < -extent || position >= extent) {
    fail(ErrorKind::index, name,
         fmt::format("index {} is out of range for axis {} of extent {}", position, axis, extent),
         extent == 0 ? "index an axis that has elements"
                     : fmt::format("give an index from {} to {}", -extent, extent - 1));
  }
  return {.start = position < 0 ? position + extent : position};
}

/// The number of axes that no subscript names.
int64_t unnamed_axes(Name name, const Shape& shape, const std::vector<Subscript>& subscripts) {
  const int64_t ellipses = std::ranges::count_if(subscripts, holds<Ellipsis>);
  if (ellipses > 1) {
    fail(ErrorKind::index, name, fmt::format("there are {} ellipses", ellipses), "use at most one");
  }
  const int64_t named =
      std::ssize(subscripts) - ellipses - std::ranges::count_if(subscripts, holds<NewAxis>);
  if (named > std::ssize(shape)) {
    fail(ErrorKind::index, name,
         fmt::format("{} indices are too many for shape {}", named, shape_text(shape)),
         fmt::format("give at most {}", shape.size()));
  }
  return std::ssize(shape) - named;
}

Selection resolve(Name name, const Shape& shape, const std::vector<Subscript>& subscripts) {
  const int64_t unnamed = unnamed_axes(name, shape, subscripts);
  Selection selection;
  const auto add_slice = [&](const Slice& slice) {
    Range range = slice_range(name, slice, shape[selection.ranges.size()]);
    range.axis = selection.shape.size();
    selection.shape.push_back(range.count);
    selection.ranges.push_back(range);
  };
  for (const Subscript& subscript : subscripts) {
    if (const auto* position = std::get_if<int64_t>(&subscript)) {
      const size_t axis = selection.ranges.size();
      selection.ranges.push_back(integer_range(name, *position, shape[axis], axis));
    } else if (const auto* slice = std::get_if<Slice>(&subscript)) {
      add_slice(*slice);
    } else if (const auto* indices = std::get_if<Array>(&subscript)) {
      selection.indices.push_back(*indices);
      selection.indexed_axes.push_back(static_cast<int>(selection.shape.size()));
      add_slice({});
    } else if (holds<NewAxis>(subscript)) {
      selection.shape.push_back(1);
    } else {
      for (int64_t i = 0; i < unnamed; ++i) add_slice({});
    }
  }
  while (selection.ranges.size() < shape.size()) add_slice({});
  return selection;
}

/// NumPy leaves the axes of the index arrays in place if nothing but integers stands between the
/// first and the last of the arrays and integers, and else puts them in front.
bool stays_in_place(const std::vector<Subscript>& subscripts) {
  const auto picks = [](const Subscript& one) { return holds<Array>(one) || holds<int64_t>(one); };
  const auto first = std::ranges::find_if(subscripts, picks);
  return std::none_of(std::find_if_not(first, subscripts.end(), picks), subscripts.end(), picks);
}

/// The view that takes the selection back to its place in an array of `shape`.
View placement(const Selection& selection, const Shape& shape) {
  View view;
  view.coordinates.resize(selection.shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Range& range = selection.ranges[axis];
    const int64_t direction = range.step > 0 ? 1 : -1;
    const int64_t stride = range.step * direction;
    const Index distance = affine(coordinate(axis), direction, -direction * range.start);
    if (range.axis) view.coordinates[*range.axis] = quotient_of(distance, stride);
    if (range.count == shape[axis]) continue;
    view.conditions.push_back(distance);
    view.conditions.push_back(affine(distance, -1, (range.count - 1) * stride));
    if (stride > 1) view.conditions.push_back(affine(remainder_of(distance, stride), -1, 0));
  }
  return view;
}

/// As in NumPy, a value may have more axes than its place if the extra ones lead and have extent 1.
Array fit_value(Name name, const Array& value, const Shape& target) {
  Shape shape = value.shape();
  while (shape.size() > target.size() && shape.front() == 1) shape.erase(shape.begin());
  return broadcast(name, lazy::reshape(value, shape), target);
}

}  // namespace

Array get_item(const Array& x, const std::vector<Subscript>& subscripts) {
  constexpr Name kName = "indexing";
  const Selection selection = resolve(kName, x.shape(), subscripts);
  View view;
  for (const Range& range : selection.ranges) {
    view.coordinates.push_back(range.axis ? affine(coordinate(*range.axis), range.step, range.start)
                                          : Index{range.start, {}});
  }
  Array sliced = view_of(x, selection.shape, view);
  if (selection.indices.empty()) return sliced;
  if (stays_in_place(subscripts)) {
    return gather_axes(kName, sliced, selection.indices, selection.indexed_axes.front());
  }
  const std::vector<int> front = other_axes({}, static_cast<int>(selection.indices.size()));
  return gather_axes(kName, moveaxis(sliced, selection.indexed_axes, front), selection.indices, 0);
}

Array set_item(const Array& x, const std::vector<Subscript>& subscripts, const Operand& value) {
  constexpr Name kName = "assignment";
  const Selection selection = resolve(kName, x.shape(), subscripts);
  if (!selection.indices.empty()) {
    fail(ErrorKind::index, kName, "an array cannot be an index here",
         "assign to integers and slices, or choose elements with where");
  }
  View view = placement(selection, x.shape());
  Array placed;
  if (const Scalar* scalar = value.scalar()) {
    placed = fill(kName, *scalar, x.dtype(), x.shape(), x.device());
  } else {
    require_same_device(kName, x, value.array());
    const Array fitted = fit_value(kName, value.array(), selection.shape);
    placed = view_of(astype(fitted, x.dtype()), x.shape(), view);
  }
  if (element_count(selection.shape) == 0) return x;
  return choose(std::move(view.conditions), placed, x);
}

}  // namespace samebits
