// Operators that make arrays, or move their elements by a rule.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "onnx/operators.h"
#include "onnx/weights.h"

namespace samebits::onnx {
namespace {

/// A bound of a range of axes.
int clamped_axis(int axis, int rank) { return std::clamp(axis < 0 ? axis + rank : axis, 0, rank); }

/// The extents are numbers within the Graph, so an export can leave them open.
Array shape_of(const Call& call) {
  const Array x = call.prototype(0);
  std::vector<Array> extents = {zeros({0}, DType::int64)};
  for (const int axis : axis_range(clamped_axis(call.integer("start", 0), x.ndim()),
                                   clamped_axis(call.integer("end", x.ndim()), x.ndim())))
    extents.push_back(full({1}, extent(x, axis)));
  return concat(extents);
}

Array reshaped(const Call& call) {
  const Array x = call[0];
  Shape shape = call.known_integers(1);
  for (size_t axis = 0; axis < shape.size() && !call.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = extent(x, static_cast<int64_t>(axis));
  }
  return reshape(x, shape);
}

Array flattened(const Call& call) {
  const Array x = call[0];
  const int given = call.integer("axis", 1);
  const int axis = given == x.ndim() ? given : axis_within(given, x.ndim());
  return reshape(x, {extent_product(x, 0, axis), extent_product(x, axis, x.ndim())});
}

Array squeezed(const Call& call) {
  const Array x = call[0];
  const Integers axes = call.attribute_or_input("axes", 1);
  return axes.empty() ? squeeze(x) : squeeze(x, axes_within(axes, x.ndim()));
}

Array unsqueezed(const Call& call) {
  const Array x = call[0];
  const Integers axes = call.attribute_or_input("axes", 1);
  return expand_dims(x, axes_within(axes, x.ndim() + static_cast<int>(axes.size())));
}

Array transposed(const Call& call) {
  const int rank = call.prototype(0).ndim();
  std::vector<int> axes = axis_range(0, rank);
  std::ranges::reverse(axes);
  if (call.find("perm") != nullptr) axes = axes_within(call.integers("perm"), rank);
  return permute_dims(call[0], axes);
}

/// Those at an input, or by default the first `count`.
std::vector<int> axes_at(const Call& call, size_t input, size_t count, int rank) {
  const Integers given = call.attribute_or_input("axes", input);
  const std::vector<int> first = axis_range(0, static_cast<int>(count));
  const std::vector<int> axes =
      axes_within(given.empty() ? Integers(first.begin(), first.end()) : given, rank);
  if (axes.size() != count)
    malformed(fmt::format("it has {} axes for {} bounds", axes.size(), count));
  return axes;
}

Array sliced(const Call& call) {
  Array x = call[0];
  const Integers starts = call.known_integers(1);
  const Integers ends = call.known_integers(2);
  const Integers steps = call.has(4) ? call.known_integers(4) : Integers(starts.size(), 1);
  if (ends.size() != starts.size() || steps.size() != starts.size())
    malformed("its starts, ends and steps differ in length");
  const std::vector<int> axes = axes_at(call, 3, starts.size(), x.ndim());
  for (size_t i = 0; i < axes.size(); ++i) {
    // Unlike Python's, a backward slice that starts before the axis takes its first element.
    x = slice_along(x, axes[i], {std::max(starts[i], -extent(x, axes[i])), ends[i], steps[i]});
  }
  return x;
}

Results parts(const Call& call) {
  const Array x = call[0];
  const int axis = call.integer("axis", 0);
  const int64_t length = extent(x, axis);
  const auto count = static_cast<int64_t>(call.output_count());
  const Integers sizes = call.attribute_or_input("split", 1);
  if (!sizes.empty() && std::ssize(sizes) != count) malformed("it needs one size for each output");
  Results results;
  int64_t start = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t size =
        sizes.empty() ? std::min((length + count - 1) / count, length - start) : sizes[i];
    if (size < 0 || size > length - start) malformed("its sizes do not fit the axis");
    results.push_back(slice_along(x, axis, {start, start + size}));
    start += size;
  }
  if (start != length) malformed("its sizes do not add up to the axis");
  return results;
}

Array padded_along(const Array& x, int axis, PadWidth width, Name mode) {
  const int64_t length = extent(x, axis);
  if (width.before == 0 && width.after == 0) return x;
  const Array position = arange(-width.before, plus(length, width.after));
  if (mode == "wrap") return take(x, position % length, axis);
  if (mode == "edge" || length == 1) return take(x, clip(position, 0, length - 1), axis);
  const Array phase = position % (2 * length - 2);
  return take(x, minimum(phase, 2 * length - 2 - phase), axis);
}

Array padded(const Call& call) {
  Array x = call[0];
  const Name mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Integers pads = call.known_integers(1);
  const std::vector<int> axes = axes_at(call, 3, exact_quotient(std::ssize(pads), 2), x.ndim());
  if (axes.empty()) return x;
  std::vector<PadWidth> widths(x.ndim(), {0, 0});
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = pads[i];
    const int64_t after = pads[i + axes.size()];
    widths[axes[i]] = {std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)};
    x = slice_along(
        x, axes[i],
        {before < 0 ? times(before, -1) : 0, after < 0 ? std::optional(after) : std::nullopt});
    if (mode != "constant") x = padded_along(x, axes[i], widths[axes[i]], mode);
  }
  if (mode != "constant") return x;
  if (!call.has(2) || call.prototype(2).size() == 0) return pad(x, widths);
  return where(pad(ones(x.shape(), DType::bool_), widths), pad(x, widths), reshape(call[2], {}));
}

