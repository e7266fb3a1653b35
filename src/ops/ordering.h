#pragma once

#include <vector>

#include "ops/word.h"

/// Elements as unsigned words that compare as they are to be sorted.
namespace samebits::ops {

enum class Order : uint8_t {
  ascending,
  descending,
  largest_first,  ///< Descending, but with NaN first.
};

struct SortKey {
  Word word;
  int width = 0;  ///< Its higher bits are zero.
};

/// For a real array. The two zeros have one key, and so have all NaNs.
SortKey sort_key(const Array& x, Order order = Order::ascending);

/// The inverse of `sort_key`, but for a float's zeros and NaNs.
Array from_sort_key(const Word& key, DType dtype, Order order);

/// For each row of a matrix, the int64 positions of its first `count` elements in the order of the
/// keys, of which the last counts most. Equal elements keep their order.
Word stable_order(const std::vector<SortKey>& keys, int64_t count);

}  // namespace samebits::ops
