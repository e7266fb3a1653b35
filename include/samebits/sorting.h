#pragma once

#include <samebits/array.h>
#include <samebits/operand.h>

#include <cstdint>
#include <optional>
#include <vector>

/// Sorting, searching, and writing at positions that come from data.
///
/// Sorting is stable. The two zeros are equal, and so are all NaNs, which come last in either
/// direction. Elements keep their bits.
namespace samebits {

Array sort(const Array& x, int axis = -1, bool descending = false);
/// The int64 positions that `sort` takes its elements from.
Array argsort(const Array& x, int axis = -1, bool descending = false);

struct TopK {
  Array values;
  Array indices;
};
/// The `k` largest elements along an axis, the largest first, and of equal ones the earliest. As
/// for `max` and `argmax`, a NaN is larger than any number.
TopK top_k(const Array& x, int64_t k, int axis = -1);

enum class Side : uint8_t { left, right };
/// Where each value would go in `sorted`, which has one axis: before its equals, or after them.
/// With a `sorter`, it is `take(sorted, sorter)` that ascends.
Array searchsorted(const Array& sorted, const Operand& values, Side side = Side::left,
                   const std::optional<Array>& sorter = {});

/// What `x` would be after NumPy's `add.at` along one axis. `values` broadcasts to the shape of
/// `take(x, indices, axis)`. Values for one element are added in the order of their indices. An
/// index out of range throws when the result is read.
[[nodiscard]] Array scatter_add(const Array& x, const Array& indices, const Operand& values,
                                int axis = 0);

// The shapes of the following depend on data. They wait for it, and throw under `jit` and `export`.

/// For each axis, the int64 coordinates of the elements that are not zero, in row-major order.
std::vector<Array> nonzero(const Array& x);
/// Repeats each element as often as its count says. One count may serve for all.
Array repeat(const Array& x, const Array& repeats, std::optional<int> axis = {});

/// The distinct elements of an array. Each NaN is distinct, and the two zeros are not.
struct Unique {
  Array values;           ///< Ascending.
  Array indices;          ///< Where each first occurs in the flattened array.
  Array inverse_indices;  ///< For each element of the array, its position in `values`.
  Array counts;
};
Unique unique_all(const Array& x);

struct UniqueCounts {
  Array values;
  Array counts;
};
UniqueCounts unique_counts(const Array& x);

struct UniqueInverse {
  Array values;
  Array inverse_indices;
};
UniqueInverse unique_inverse(const Array& x);

Array unique_values(const Array& x);

namespace random {

/// The int64 numbers below `count`, in the order of as many random 64-bit words.
Array permutation(const Array& key, int64_t count);
/// `x` with its slices along an axis in that order.
Array permutation(const Array& key, const Array& x, int axis = 0);

}  // namespace random
}  // namespace samebits
