// Convolution and pooling, over any number of axes. Images have their channels last.

#include <fmt/core.h>
#include <samebits/nn.h>
#include <samebits/utility.h>

#include <algorithm>
#include <limits>

#include "onnx/operators.h"

namespace samebits::onnx {
namespace {

/// How windows slide along one axis.
struct Slide {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  PadWidth padding = {0, 0};
  int64_t overhang = 0;  ///< How far the last window reaches beyond the padding.

  [[nodiscard]] int64_t span() const { return plus(times(taps - 1, dilation), 1); }
};
using Slides = std::vector<Slide>;

Integers per_axis(const Call& call, Name name, size_t count, int64_t least) {
  Integers values = call.integers(name, Integers(count, least));
  if (values.size() != count ||
      std::ranges::any_of(values, [&](int64_t each) { return each < least; }))
    malformed(fmt::format("its {} need {} numbers of at least {}", name, count, least));
  return values;
}

Name padding_rule(const Call& call) {
  return call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

PadWidth shared_out(int64_t total, bool is_more_after) {
  const int64_t half = total >> 1;
  return is_more_after ? PadWidth{half, total - half} : PadWidth{total - half, half};
}

/// As the attributes state them, without automatic padding.
Slides stated_slides(const Call& call, const Array& x, const Integers& taps) {
  const size_t count = require_rank(x, 3).ndim() - 2;
  if (taps.size() != count || std::ranges::min(taps) < 1)
    malformed("its window does not fit its input");
  const Integers strides = per_axis(call, "strides", count, 1);
  const Integers dilations = per_axis(call, "dilations", count, 1);
  const Integers pads =
      padding_rule(call) == "NOTSET" ? per_axis(call, "pads", 2 * count, 0) : Integers(2 * count);
  Slides slides;
  for (size_t i = 0; i < count; ++i)
    slides.push_back({taps[i], strides[i], dilations[i], {pads[i], pads[count + i]}});
  return slides;
}

Slides slides_of(const Call& call, const Array& x, const Integers& taps) {
  Slides slides = stated_slides(call, x, taps);
  const Name rule = padding_rule(call);
  for (size_t i = 0; i < slides.size(); ++i) {
    Slide& slide = slides[i];
    const int64_t length = x.shape()[i + 1];
    if (rule.starts_with("SAME")) {
      const int64_t last = (length - 1) / slide.stride * slide.stride;
      slide.padding =
          shared_out(std::max<int64_t>(plus(last, slide.span()) - length, 0), rule == "SAME_UPPER");
    } else if (call.flag("ceil_mode") && rule == "NOTSET") {
      const int64_t room = length + slide.padding.before + slide.padding.after - slide.span();
      const int64_t overhang = (slide.stride - room % slide.stride) % slide.stride;
      // No window may start in the padding at the end.
      if (room + overhang < length + slide.padding.before) slide.overhang = overhang;
    }
  }
  return slides;
}

Array with_border(const Array& x, const Slides& slides, Scalar value, Scalar overhang) {
  std::vector<PadWidth> widths(x.ndim(), {0, 0});
  std::vector<PadWidth> further = widths;
  for (size_t i = 0; i < slides.size(); ++i) {
    widths[i + 1] = slides[i].padding;
    further[i + 1].after = slides[i].overhang;
  }
  return pad(pad(x, widths, value), further, overhang);
}

/// Of an image that has its border: (image, positions..., tap, channel).
Array windows_of(const Array& x, const Slides& slides) {
  Shape positions = {extent(x, 0)};
  Integers strides = {extent_product(x, 1, x.ndim())};
  Shape taps;
  Integers tap_strides;
  int64_t tap_count = 1;
  for (int axis = 1; const Slide& slide : slides) {
    const int64_t length = extent(x, axis++);
    if (slide.span() > length)
      malformed(fmt::format("a window of {} does not fit an axis of {}", slide.span(), length));
    const int64_t step = extent_product(x, axis, x.ndim());
    positions.push_back((length - slide.span()) / slide.stride + 1);
    strides.push_back(times(step, slide.stride));
    taps.push_back(slide.taps);
    tap_strides.push_back(times(step, slide.dilation));
    tap_count = times(tap_count, slide.taps);
  }
  Shape shape = positions;
  shape.insert(shape.end(), taps.begin(), taps.end());
  shape.push_back(extent(x, -1));
  strides.insert(strides.end(), tap_strides.begin(), tap_strides.end());
  strides.push_back(1);
  positions.insert(positions.end(), {tap_count, extent(x, -1)});
  return reshape(as_strided(x, shape, strides), positions);
}

/// The slides of an image with one or two axes, as `nn` takes them.
struct Plane {
  explicit Plane(const Slides& slides)
      : Plane(slides.size() == 2 ? slides[0] : Slide(), slides.back()) {}
  Plane(const Slide& down, const Slide& across)
      : taps(down.taps, across.taps),
        stride(down.stride, across.stride),
        dilation(down.dilation, across.dilation),
        padding(down.padding.before, down.padding.after + down.overhang, across.padding.before,
                across.padding.after + across.overhang) {}

  nn::Pair taps;
  nn::Pair stride;
  nn::Pair dilation;
  nn::Padding padding;
};

/// The filter has the axes (taps..., input channel, output channel).
Array correlate(const Array& x, const Array& filter, const Slides& slides, int64_t groups) {
  if (slides.size() <= 2) {
    const Plane plane(slides);
    const std::vector<int> added = axis_range(0, 4 - x.ndim());
    const std::vector<int> height = axis_range(1, 5 - x.ndim());
    return squeeze(nn::conv2d(expand_dims(x, height), expand_dims(filter, added), plane.stride,
                              plane.padding, plane.dilation, groups),
                   height);
  }
  const Array windows = windows_of(with_border(x, slides, 0, 0), slides);
  const int64_t taps = extent(windows, -2);
  const Array result = nn::conv2d(
      reshape(windows, {extent_product(windows, 0, x.ndim() - 1), 1, taps, extent(x, -1)}),
      reshape(filter, {1, taps, extent(filter, -2), extent(filter, -1)}), 1, 0, 1, groups);
  Shape shape(windows.shape().begin(), windows.shape().end() - 2);
  shape.push_back(extent(filter, -1));
  return reshape(result, shape);
}

/// The weights at an input, with their first two axes moved to the end in this order.
Array taps_first(const Call& call, size_t input, int rank, std::initializer_list<int> channels) {
  std::vector<int> axes = axis_range(2, rank);
  axes.insert(axes.end(), channels);
  return call.factor(input, axes);
}

Integers taps_of(const Array& filter) { return {filter.shape().begin(), filter.shape().end() - 2}; }

Array with_bias(const Call& call, const Array& x) { return call.has(2) ? x + call[2] : x; }

/// Puts `stride - 1` zeros after each element of an axis.
Array spread(const Array& x, int axis, int64_t stride) {
  std::vector<PadWidth> widths(x.ndim() + 1, {0, 0});
  widths[axis + 1].after = stride - 1;
  Shape shape = x.shape();
  shape[axis] = times(shape[axis], stride);
  return reshape(pad(expand_dims(x, axis + 1), widths), shape);
}

Array transposed_convolution(const Call& call) {
  Array x = call[0];
  const int groups = call.positive("group", 1);
  const Array given = taps_first(call, 1, x.ndim(), {0, 1});
  Slides slides = stated_slides(call, x, taps_of(given));
  const Integers extra = per_axis(call, "output_padding", slides.size(), 0);
  const Integers wanted = per_axis(call, "output_shape", slides.size(), 0);
  const Name rule = padding_rule(call);
  for (size_t i = 0; i < slides.size(); ++i) {
    Slide& slide = slides[i];
    const int axis = static_cast<int>(i) + 1;
    const int64_t spread_length = times(extent(x, axis), slide.stride);
    const int64_t whole = plus(spread_length - slide.stride + extra[i], slide.span());
    PadWidth cut = slide.padding;
    if (wanted[i] != 0 || rule.starts_with("SAME")) {
      const int64_t total = whole - (wanted[i] != 0 ? wanted[i] : spread_length);
      cut = total < 0 ? PadWidth{0, total} : shared_out(total, rule == "SAME_UPPER");
    }
    const int64_t before = slide.span() - 1 - cut.before;
    const int64_t after = plus(whole - spread_length, -cut.after);
    x = slice_along(
        spread(x, axis, slide.stride), axis,
        {std::max<int64_t>(-before, 0), after < 0 ? std::optional(after) : std::nullopt});
    slide.stride = 1;
    slide.padding = {std::max<int64_t>(before, 0), std::max<int64_t>(after, 0)};
  }
  const int64_t inputs = exact_quotient(extent(given, -2), groups);
  const int64_t taps = extent_product(given, 0, given.ndim() - 2);
  const Array by_group = flip(reshape(given, {taps, groups, inputs, extent(given, -1)}), 0);
  Shape shape = taps_of(given);
  shape.insert(shape.end(), {inputs, times(groups, extent(given, -1))});
  return with_bias(call, correlate(x, reshape(swapaxes(by_group, 1, 2), shape), slides, groups));
}

/// Each element's position in the flattened input, whose channels come first.
Array flat_positions(const Call& call) {
  const Array x = call.prototype(0);
  Array position = coordinates(x, 0) * extent(x, 1) + coordinates(x, 1);
  std::vector<int> axes = axis_range(2, x.ndim());
  if (call.flag("storage_order")) std::ranges::reverse(axes);
  for (const int axis : axes) position = position * extent(x, axis) + coordinates(x, axis);
  return moveaxis(position, 1, -1);
}

Results max_pool(const Call& call) {
  const Array x = call[0];
  const Slides slides = slides_of(call, x, call.integers("kernel_shape"));
  const bool is_dense = std::ranges::max(slides, {}, &Slide::dilation).dilation == 1;
  if (slides.size() == 2 && is_dense && call.output_count() == 1) {
    const Plane plane(slides);
    return {nn::max_pool2d(x, plane.taps, plane.stride, plane.padding)};
  }
  const Array positions = windows_of(with_border(flat_positions(call), slides, -1, -1), slides);
  const Array least = astype(full({}, -std::numeric_limits<double>::infinity()), x.dtype());
  const Array windows =
      where(positions < 0, least, windows_of(with_border(x, slides, 0, 0), slides));
  const Array greatest = max(windows, -2, kKeepDims);
  const Array first =
      argmax((positions >= 0) & ((windows == greatest) | (windows != windows)), -2, kKeepDims);
  return {squeeze(greatest, -2),
          moveaxis(squeeze(take_along_axis(positions, first, -2), -2), -1, 1)};
}

Array window_sums(const Call& call, const Array& x, Scalar border) {
  const Slides slides = slides_of(call, x, call.integers("kernel_shape"));
  return sum(windows_of(with_border(x, slides, border, 0), slides), -2);
}

Array average_pool(const Call& call) {
  const Array x = widened(call[0]);
  Shape plane = x.shape();
  plane.front() = plane.back() = 1;
  const Array counts =
      window_sums(call, ones(plane, x.dtype()), call.flag("count_include_pad") ? 1 : 0);
  return astype(window_sums(call, x, 0) / counts, call.prototype(0).dtype());
}

Array norm_pool(const Call& call) {
  const int order = call.positive("p", 2);
  const Array sums = window_sums(call, pow(abs(widened(call[0])), order), 0);
  return astype(pow(sums, 1.0 / order), call.prototype(0).dtype());
}

Array response_norm(const Call& call) {
  const Array x = widened(call[0]);
  const int size = call.positive("size");
  const Slides slides = {{.taps = size, .padding = shared_out(size - 1, true)}};
  const Array rows = reshape(square(x), {extent_product(x, 0, x.ndim() - 1), extent(x, -1), 1});
  const Array sums =
      reshape(sum(windows_of(with_border(rows, slides, 0, 0), slides), -2), x.shape());
  const Array level = call.real("bias", 1) + sums * (call.real("alpha", 1e-4) / size);
  return astype(x / pow(level, call.real("beta", 0.75)), call.prototype(0).dtype());
}

template <Array (*kReduce)(const Array&, const Axes&, bool)>
Array global_pool(const Call& call) {
  return kReduce(call[0], axis_range(1, call[0].ndim() - 1), kKeepDims);
}

constexpr Form kImage = Form::channels_last;

constexpr auto kOperators = std::to_array<Operator>({
    {"AveragePool", average_pool, kImage},
    {"Conv", [](const Call& call) { return with_bias(call, convolve(call, call[0], 1)); }, kImage},
    {"ConvTranspose", transposed_convolution, kImage},
    {"GlobalAveragePool", global_pool<mean>, kImage},
    {"GlobalMaxPool", global_pool<max>, kImage},
    {"LRN", response_norm, kImage},
    {"LpPool", norm_pool, kImage},
    {"MaxPool", max_pool, kImage},
});

}  // namespace

Array convolve(const Call& call, const Array& x, size_t weights,
               const std::optional<Array>& weight_zero) {
  Array filter = taps_first(call, weights, x.ndim(), {1, 0});
  if (weight_zero) filter = astype(filter, weight_zero->dtype()) - *weight_zero;
  return correlate(x, filter, slides_of(call, x, taps_of(filter)), call.positive("group", 1));
}

std::span<const Operator> window_operators() { return kOperators; }

}  // namespace samebits::onnx
