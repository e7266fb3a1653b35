#pragma once

#include <samebits/array.h>
#include <samebits/error.h>
#include <samebits/operand.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

/// Arrays from formulas, and counted loops.
///
/// Both trace their function: they call it, perhaps several times, with arrays that have no values
/// and must not outlive the call. It may use any operation, read the arrays that it captures at
/// computed positions, and call `build` and `fold`, up to 6 deep. A read out of range throws when
/// the result is read, unless a `where` has discarded it.
namespace samebits {

/// The values of a tuple.
using Tuple = std::vector<Operand>;

namespace detail {

using ElementFormula = std::function<Tuple(const std::vector<Array>&)>;

std::vector<Array> build(const Shape& shape, const ElementFormula& formula,
                         std::optional<Device> device);

/// Whether it stands for a Scalar in a state whose dtype is not settled yet.
bool is_number(const Array& x);

[[noreturn]] void refuse_index_count(size_t taken, size_t given);

/// Passes the indices as one vector, or else one by one.
template <typename Formula, typename... Indices>
auto call_with_indices(const Formula& formula, const std::vector<Array>& all,
                       const Indices&... indices) {
  constexpr size_t kCount = sizeof...(indices);
  if constexpr (std::is_invocable_v<Formula, const Indices&...>) {
    if (all.size() != kCount) refuse_index_count(kCount, all.size());
    return formula(indices...);
  } else if constexpr (kCount < kMaxRank) {
    return call_with_indices(formula, all, indices..., kCount < all.size() ? all[kCount] : Array());
  } else {
    return formula(all);
  }
}

}  // namespace detail

/// The array whose element (i, j, ...) is `formula(i, j, ...)`, where the indices are int64 arrays
/// without axes. The formula may take them as one `std::vector<Array>`. If it returns a vector, so
/// does `build`. The device defaults to that of the arrays that the formula reads.
///
///     build({n}, [&](Array i) { return where(i + 1 < n, get_item(x, {i + 1}), 0); })
template <typename Formula>
auto build(const Shape& shape, const Formula& formula, std::optional<Device> device = {}) {
  using Result = decltype(detail::call_with_indices(formula, {}));
  constexpr bool kIsSingle = std::is_convertible_v<Result, Operand>;
  const auto as_tuple = [&](const std::vector<Array>& indices) {
    const Result result = detail::call_with_indices(formula, indices);
    if constexpr (kIsSingle) {
      return Tuple{result};
    } else {
      return Tuple(result.begin(), result.end());
    }
  };
  std::vector<Array> arrays = detail::build(shape, as_tuple, device);
  if constexpr (kIsSingle) {
    return std::move(arrays[0]);
  } else {
    return arrays;
  }
}

/// The state after `state = step(k, state)` for k from 0 to `count` - 1, computed by a loop within
/// one kernel. The counter is an int64 array without axes.
///
/// The state keeps its dtype and its shape, and each of its elements depends on no other. A Scalar
/// in `initial` takes the dtype and the shape that the steps give it.
Array fold(int64_t count, const Operand& initial,
           const std::function<Operand(const Array& k, const Array& state)>& step);

/// The same for a state of up to 32 values, which have one shape.
std::vector<Array> fold(
    int64_t count, const Tuple& initial,
    const std::function<Tuple(const Array& k, const std::vector<Array>& state)>& step);

}  // namespace samebits
