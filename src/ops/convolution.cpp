// Convolution and pooling, as a product and as reductions of one view of windows.

#include <samebits/nn.h>
#include <samebits/ops.h>

#include <algorithm>

#include "graph/lazy.h"
#include "ops/products.h"
#include "ops/scalars.h"
#include "ops/targets.h"
#include "ops/views.h"

namespace samebits::nn {

using namespace ops;

namespace {

void require_image(Name name, const Array& x, std::string_view what, std::string_view axes) {
  if (x.ndim() == 4) return;
  fail(ErrorKind::value, name,
       fmt::format("{} has shape {}, and needs four axes", what, shape_text(x.shape())),
       fmt::format("give it the axes ({})", axes));
}

/// How windows slide along one axis.
struct Slide {
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  PadWidth padding;
};

/// The windows over an image, with the axes (image, row, column, tap row, tap column, channel).
class Windows {
 public:
  Windows(Name name, const Array& x, Pair taps, Pair stride, const Padding& padding,
          Pair dilation = 1)
      : x_(x), shape_{x.shape()[0], 0, 0, taps.height, taps.width, x.shape()[3]} {
    view_.coordinates = {coordinate(0), {}, {}, coordinate(5)};
    slide(name, 1, {taps.height, stride.height, dilation.height, {padding.top, padding.bottom}});
    slide(name, 2, {taps.width, stride.width, dilation.width, {padding.left, padding.right}});
  }

  /// The taps in the padding are zero.
  [[nodiscard]] Array array() const { return lazy::view(x_, shape_, view_); }
  [[nodiscard]] Array padded_with(const Array& value) const {
    return choose(view_.conditions, array(), broadcast_to(value, shape_));
  }

 private:
  void slide(Name name, size_t axis, const Slide& slide) {
    const auto [taps, stride, dilation, padding] = slide;
    if (taps < 1 || stride < 1 || dilation < 1 || padding.before < 0 || padding.after < 0) {
      fail(ErrorKind::value, name,
           fmt::format("axis {} has a window of {}, stride {}, dilation {} and padding ({}, {})",
                       axis, taps, stride, dilation, padding.before, padding.after),
           "make the window, stride and dilation positive, and the padding at least 0");
    }
    const int64_t extent = x_.shape()[axis];
    const int64_t padded =
        add_extents(name, add_extents(name, extent, padding.before), padding.after);
    const int64_t reach = multiply_extents(name, taps - 1, dilation);
    if (reach >= padded || padded > kMaxPadded) {
      fail(ErrorKind::value, name,
           fmt::format(
               "axis {} has {} elements with its padding, and a window reaches {} beyond its first",
               axis, padded, reach),
           "make the padded image at least as large as a window, and at most 2^48 long");
    }
    shape_[axis] = ((padded - 1 - reach) / stride) + 1;
    Index& position = view_.coordinates[axis];
    position = sum_of(affine(coordinate(axis), std::min(stride, padded), -padding.before),
                      affine(coordinate(axis + 2), std::min(dilation, padded), 0));
    if (padding.before > 0) view_.conditions.push_back(position);
    if (padding.after > 0) view_.conditions.push_back(affine(position, -1, extent - 1));
  }

  static constexpr int64_t kMaxPadded = int64_t{1} << 48;

  const Array& x_;
  Shape shape_;
  View view_;
};

constexpr int64_t kManyPixels = 4096;
constexpr int64_t kFewFilters = 32;
constexpr int64_t kLongWindow = 256;
constexpr int64_t kMostCopied = int64_t{1} << 29;
constexpr std::string_view kImageAxes = "image, height, width, channel";

Array least_value(DType dtype, Device device) {
  if (is_float(dtype)) return full({}, -kInfinity, dtype, device);
  return full({}, dtype == DType::bool_ ? 0 : static_cast<int64_t>(least_of(dtype)), dtype, device);
}

}  // namespace

Array conv2d(const Array& x, const Array& w, Pair stride, const Padding& padding, Pair dilation,
             int64_t groups) {
  constexpr Name kName = "conv2d";
  require_image(kName, x, "the input", kImageAxes);
  require_image(kName, w, "the filter", "height, width, input channel, output channel");
  require_same_device(kName, x, w);
  const int64_t inputs = w.shape()[2];
  const int64_t outputs = w.shape()[3];
  if (groups < 1 || outputs % groups != 0 ||
      x.shape()[3] != multiply_extents(kName, inputs, groups)) {
    fail(ErrorKind::value, kName,
         fmt::format("an input of shape {} and a filter of shape {} do not make {} groups",
                     shape_text(x.shape()), shape_text(w.shape()), groups),
         "give the filter channels / groups input channels, and output channels that the groups "
         "divide");
  }
  const DType dtype = common_dtype(kName, x.dtype(), w.dtype());
  const Array image = astype(x, dtype);
  const Array windows =
      Windows(kName, image, {w.shape()[0], w.shape()[1]}, stride, padding, dilation).array();
  Shape shape(windows.shape().begin(), windows.shape().begin() + 3);
  const int64_t pixels = element_count(shape);
  const int64_t taps = w.shape()[0] * w.shape()[1];
  shape.push_back(outputs);

  const Array by_group =
      permute_dims(lazy::reshape(windows, {pixels, taps, groups, inputs}), {2, 0, 1, 3});
  const Array filters = lazy::reshape(astype(w, dtype), {taps * inputs, groups, outputs / groups});
  Array left = lazy::reshape(by_group, {groups, pixels, taps * inputs});
  Array right = permute_dims(filters, {1, 0, 2});
  // Tensor cores would wait for factors that arrive an element at a time.
  if (pixels >= kManyPixels && outputs / groups > kFewFilters && arithmetic_for(image) != 0 &&
      is_cuda(x.device())) {
    if (inputs * size_of(dtype) % 4 != 0 && taps * inputs >= kLongWindow &&
        left.size() <= kMostCopied)
      left = in_aligned_rows(left);
    right = realigned(right);
  }
  const Word result = product(left, right);
  return lazy::reshape(permute_dims(narrow(result, dtype), {1, 0, 2}), shape);
}

Array max_pool2d(const Array& x, Pair window, std::optional<Pair> stride, const Padding& padding) {
  constexpr Name kName = "max_pool2d";
  require_image(kName, x, "the input", kImageAxes);
  require_real(kName, x.dtype());
  const Windows windows(kName, x, window, stride.value_or(window), padding);
  return max(windows.padded_with(least_value(x.dtype(), x.device())), {3, 4});
}

Array avg_pool2d(const Array& x, Pair window, std::optional<Pair> stride, const Padding& padding) {
  constexpr Name kName = "avg_pool2d";
  require_image(kName, x, "the input", kImageAxes);
  return mean(Windows(kName, x, window, stride.value_or(window), padding).array(), {3, 4});
}

}  // namespace samebits::nn
