#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "interp/orders.h"

/// The tensor cores' arithmetic, as docs/numerics.md defines it.
namespace samebits::interp {

/// An operand or an accumulator: `significand * 2^(exponent - 10)` for an operand.
struct TensorNumber {
  int32_t significand = 0;  ///< With its sign.
  int32_t exponent = 0;
  float special = 0;  ///< The number itself if it is not finite, else its sign or zero.
};

/// A float32 loses its 13 lowest bits, and so becomes tf32.
TensorNumber tensor_operand(DType dtype, Bits bits);

/// Below the largest exponent, Hopper keeps this many bits of each addend.
inline constexpr int kKeptBits = 25;

/// One step: the bits of the float32 `total` plus the products of `a` and `b`.
uint32_t add_products(uint32_t total, std::span<const TensorNumber> a,
                      std::span<const TensorNumber> b, int kept_bits = kKeptBits);

/// The float32 product of two row-major matrices: a chain of steps through each segment, a tree
/// over the segments, then +0.
void tensor_dot(DType dtype, DotSizes sizes, const std::byte* a, const std::byte* b,
                std::byte* result);

}  // namespace samebits::interp
