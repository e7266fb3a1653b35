#pragma once

#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "graph/lazy.h"

namespace samebits::ops {

/// The elements of an integer or bool array, as a linear function of their coordinates.
struct Linear {
  int64_t constant = 0;
  std::vector<int64_t> slopes;  ///< One for each axis.

  /// The least and the greatest element.
  [[nodiscard]] std::pair<int64_t, int64_t> range(const Shape& shape) const;
  [[nodiscard]] Index index() const;
};

/// `a + factor * b`, unless it is too large.
std::optional<Linear> sum(Linear a, const Linear& b, int64_t factor, const Shape& shape);

/// Finds the pending arrays that are linear: iotas and integers, their views, sums and multiples,
/// and what comparisons choose where their ranges decide them.
class LinearArrays {
 public:
  /// Looks only a few nodes down, so ask about a long chain's operands first.
  std::optional<Linear> find(const Array& x, int depth = 0);

 private:
  std::optional<Linear> derive(const Array& x, int depth);
  std::optional<Linear> derive_map(const Array& x, const lazy::Origin& origin, int depth);

  /// By node, with a handle that keeps its number from passing to another.
  std::unordered_map<uint32_t, std::pair<Array, std::optional<Linear>>> known_;
};

}  // namespace samebits::ops
