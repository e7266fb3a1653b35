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

}  // namespace samebits::nn
