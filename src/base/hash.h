#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace samebits {

/// A quick hash of words, for tables that go on to compare whole keys.
class Hasher {
 public:
  template <typename... Words>
  void add(Words... words) {
    ((state_ = (std::rotl(state_, 23) ^ static_cast<uint64_t>(words)) * 0x9E3779B97F4A7C15), ...);
  }
  [[nodiscard]] size_t value() const { return state_ ^ (state_ >> 32); }

 private:
  uint64_t state_ = 1;
};

struct HashWords {
  size_t operator()(std::span<const int64_t> words) const {
    Hasher hasher;
    for (const int64_t word : words) hasher.add(word);
    return hasher.value();
  }
};

}  // namespace samebits
