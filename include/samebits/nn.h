#pragma once

#include <samebits/array.h>
#include <samebits/operand.h>

#include <optional>
#include <string_view>

/// Layers of neural networks. Half types are computed in float32 and rounded once.
namespace samebits::nn {

Array relu(const Array& x);
Array sigmoid(const Array& x);
Array silu(const Array& x);
/// `approximate` is "none" or "tanh".
Array gelu(const Array& x, std::string_view approximate = "none");

/// Padding a row on the right with -inf leaves the bits of its other elements unchanged.
Array softmax(const Array& x, const Axes& axes = -1);
Array log_softmax(const Array& x, const Axes& axes = -1);
Array logsumexp(const Array& x, const Axes& axes = -1, bool keepdims = false);

/// Normalises the last axis to mean 0 and variance 1, then scales and shifts it.
Array layer_norm(const Array& x, const std::optional<Array>& weight = {},
                 const std::optional<Array>& bias = {}, double eps = 1e-5);
/// Divides the last axis by its root mean square, then scales it.
Array rms_norm(const Array& x, const std::optional<Array>& weight = {}, double eps = 1e-5);

/// The mean over rows of `-log_softmax(logits)[label]`. Classes are on the last axis, and `labels`
/// has the other axes. A label outside [0, classes) is an index error.
Array cross_entropy(const Array& logits, const Array& labels);

/// `softmax(scale * q @ k.mT) @ v`, in memory that is linear in the positions. The axes are (batch,
/// head, position, feature), of which the first two may be left out. `k` and `v` may have fewer
/// heads, each of which serves a group of neighbouring heads of `q`. `scale` defaults to 1 /
/// sqrt(features).
///
/// `mask` broadcasts to (batch, head, query, key). A float mask is added to the scores. Keys where
/// a bool mask is false contribute nothing, whatever they hold, and nor do those that `causal`
/// hides: the last query sees all the keys, and each one before it one fewer. A query without keys
/// gives 0.
Array attention(const Array& q, const Array& k, const Array& v,
                const std::optional<Array>& mask = {}, bool causal = false,
                std::optional<double> scale = {});

// NOLINTBEGIN(google-explicit-constructor)
/// A number for each axis of an image, or one for both.
struct Pair {
  constexpr Pair(int64_t both) : Pair(both, both) {}
  constexpr Pair(int64_t height, int64_t width) : height(height), width(width) {}
  int64_t height;
  int64_t width;
};

struct Padding {
  constexpr Padding(int64_t all) : Padding(all, all) {}
  constexpr Padding(int64_t height, int64_t width) : Padding(height, height, width, width) {}
  constexpr Padding(int64_t top, int64_t bottom, int64_t left, int64_t right)
      : top(top), bottom(bottom), left(left), right(right) {}
  int64_t top;
  int64_t bottom;
  int64_t left;
  int64_t right;
};
// NOLINTEND(google-explicit-constructor)

/// The cross-correlation of `x` (image, height, width, channel), padded with zeros, and `w`
/// (height, width, input channel, output channel). Each group of output channels reads its own
/// input channels.
Array conv2d(const Array& x, const Array& w, Pair stride = 1, const Padding& padding = 0,
             Pair dilation = 1, int64_t groups = 1);

/// The stride defaults to the window. The padding never wins a maximum, and counts as zeros in a
/// mean.
Array max_pool2d(const Array& x, Pair window, std::optional<Pair> stride = {},
                 const Padding& padding = 0);
Array avg_pool2d(const Array& x, Pair window, std::optional<Pair> stride = {},
                 const Padding& padding = 0);

}  // namespace samebits::nn
