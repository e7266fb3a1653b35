// The operations of sorting.h. Those with several results return lists.

#include <samebits/sorting.h>

#include "convert.h"

namespace samebits::python {
namespace {

template <auto Function, typename... Parameters>
std::vector<Array> pair_from(Parameters... arguments) {
  const auto [first, second] = Function(arguments...);
  return {first, second};
}

std::vector<Array> all_unique(const Array& x) {
  const auto [values, indices, inverse_indices, counts] = unique_all(x);
  return {values, indices, inverse_indices, counts};
}

Array search(const Array& sorted, const Operand& values, bool right,
             const std::optional<Array>& sorter) {
  return searchsorted(sorted, values, right ? Side::right : Side::left, sorter);
}

}  // namespace

void define_sorting(nb::module_& module) {
  define(module, "sort", sort);
  define(module, "argsort", argsort);
  define(module, "top_k", pair_from<top_k, const Array&, int64_t, int>);
  define(module, "searchsorted", search);
  define(module, "scatter_add", scatter_add);
  define(module, "nonzero", nonzero);
  define(module, "repeat_each",
         static_cast<Array (*)(const Array&, const Array&, std::optional<int>)>(repeat));
  define(module, "unique_all", all_unique);
  define(module, "unique_counts", pair_from<unique_counts, const Array&>);
  define(module, "unique_inverse", pair_from<unique_inverse, const Array&>);
  define(module, "unique_values", unique_values);
  define(module, "random_permutation",
         static_cast<Array (*)(const Array&, int64_t)>(random::permutation));
  define(module, "random_shuffle",
         static_cast<Array (*)(const Array&, const Array&, int)>(random::permutation));
}

}  // namespace samebits::python
