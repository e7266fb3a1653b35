#pragma once

#include <bit>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

/// What each primitive of operation.h means for one element. A bool is a uint8_t, and a half is its
/// bits.
namespace samebits::interp::scalar {

template <typename T>
using Unsigned = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
inline constexpr Unsigned<T> kWidth = 8 * sizeof(T);

template <typename T>
inline constexpr Unsigned<T> kSignBit = Unsigned<T>{1} << (kWidth<T> - 1);

template <typename T>
Unsigned<T> bits_of(T x) {
  return std::bit_cast<Unsigned<T>>(x);
}

/// What arithmetic does to its result: every NaN becomes the positive quiet one.
template <std::floating_point T>
T arithmetic(T x) {
  return std::isnan(x) ? std::numeric_limits<T>::quiet_NaN() : x;
}

// Sums and products of integers wrap, so they are the same for both signs: T is unsigned or a
// float.

template <std::unsigned_integral T>
T arithmetic(T x) {
  return x;
}

template <typename T>
T add(T a, T b) {
  return arithmetic(a + b);
}

template <typename T>
T subtract(T a, T b) {
  return arithmetic(a - b);
}

template <typename T>
T multiply(T a, T b) {
  return arithmetic(a * b);
}

template <typename T>
T multiply_add(T a, T b, T c) {
  if constexpr (std::floating_point<T>) {
    return arithmetic(std::fma(a, b, c));
  } else {
    return (a * b) + c;
  }
}

template <typename T>
T divide(T a, T b) {
  if constexpr (std::floating_point<T>) {
    return arithmetic(a / b);
  } else {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return static_cast<T>(0 - bits_of(a));
    return a / b;
  }
}

template <typename T>
T minimum(T a, T b) {
  const T least = a < b ? a : b;
  if constexpr (std::floating_point<T>) {
    const T either_sign = std::bit_cast<T>(bits_of(a) | bits_of(b));
    const T number = a == b ? either_sign : least;
    return std::isunordered(a, b) ? std::numeric_limits<T>::quiet_NaN() : number;
  }
  return least;
}

template <typename T>
T maximum(T a, T b) {
  const T greatest = a > b ? a : b;
  if constexpr (std::floating_point<T>) {
    const T both_signs = std::bit_cast<T>(bits_of(a) & bits_of(b));
    const T number = a == b ? both_signs : greatest;
    return std::isunordered(a, b) ? std::numeric_limits<T>::quiet_NaN() : number;
  }
  return greatest;
}

template <typename T>
T sqrt(T x) {
  return arithmetic(std::sqrt(x));
}

template <typename T>
T floor(T x) {
  return arithmetic(std::floor(x));
}

template <typename T>
T round(T x) {
  return arithmetic(std::nearbyint(x));
}

/// On a float's bits, like `absolute`.
template <std::unsigned_integral T>
T negate(T bits) {
  return bits ^ kSignBit<T>;
}

template <std::unsigned_integral T>
T absolute(T bits) {
  return bits & ~kSignBit<T>;
}

template <typename T>
T bit_and(T a, T b) {
  return a & b;
}

template <typename T>
T bit_or(T a, T b) {
  return a | b;
}

template <typename T>
T bit_xor(T a, T b) {
  return a ^ b;
}

template <std::unsigned_integral T>
T shift_left(T a, T count) {
  const T shifted = a << (count % kWidth<T>);
  return count < kWidth<T> ? shifted : 0;
}

template <std::integral T>
T shift_right(T a, T count) {
  const T shifted = a >> (bits_of(count) % kWidth<T>);
  const T sign = std::is_signed_v<T> ? a >> (kWidth<T> - 1) : 0;
  return bits_of(count) < kWidth<T> ? shifted : sign;
}

template <std::unsigned_integral T>
T popcount(T x) {
  return std::popcount(x);
}

template <std::unsigned_integral T>
T clz(T x) {
  return std::countl_zero(x);
}

template <typename T>
uint8_t equal(T a, T b) {
  return a == b;
}

template <typename T>
uint8_t not_equal(T a, T b) {
  return a != b;
}

template <typename T>
uint8_t less(T a, T b) {
  return a < b;
}

template <typename T>
uint8_t less_equal(T a, T b) {
  return a <= b;
}

template <typename T>
T select(uint8_t condition, T a, T b) {
  return condition != 0 ? a : b;
}

template <typename T>
T bitcast(T bits) {
  return bits;
}

template <typename To, typename From>
To cast(From x) {
  if constexpr (std::floating_point<From> && std::integral<To>) {
    // The least integer is 0 or a power of two, and so is the one past the greatest.
    constexpr To kLeast = std::numeric_limits<To>::min();
    constexpr To kGreatest = std::numeric_limits<To>::max();
    constexpr To kHalfway = (kGreatest / 2) + 1;
    if (std::isnan(x)) return 0;
    if (x <= static_cast<From>(kLeast)) return kLeast;
    if (x >= 2 * static_cast<From>(kHalfway)) return kGreatest;
    return static_cast<To>(x);
  } else if constexpr (std::floating_point<From>) {
    return arithmetic(static_cast<To>(x));
  } else {
    return static_cast<To>(x);
  }
}

/// Drops the low `count` bits, rounding to nearest even.
inline uint32_t round_off(uint32_t bits, int count) {
  const uint32_t odd = (bits >> count) & 1;
  return (bits + (1U << (count - 1)) - 1 + odd) >> count;
}

inline float from_bfloat16(uint16_t bits) {
  return arithmetic(std::bit_cast<float>(uint32_t{bits} << 16));
}

inline uint16_t to_bfloat16(float x) {
  return static_cast<uint16_t>(round_off(bits_of(arithmetic(x)), 16));
}

/// What turns a float16's biased exponent into a float32's.
inline constexpr uint32_t kRebias = uint32_t{127 - 15} << 23;

inline float from_float16(uint16_t bits) {
  const uint32_t magnitude = bits & 0x7FFFU;
  uint32_t result = (magnitude << 13) + kRebias;
  if (magnitude < 0x0400) result = bits_of(static_cast<float>(magnitude) * 0x1p-24F);
  if (magnitude >= 0x7C00) result |= 0x7F800000U;
  return arithmetic(std::bit_cast<float>(result | ((bits & 0x8000U) << 16)));
}

inline uint16_t to_float16(float x) {
  const float magnitude = std::fabs(x);
  uint32_t result = round_off(bits_of(magnitude) - kRebias, 13);
  // Floats from 0.5 to 1 are 2^-24 apart, as float16's subnormals are, so the sum rounds to those.
  if (magnitude < 0x1p-14F) result = bits_of(magnitude + 0.5F) - bits_of(0.5F);
  if (magnitude >= 0x1p16F) result = 0x7C00;
  return static_cast<uint16_t>(std::isnan(x) ? 0x7E00 : result | ((bits_of(x) >> 16) & 0x8000U));
}

}  // namespace samebits::interp::scalar
