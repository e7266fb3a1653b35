#pragma once

#include <samebits/ops.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

/// Grids, differences and counts.
namespace samebits {

/// Broadcasts each flattened array along an axis of its own. With "ij" those are in order, and with
/// "xy" the first two change places.
std::vector<Array> meshgrid(const std::vector<Array>& arrays, std::string_view indexing = "xy");

/// Subtracts each element from the next, `n` times over, after joining `prepend` and `append` to
/// the axis. Either may be a single value. Bools give whether neighbours differ.
Array diff(const Array& x, int axis = -1, int64_t n = 1, const std::optional<Operand>& prepend = {},
           const std::optional<Operand>& append = {});

Array count_nonzero(const Array& x, const Axes& axes = {}, bool keepdims = false);

/// A view whose element at `i` is that of the flattened `x` at `offset + sum(i * strides)`. Strides
/// count elements, and may be zero or negative. Throws if any position is outside `x`.
Array as_strided(const Array& x, const Shape& shape, const std::vector<int64_t>& strides,
                 int64_t offset = 0);

namespace detail {
/// The same value, which when it is computed shares its memory with no other array.
Array unshared(const Array& x);
}  // namespace detail

}  // namespace samebits
