#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace samebits::checker {

/// What the checker shows. docs/checker.md says what each one means.
enum class Obligation : uint8_t {
  form,
  resources,
  bounds,
  alignment,
  overflow,
  coverage,
  value,
  order,
  race,
  pipeline,
  layout,
  progress,
};

std::string_view name_of(Obligation obligation);

/// Unwinds to `at_place`, which knows where the checker was.
struct Failure {
  Obligation obligation;
  std::string cause;
};

[[noreturn]] void fail(Obligation obligation, std::string_view cause);

inline void require(bool holds, Obligation obligation, std::string_view otherwise) {
  if (!holds) fail(obligation, otherwise);
}

/// Throws the Error that users see.
[[noreturn]] void reject(const Failure& failure, std::string_view place);

/// Runs `work`, and turns a Failure into an Error that names `place()`.
template <typename Work, typename Place>
void at_place(const Work& work, const Place& place) {
  try {
    work();
  } catch (const Failure& failure) {
    reject(failure, place());
  }
}

// The checker's arithmetic never wraps: what does not fit is rejected, as is the one number
// that has no negative.

inline int64_t plus(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum) && sum != INT64_MIN, Obligation::overflow,
          "a sum exceeds 64 bits");
  return sum;
}

inline int64_t times(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product) && product != INT64_MIN, Obligation::overflow,
          "a product exceeds 64 bits");
  return product;
}

inline int64_t minus(int64_t a, int64_t b) { return plus(a, times(b, -1)); }
inline int64_t magnitude(int64_t a) { return a < 0 ? times(a, -1) : a; }

// The divisor is positive in these three.

inline int64_t floor_of(int64_t dividend, int64_t divisor) {
  return (dividend / divisor) - (dividend % divisor < 0 ? 1 : 0);
}

inline int64_t ceiling_of(int64_t dividend, int64_t divisor) {
  return (dividend / divisor) + (dividend % divisor > 0 ? 1 : 0);
}

inline int64_t residue_of(int64_t dividend, int64_t divisor) {
  const int64_t remainder = dividend % divisor;
  return remainder < 0 ? remainder + divisor : remainder;
}

inline bool is_power_of_two(int64_t number) { return number > 0 && (number & (number - 1)) == 0; }

/// Bounds the checker's recursion over indices.
inline constexpr int kMaxQuotientDepth = 256;

/// Without `wide`, indices stay below the first of these and extents do not exceed the second.
inline constexpr int64_t kNarrowIndices = int64_t{1} << 31;
inline constexpr int64_t kNarrowExtent = int64_t{1} << 30;

}  // namespace samebits::checker
