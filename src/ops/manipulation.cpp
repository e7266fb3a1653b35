// Operations that rearrange one array.

#include <samebits/ops.h>

#include <algorithm>

#include "graph/lazy.h"
#include "ops/views.h"

namespace samebits {

using namespace ops;

namespace {

/// Replaces a -1 in `shape` by the extent that makes it hold the elements of `x`.
Shape complete_shape(const Array& x, const Shape& shape) {
  Shape complete = shape;
  const auto unknown = std::ranges::find(complete, -1);
  if (unknown != complete.end()) *unknown = 1;
  if (std::ranges::any_of(complete, [](int64_t extent) { return extent < 0; })) {
    fail(ErrorKind::value, "reshape", fmt::format("{} is not a shape", shape_text(shape)),
         "give extents of 0 or more, and -1 at most once");
  }
  int64_t known = 1;
  for (const int64_t extent : complete) known = multiply_extents("reshape", known, extent);
  if (unknown == complete.end() ? known != x.size() : known == 0 || x.size() % known != 0) {
    fail(ErrorKind::value, "reshape",
         fmt::format("shape {} cannot become {}", shape_text(x.shape()), shape_text(shape)),
         fmt::format("give a shape of exactly {} elements", x.size()));
  }
  if (unknown != complete.end()) *unknown = x.size() / known;
  return complete;
}

}  // namespace

Array reshape(const Array& x, const Shape& shape) {
  return lazy::reshape(x, complete_shape(x, shape));
}

Array permute_dims(const Array& x, const std::vector<int>& axes) {
  if (std::ssize(axes) != x.ndim()) {
    fail(ErrorKind::value, "permute_dims",
         fmt::format("{} axes are given for shape {}", axes.size(), shape_text(x.shape())),
         "name each axis once");
  }
  Shape shape;
  View view = identity_view(axes.size());
  for (const int axis : resolve_axes("permute_dims", axes, x.ndim())) {
    view.coordinates[axis] = coordinate(shape.size());
    shape.push_back(x.shape()[axis]);
  }
  return view_of(x, shape, view);
}

Array matrix_transpose(const Array& x) {
  require_rank("matrix_transpose", x, 2);
  return swapaxes(x, -2, -1);
}

Array swapaxes(const Array& x, int first, int second) {
  std::vector<int> order = other_axes({}, x.ndim());
  const int a = resolve_axis("swapaxes", first, x.ndim());
  const int b = resolve_axis("swapaxes", second, x.ndim());
  std::swap(order[a], order[b]);
  return permute_dims(x, order);
}

Array moveaxis(const Array& x, const Axes& source, const Axes& destination) {
  std::vector<int> from = resolve_axes("moveaxis", source, x.ndim());
  std::vector<int> to = resolve_axes("moveaxis", destination, x.ndim());
  if (from.size() != to.size()) {
    fail(ErrorKind::value, "moveaxis",
         fmt::format("{} axes are to move to {} places", from.size(), to.size()),
         "give one destination for each source");
  }
  for (const int axis : other_axes(from, x.ndim())) from.push_back(axis);
  for (const int axis : other_axes(to, x.ndim())) to.push_back(axis);
  std::vector<int> order(from.size());
  for (size_t i = 0; i < from.size(); ++i) order[to[i]] = from[i];
  return permute_dims(x, order);
}

Array expand_dims(const Array& x, const Axes& axes) {
  if (axes.list() == nullptr) {
    fail(ErrorKind::value, "expand_dims", "no axis is given", "say where the new axis goes");
  }
  const int rank = x.ndim() + static_cast<int>(axes.list()->size());
  const std::vector<int> old = other_axes(resolve_axes("expand_dims", axes, rank), rank);
  Shape shape(rank, 1);
  for (size_t axis = 0; axis < old.size(); ++axis) shape[old[axis]] = x.shape()[axis];
  return lazy::reshape(x, shape);
}

Array squeeze(const Array& x, const Axes& axes) {
  std::vector<int> removed;
  for (const int axis : resolve_axes("squeeze", axes, x.ndim())) {
    if (x.shape()[axis] == 1) {
      removed.push_back(axis);
    } else if (axes.list() != nullptr) {
      fail(ErrorKind::value, "squeeze",
           fmt::format("axis {} of shape {} is not of extent 1", axis, shape_text(x.shape())),
           "name only axes of extent 1, or pick an element by indexing");
    }
  }
  Shape shape;
  for (const int axis : other_axes(removed, x.ndim())) shape.push_back(x.shape()[axis]);
  return lazy::reshape(x, shape);
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  require_shape("broadcast_shapes", a);
  require_shape("broadcast_shapes", b);
  return common_shape("broadcast_shapes", a, b);
}

Array broadcast_to(const Array& x, const Shape& shape) {
  return broadcast("broadcast_to", x, shape);
}

std::vector<Array> broadcast_arrays(const std::vector<Array>& arrays) {
  Shape shape;
  for (const Array& x : arrays) shape = common_shape("broadcast_arrays", shape, x.shape());
  std::vector<Array> results = arrays;
  for (Array& x : results) x = broadcast_to(x, shape);
  return results;
}

Array flip(const Array& x, const Axes& axes) {
  View view = identity_view(x.ndim());
  for (const int axis : resolve_axes("flip", axes, x.ndim())) {
    const int64_t extent = x.shape()[axis];
    if (extent > 1) view.coordinates[axis] = affine(coordinate(axis), -1, extent - 1);
  }
  return view_of(x, x.shape(), view);
}

Array roll(const Array& x, const std::vector<int64_t>& shifts, const Axes& axes) {
  const bool flat = axes.list() == nullptr;
  const Array source = flat ? lazy::reshape(x, {x.size()}) : x;
  const std::vector<int> rolled = flat ? std::vector<int>{0} : *axes.list();
  if (shifts.size() != rolled.size() && shifts.size() != 1 && rolled.size() != 1) {
    fail(ErrorKind::value, "roll",
         fmt::format("{} shifts are given for {} axes", shifts.size(), rolled.size()),
         "give one shift for each axis, or one for them all");
  }
  const size_t count = shifts.size() == 1 ? rolled.size() : shifts.size();
  std::vector<int64_t> offsets(source.ndim());  // Shifts of the same axis add up.
  for (size_t i = 0; i < count; ++i) {
    const int axis = resolve_axis("roll", rolled[i % rolled.size()], source.ndim());
    const int64_t extent = std::max<int64_t>(source.shape()[axis], 1);
    offsets[axis] = (offsets[axis] + extent - (shifts[i % shifts.size()] % extent)) % extent;
  }
  View view = identity_view(offsets.size());
  for (size_t axis = 0; axis < offsets.size(); ++axis) {
    if (offsets[axis] == 0) continue;
    view.coordinates[axis] =
        remainder_of(affine(coordinate(axis), 1, offsets[axis]), source.shape()[axis]);
  }
  return lazy::reshape(view_of(source, source.shape(), view), x.shape());
}

Array roll(const Array& x, int64_t shift, const Axes& axes) {
  return roll(x, std::vector<int64_t>{shift}, axes);
}

Array repeat(const Array& x, int64_t repeats, std::optional<int> axis) {
  if (repeats < 0) {
    fail(ErrorKind::value, "repeat", fmt::format("the count {} is negative", repeats),
         "give a count of 0 or more");
  }
  const Array source = axis ? x : lazy::reshape(x, {x.size()});
  const int along = resolve_axis("repeat", axis.value_or(0), source.ndim());
  Shape shape = source.shape();
  shape[along] = multiply_extents("repeat", shape[along], repeats);
  View view = identity_view(shape.size());
  if (repeats > 1) view.coordinates[along] = quotient_of(coordinate(along), repeats);
  return view_of(source, shape, view);
}

Array tile(const Array& x, const std::vector<int64_t>& repetitions) {
  require_shape("tile", repetitions);
  const size_t rank = x.shape().size();
  Shape shape = repetitions;
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  View view;
  for (size_t axis = 0; axis < rank; ++axis) {
    const size_t target = axis + shape.size() - rank;
    const int64_t extent = x.shape()[axis];
    shape[target] = multiply_extents("tile", shape[target], extent);
    view.coordinates.push_back(shape[target] > extent ? remainder_of(coordinate(target), extent)
                                                      : coordinate(target));
  }
  return view_of(x, shape, view);
}

}  // namespace samebits
