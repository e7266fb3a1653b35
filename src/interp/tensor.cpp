#include "interp/tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "graph/orders.h"

namespace samebits::interp {
namespace {

constexpr int kOperandFraction = 10;
constexpr int kTotalFraction = 23;
/// No addend is cut more finely than for this exponent.
constexpr int kLeastExponent = -133;

TensorNumber decode(Bits bits, int exponent_bits, int fraction_bits) {
  const auto fraction = static_cast<int32_t>(bits & ((1U << fraction_bits) - 1));
  const int32_t top = (1 << exponent_bits) - 1;
  const auto field = static_cast<int32_t>(bits >> fraction_bits) & top;
  const int32_t sign = (bits >> (exponent_bits + fraction_bits)) != 0 ? -1 : 1;
  if (field == top) {
    using Limits = std::numeric_limits<float>;
    const float special = fraction == 0 ? Limits::infinity() : Limits::quiet_NaN();
    return {.special = static_cast<float>(sign) * special};
  }
  if (field == 0 && fraction == 0) return {.exponent = 4 * kLeastExponent};
  return {sign * (field == 0 ? fraction : fraction + (1 << fraction_bits)),
          std::max(field, 1) - (top / 2), static_cast<float>(sign)};
}

/// `value / 2^shift`, cut toward zero.
int64_t cut(int64_t value, int shift) {
  const int64_t magnitude = std::abs(value) >> std::min(shift, 62);
  return value < 0 ? -magnitude : magnitude;
}

/// `sum * 2^exponent`, cut toward zero. Zero is positive, and from 2^128 on the result is infinite.
uint32_t encode(int64_t sum, int exponent) {
  const double exact = std::ldexp(static_cast<double>(std::abs(sum)), exponent);
  const float nearest =
      exact < 0x1p128
          ? static_cast<float>(std::min<double>(exact, std::numeric_limits<float>::max()))
          : std::numeric_limits<float>::infinity();
  const uint32_t bits =
      std::bit_cast<uint32_t>(nearest) - (nearest > exact && exact < 0x1p128 ? 1 : 0);
  return sum < 0 && bits != 0 ? bits | 0x80000000 : bits;
}

}  // namespace

TensorNumber tensor_operand(DType dtype, Bits bits) {
  if (dtype == DType::float16) return decode(bits, 5, kOperandFraction);
  return decode(dtype == DType::bfloat16 ? bits << 3 : bits >> 13, 8, kOperandFraction);
}

uint32_t add_products(uint32_t total, std::span<const TensorNumber> a,
                      std::span<const TensorNumber> b, int kept_bits) {
  const TensorNumber c = decode(total, 8, kTotalFraction);
  float special = c.special;
  int largest = std::max(c.exponent, kLeastExponent);
  for (size_t k = 0; k < a.size(); ++k) {
    special += a[k].special * b[k].special;
    largest = std::max(largest, a[k].exponent + b[k].exponent);
  }
  if (std::isnan(special)) return canonical_nan(DType::float32);
  if (std::isinf(special)) return std::bit_cast<uint32_t>(special);

  int64_t sum = cut(int64_t{c.significand} << (kept_bits - kTotalFraction), largest - c.exponent);
  for (size_t k = 0; k < a.size(); ++k) {
    const int64_t product = int64_t{a[k].significand} * b[k].significand;
    sum += cut(product << (kept_bits - (2 * kOperandFraction)),
               largest - a[k].exponent - b[k].exponent);
  }
  return encode(sum, largest - kept_bits);
}

void tensor_dot(DType dtype, DotSizes sizes, const std::byte* a, const std::byte* b,
                std::byte* result) {
  const auto [rows, depth, columns] = sizes;
  const auto operand = [&](const std::byte* matrix, int64_t index) {
    return tensor_operand(dtype, read_element(matrix, size_of(dtype), index));
  };
  std::vector<TensorNumber> left(rows * depth);
  std::vector<TensorNumber> right(depth);
  for (int64_t i = 0; i < rows * depth; ++i) left[i] = operand(a, i);
  Tree segments(Operation::add, DType::float32, 1);
  const MapFunction add = map_function(Operation::add, DType::float32, DType::float32);
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t k = 0; k < depth; ++k) right[k] = operand(b, (k * columns) + column);
    for (int64_t row = 0; row < rows; ++row) {
      segments.clear();
      uint32_t total = 0;
      for (int64_t k = 0; k < depth;) {
        const auto count = std::min<size_t>(tensor_step(dtype), depth - k);
        total = add_products(total, {&left[(row * depth) + k], count}, {&right[k], count});
        k += static_cast<int64_t>(count);
        if (k % kDotSegment != 0 && k != depth) continue;
        segments.push(&total);
        total = 0;
      }
      std::byte* const element = result + (((row * columns) + column) * sizeof(float));
      segments.total(element);
      add(element, element, &total, nullptr, 1);
    }
  }
}

}  // namespace samebits::interp