Array centered(const Call& call) {
  Array x = call[0];
  const Integers shape = call.known_integers(1);
  const std::vector<int> axes = axes_at(call, 2, shape.size(), x.ndim());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (shape[i] < 0) malformed("its shape is negative");
    const int64_t growth = shape[i] - extent(x, axes[i]);
    std::vector<PadWidth> widths(x.ndim(), {0, 0});
    widths[axes[i]] = {growth / 2, growth - growth / 2};
    x = growth > 0 ? pad(x, widths)
                   : slice_along(x, axes[i], {-growth / 2, -growth / 2 + shape[i]});
  }
  return x;
}

Array filled(const Call& call) {
  const Shape shape = call.known_integers(0);
  const Attribute* const value = call.find("value");
  if (value == nullptr || value->tensor == nullptr) return zeros(shape);
  const Tensor& tensor = *value->tensor;
  return broadcast_to(
      as_number(from_bytes(io::bytes_of(tensor.bytes), tensor.dtype, {}, host_device())), shape);
}

Array range(const Call& call) {
  const DType dtype = call.prototype(0).dtype();
  if (is_integer(dtype))
    return arange(call.known_integer(0), call.known_integer(1), call.known_integer(2), dtype);
  return arange(call.known_real(0), call.known_real(1), call.known_real(2), dtype);
}

Array identity_like(const Call& call) {
  const Array x = require_rank(call.prototype(0), 2, 2);
  return eye(extent(x, 0), extent(x, 1), call.integer("k", 0), call.dtype("dtype", x.dtype()));
}

Array triangle(const Call& call) {
  const Array x = require_rank(call[0], 2);
  const Array offset = coordinates(x, -1) - coordinates(x, -2);
  const Operand k = call.has(1) ? Operand(reshape(call[1], {})) : Operand(0);
  return where(call.flag("upper", true) ? offset >= k : offset <= k, x, zeros({}, x.dtype()));
}

Array depth_to_space(const Call& call) {
  const Array x = require_rank(call[0], 4, 4);
  const int64_t block = call.positive("blocksize");
  const auto [images, depth, height, width] = std::tuple(
      extent(x, 0), exact_quotient(extent(x, 1), block * block), extent(x, 2), extent(x, 3));
  const Array blocks = call.choice("mode", {"DCR", "CRD"}) == "DCR"
                           ? permute_dims(reshape(x, {images, block, block, depth, height, width}),
                                          {0, 3, 4, 1, 5, 2})
                           : permute_dims(reshape(x, {images, depth, block, block, height, width}),
                                          {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {images, depth, times(height, block), times(width, block)});
}

Array space_to_depth(const Call& call) {
  const Array x = require_rank(call[0], 4, 4);
  const int64_t block = call.positive("blocksize");
  const int64_t height = exact_quotient(extent(x, 2), block);
  const int64_t width = exact_quotient(extent(x, 3), block);
  const Array blocks = reshape(x, {extent(x, 0), extent(x, 1), height, block, width, block});
  return reshape(permute_dims(blocks, {0, 3, 5, 1, 2, 4}),
                 {extent(x, 0), times(extent(x, 1), block * block), height, width});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"CenterCropPad", centered},
    {"Concat", [](const Call& call) { return concat(call.all(), call.integer("axis")); }},
    {"ConstantOfShape", filled},
    {"DepthToSpace", depth_to_space},
    {"Expand",
     [](const Call& call) {
       return broadcast_to(call[0], broadcast_shapes(call[0].shape(), call.known_integers(1)));
     }},
    {"EyeLike", identity_like, Form::of_shape},
    {"Flatten", flattened},
    {"Pad", padded},
    {"Range", range},
    {"Reshape", reshaped},
    {"Shape", shape_of, Form::of_shape},
    {"Size", [](const Call& call) { return full({}, call.prototype(0).size()); }, Form::of_shape},
    {"Slice", sliced},
    {"SpaceToDepth", space_to_depth},
    {"Split", parts},
    {"Squeeze", squeezed},
    {"Tile", [](const Call& call) { return tile(call[0], call.known_integers(1)); }},
    {"Transpose", transposed},
    {"Trilu", triangle},
    {"Unsqueeze", unsqueezed},
});

}  // namespace

std::span<const Operator> shape_operators() { return kOperators; }

}  // namespace samebits::onnx
