#pragma once

#include <cstdint>

namespace samebits {

/// Division of numbers below 2^31 by a constant that has `bits` bits and is no power of two:
///
///     n / divisor = (n * multiplier >> 32) >> shift
///
/// `number` makes a Number of an integer, so that the lemmas can run this on terms.
template <typename Number>
struct Reciprocal {
  Reciprocal(Number divisor, int bits, Number (*number)(uint64_t))
      : multiplier((number(uint64_t{1} << (31 + bits)) / divisor) + number(1)), shift(bits - 1) {}

  Number multiplier;  ///< It has 32 bits.
  int shift;
};

}  // namespace samebits
