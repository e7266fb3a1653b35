// NumPy's subscripts.

#include <samebits/ops.h>

#include <algorithm>
#include <iterator>

#include "graph/lazy.h"
#include "ops/scalars.h"
#include "ops/scatter.h"
#include "ops/selection.h"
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

/// What subscripts select, taking each index array for the whole of its axes.
struct Selection {
  Shape shape;
  std::vector<Range> ranges;       ///< One for each axis of the array.
  std::vector<Array> indices;      ///< An integer array has one axis, and a mask all its own.
  std::vector<int> indexed_axes;   ///< Those axes of `shape`.
  std::vector<int> arranged_axes;  ///< Where they lie, side by side, when they are indexed.
};

template <typename Kind>
bool holds(const Subscript& subscript) {
  return std::holds_alternative<Kind>(subscript);
}

bool is_mask(const Array& index) { return index.dtype() == DType::bool_; }

/// How many of the array's axes a subscript names.
int axes_named_by(const Subscript& subscript) {
  const auto* index = std::get_if<Array>(&subscript);
  if (index != nullptr && is_mask(*index)) return index->ndim();
  return holds<NewAxis>(subscript) || holds<Ellipsis>(subscript) ? 0 : 1;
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
  int64_t named = 0;
  for (const Subscript& subscript : subscripts) named += axes_named_by(subscript);
  if (named > std::ssize(shape)) {
    fail(ErrorKind::index, name,
         fmt::format("{} indices are too many for shape {}", named, shape_text(shape)),
         fmt::format("give at most {}", shape.size()));
  }
  return std::ssize(shape) - named;
}

/// NumPy leaves the axes of the index arrays in place if nothing but integers stands between the
/// first and the last of the arrays and integers, and else puts them in front.
bool stays_in_place(const std::vector<Subscript>& subscripts) {
  const auto picks = [](const Subscript& one) { return holds<Array>(one) || holds<int64_t>(one); };
  const auto first = std::ranges::find_if(subscripts, picks);
  return std::none_of(std::find_if_not(first, subscripts.end(), picks), subscripts.end(), picks);
}

/// As in NumPy, a mask without elements may stand for longer axes.
void require_mask_fits(Name name, const Array& mask, const Shape& shape, size_t first_axis) {
  const auto fits = [](int64_t own, int64_t extent) { return own == extent || own == 0; };
  const auto first = shape.begin() + static_cast<ptrdiff_t>(first_axis);
  if (std::equal(mask.shape().begin(), mask.shape().end(), first, fits)) return;
  fail(ErrorKind::index, name,
       fmt::format("a mask of shape {} does not match shape {} from axis {} on",
                   shape_text(mask.shape()), shape_text(shape), first_axis),
       "give the mask the extents of the axes that it indexes");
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
      if (is_mask(*indices)) require_mask_fits(name, *indices, shape, selection.ranges.size());
      const int named = axes_named_by(subscript);
      // A mask without axes indexes a new one.
      selection.indices.push_back(named == 0 ? expand_dims(*indices) : *indices);
      for (int i = 0; i < std::max(named, 1); ++i) {
        selection.indexed_axes.push_back(static_cast<int>(selection.shape.size()));
        named == 0 ? selection.shape.push_back(1) : add_slice({});
      }
    } else if (holds<NewAxis>(subscript)) {
      selection.shape.push_back(1);
    } else {
      for (int64_t i = 0; i < unnamed; ++i) add_slice({});
    }
  }
  while (selection.ranges.size() < shape.size()) add_slice({});
  selection.arranged_axes = stays_in_place(subscripts)
                                ? selection.indexed_axes
                                : other_axes({}, static_cast<int>(selection.indexed_axes.size()));
  return selection;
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

/// The selected part of `x`, with the axes that arrays index side by side.
Array arranged(const Array& x, const Selection& selection) {
  View view;
  for (const Range& range : selection.ranges) {
    view.coordinates.push_back(range.axis ? affine(coordinate(*range.axis), range.step, range.start)
                                          : Index{range.start, {}});
  }
  Array sliced = view_of(x, selection.shape, view);
  if (selection.indexed_axes == selection.arranged_axes) return sliced;
  return moveaxis(sliced, selection.indexed_axes, selection.arranged_axes);
}

/// One array of integers for each indexed axis.
std::vector<Array> integer_indices(Name name, const Selection& selection) {
  std::vector<Array> indices;
  for (const Array& index : selection.indices) {
    std::ranges::copy(is_mask(index) ? true_coordinates(name, index) : std::vector{index},
                      std::back_inserter(indices));
  }
  return indices;
}

/// `part` is `arranged`, and `value` has its dtype.
Array assign_indexed(Name name, const Array& part, const Selection& selection, const Array& value) {
  const int first = selection.arranged_axes[0];
  const int count = static_cast<int>(selection.arranged_axes.size());
  const int after = part.ndim() - first - count;
  const Array& mask = selection.indices[0];
  // One value for all the elements of one mask needs neither their positions nor their number.
  if (selection.indices.size() == 1 && is_mask(mask) && mask.size() > 0 &&
      (value.ndim() <= after || value.shape()[value.ndim() - after - 1] == 1)) {
    Shape shape = part.shape();
    std::fill_n(shape.begin() + first, count, 1);
    Shape merged = shape;
    merged.erase(merged.begin() + first + 1, merged.begin() + first + count);
    Shape mask_shape = mask.shape();
    mask_shape.resize(count + after, 1);
    require_same_device(name, part, mask);
    return where(lazy::reshape(mask, mask_shape),
                 lazy::reshape(fit_value(name, value, merged), shape), part);
  }
  const IndexedAxes axes(name, part, integer_indices(name, selection), first);
  return scatter_axes(name, part, axes, fit_value(name, value, axes.with(axes.middle)));
}

}  // namespace

Array get_item(const Array& x, const std::vector<Subscript>& subscripts) {
  constexpr Name kName = "indexing";
  const Selection selection = resolve(kName, x.shape(), subscripts);
  Array part = arranged(x, selection);
  if (selection.indices.empty()) return part;
  return gather_axes(kName, part, integer_indices(kName, selection), selection.arranged_axes[0]);
}

Array set_item(const Array& x, const std::vector<Subscript>& subscripts, const Operand& value) {
  constexpr Name kName = "assignment";
  const Selection selection = resolve(kName, x.shape(), subscripts);
  const Scalar* scalar = value.scalar();
  if (scalar == nullptr) require_same_device(kName, x, value.array());
  View view = placement(selection, x.shape());
  Array placed;
  if (!selection.indices.empty()) {
    const Array given =
        scalar ? fill(kName, *scalar, x.dtype(), {}, x.device()) : astype(value.array(), x.dtype());
    const Array part = assign_indexed(kName, arranged(x, selection), selection, given);
    placed =
        view_of(moveaxis(part, selection.arranged_axes, selection.indexed_axes), x.shape(), view);
  } else if (scalar != nullptr) {
    placed = fill(kName, *scalar, x.dtype(), x.shape(), x.device());
  } else {
    const Array fitted = fit_value(kName, value.array(), selection.shape);
    placed = view_of(astype(fitted, x.dtype()), x.shape(), view);
  }
  if (element_count(selection.shape) == 0) return x;
  return choose(std::move(view.conditions), placed, x);
}

}  // namespace samebits
