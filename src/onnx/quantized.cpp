// Quantisation, and products of integers.

#include "onnx/operators.h"

namespace samebits::onnx {
namespace {

/// A scale or a zero point, for all of `x`, for each slice along an axis, or for each block.
Array spread_over(const Call& call, const Array& x, const Array& parameter) {
  const int axis = call.integer("axis", 1);
  if (const int block = call.integer("block_size", 0); block > 0)
    return slice_along(repeat(parameter, block, axis), axis, {.stop = extent(x, axis)});
  return parameter.size() == 1 ? reshape(parameter, {}) : along_axis(parameter, axis, x.ndim());
}

/// Rounds to even, adds the zero point and saturates, in the zero point's dtype.
Array quantized(const Array& steps, const Array& zero) {
  if (!is_integer(zero.dtype())) unsupported("quantisation to a float");
  return astype(widened(round(steps)) + astype(zero, DType::float32), zero.dtype());
}

Array quantize(const Call& call) {
  const Array x = call[0];
  const DType working = call.dtype("precision", call.prototype(1).dtype());
  const Array zero = call.has(2) ? spread_over(call, x, call[2])
                                 : zeros({}, call.dtype("output_dtype", DType::uint8));
  return quantized(astype(x, working) / astype(spread_over(call, x, call[1]), working), zero);
}

Array dequantize(const Call& call) {
  Array x = astype(call[0], DType::int32);
  if (call.has(2)) x = x - astype(spread_over(call, x, call[2]), DType::int32);
  const Array scale = spread_over(call, x, call[1]);
  return astype(astype(x, DType::float32) * widened(scale),
                call.dtype("output_dtype", scale.dtype()));
}

Results quantize_dynamically(const Call& call) {
  const Array x = call[0];
  const Array least = minimum(min(x), 0);
  const Array width = maximum(max(x), 0) - least;
  const Array scale = where(width == 0, 1, width / 255);
  const Array zero = astype(round(-least / scale), DType::uint8);
  return {quantized(x / scale, zero), scale, zero};
}

Array zero_point(const Call& call, size_t input) {
  return call.has(input) ? astype(call[input], DType::int32) : zeros({}, DType::int32);
}

/// A parameter of a left factor that has one axis belongs to its rows.
Array by_row(const Array& x) { return x.ndim() == 1 && x.size() > 1 ? expand_dims(x, 1) : x; }

Array integer_product(const Call& call, size_t b, size_t a_zero, size_t b_zero) {
  return matmul(astype(call[0], DType::int32) - by_row(zero_point(call, a_zero)),
                astype(call[b], DType::int32) - zero_point(call, b_zero));
}

Array integer_convolution(const Call& call, size_t w, size_t x_zero, size_t w_zero) {
  return convolve(call, astype(call[0], DType::int32) - zero_point(call, x_zero), w,
                  zero_point(call, w_zero));
}

/// Both operators have their scales at inputs 1, 4 and 6, each before its zero point.
Array requantized(const Call& call, const Array& totals) {
  const Array factor = by_row(widened(call[1])) * widened(call[4]) / by_row(widened(call[6]));
  return quantized(astype(totals, DType::float32) * factor, by_row(call[7]));
}

Array quantized_convolution(const Call& call) {
  const Array totals = integer_convolution(call, 3, 2, 5);
  return requantized(call, call.has(8) ? totals + call[8] : totals);
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ConvInteger", [](const Call& call) { return integer_convolution(call, 1, 2, 3); },
     Form::channels_last, 10},
    {"DequantizeLinear", dequantize},
    {"DynamicQuantizeLinear", quantize_dynamically},
    {"MatMulInteger", [](const Call& call) { return integer_product(call, 1, 2, 3); },
     Form::general, 10},
    {"QLinearConv", quantized_convolution, Form::channels_last, 10},
    {"QLinearMatMul",
     [](const Call& call) { return requantized(call, integer_product(call, 3, 2, 5)); }},
    {"QuantizeLinear", quantize},
});

}  // namespace

std::span<const Operator> quantized_operators() { return kOperators; }

}  // namespace samebits::onnx
