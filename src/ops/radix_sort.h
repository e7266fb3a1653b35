#pragma once

#include "ops/ordering.h"

namespace samebits::ops {

/// Whether `radix_order` is faster than merging.
bool suits_radix_sort(const SortKey& key);

/// For each row of a matrix of keys, the positions of its elements in their stable order.
Word radix_order(const SortKey& key);

}  // namespace samebits::ops
