// Reductions and prefixes.

#include <samebits/ops.h>

#include <algorithm>

#include "graph/lazy.h"
#include "ops/complex.h"
#include "ops/reduction.h"
#include "ops/rules.h"
#include "ops/views.h"

namespace samebits {

using namespace ops;

namespace {

/// The dtype of a sum or a product.
DType total_dtype(DType dtype) {
  if (is_inexact(dtype)) return dtype;
  return is_unsigned_integer(dtype) ? DType::uint64 : DType::int64;
}

/// On bools, a sum is "or" and a product is "and". Neither may wrap.
Operation operation_for(Operation operation, DType dtype) {
  if (dtype != DType::bool_) return operation;
  if (operation == Operation::add) return Operation::maximum;
  return operation == Operation::multiply ? Operation::minimum : operation;
}

Array reduce(Name name, Operation operation, const Array& x, const Axes& axes, bool keepdims,
             DType dtype) {
  const Reduction reduction(name, x.shape(), axes);
  if (reduction.count() > 0) operation = operation_for(operation, dtype);
  return reduction.result(reduction.fold(operation, widen(astype(x, dtype))), dtype, keepdims);
}

/// A uint32 that is greatest for the element sought. Every NaN wins, and the zeros are equal.
Word search_key(const Word& x, Operation extreme) {
  const bool greatest = extreme == Operation::maximum;
  if (is_float(x.dtype())) {
    // Either form gives +0 for both zeros, and a positive NaN.
    const Word bits = (greatest ? x + 0 : 0 - x).bitcast(DType::int32);
    return (bits ^ ((bits >> 31) | 0x80000000U)).cast(DType::uint32);
  }
  const uint32_t sign = is_signed_integer(x.dtype()) ? 0x80000000U : 0;
  const uint32_t flips = greatest ? sign : ~sign;
  return (flips == 0 ? x : x ^ flips).cast(DType::uint32);
}

Word row_positions(const Word& rows, DType dtype) {
  const Array positions = lazy::iota(rows.shape().back(), dtype, rows.array().device());
  return Word(broadcast_to(positions, rows.shape()));
}

/// One maximum of the key above the inverted position, so that the first of equals wins.
Word search_in_one_pass(const Word& rows, Operation extreme) {
  const Word packed = (search_key(rows, extreme).cast(DType::uint64) << 32) |
                      (~row_positions(rows, DType::uint32)).cast(DType::uint64);
  const Word best(lazy::reduce(Operation::maximum, packed.array()));
  return ~best.cast(DType::uint32);
}

/// The extreme, then the least position that holds it.
Word search_in_two_passes(Name name, const Word& rows, Operation extreme) {
  const Reduction last(name, rows.shape(), -1);
  Word matches = rows == last.spread(last.fold(extreme, rows));
  if (is_float(rows.dtype())) matches = matches | is_nan(rows);
  const Word positions = row_positions(rows, DType::int64);
  return last.fold(Operation::minimum,
                   select(matches, positions, std::numeric_limits<int64_t>::max()));
}

Array search(Name name, Operation extreme, const Array& x, const Axes& axes, bool keepdims) {
  const Reduction reduction(name, x.shape(), axes);
  require_real(name, x.dtype());
  reduction.require_elements();
  const Word rows = reduction.rows(widen(x));
  const bool packs = size_of(rows.dtype()) == 4 && reduction.count() < (int64_t{1} << 32);
  const Word position =
      packs ? search_in_one_pass(rows, extreme) : search_in_two_passes(name, rows, extreme);
  return reduction.result(position, DType::int64, keepdims);
}

Word squared_size(const Word& x) {
  if (!is_complex(x.dtype())) return x * x;
  const auto [real, imag] = Complex::of(x.array());
  return (real * real) + (imag * imag);
}

DType variance_dtype(const Array& x) { return real_dtype(float_dtype(x.dtype())); }

/// Two passes, so that a large mean does not cancel the digits.
Word variance(const Reduction& reduction, const Array& x, double correction) {
  const Word values = widen(astype(x, float_dtype(x.dtype())));
  const Word deviation = values - reduction.spread(reduction.mean(values));
  const Word total = reduction.sum(squared_size(deviation));
  const double freedom = static_cast<double>(reduction.count()) - correction;
  return total / total.parameter(std::max(freedom, 0.0));
}

Array prefixes(Name name, Operation operation, const Array& x, std::optional<int> axis, DType dtype,
               bool include_initial) {
  if (!axis && x.ndim() > 1) {
    fail(ErrorKind::value, name,
         fmt::format("no axis is given for shape {}", shape_text(x.shape())),
         "name the axis, or flatten the array with reshape");
  }
  const Array source = x.ndim() == 0 ? lazy::reshape(x, {1}) : x;
  const int along = resolve_axis(name, axis.value_or(0), source.ndim());
  const Array rows = moveaxis(widen(astype(source, dtype)).array(), along, -1);
  if (operation != Operation::add && operation != Operation::multiply) require_real(name, dtype);
  const Word scanned(is_complex(dtype) && operation == Operation::multiply
                         ? complex_prefix_products(rows)
                         : lazy::scan(operation_for(operation, dtype), rows));
  Array result = moveaxis(narrow(scanned, dtype), -1, along);
  if (!include_initial) return result;
  std::vector<PadWidth> widths(source.ndim(), {0, 0});
  widths[along].before = 1;
  return pad(result, widths, operation == Operation::add ? 0 : 1);
}

}  // namespace

Array sum(const Array& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  return reduce("sum", Operation::add, x, axes, keepdims, dtype.value_or(total_dtype(x.dtype())));
}

Array prod(const Array& x, const Axes& axes, bool keepdims, std::optional<DType> dtype) {
  return reduce("prod", Operation::multiply, x, axes, keepdims,
                dtype.value_or(total_dtype(x.dtype())));
}

Array max(const Array& x, const Axes& axes, bool keepdims) {
  return reduce("max", Operation::maximum, x, axes, keepdims, x.dtype());
}

Array min(const Array& x, const Axes& axes, bool keepdims) {
  return reduce("min", Operation::minimum, x, axes, keepdims, x.dtype());
}

Array any(const Array& x, const Axes& axes, bool keepdims) {
  return reduce("any", Operation::add, x, axes, keepdims, DType::bool_);
}

Array all(const Array& x, const Axes& axes, bool keepdims) {
  return reduce("all", Operation::multiply, x, axes, keepdims, DType::bool_);
}

Array argmax(const Array& x, const Axes& axes, bool keepdims) {
  return search("argmax", Operation::maximum, x, axes, keepdims);
}

Array argmin(const Array& x, const Axes& axes, bool keepdims) {
  return search("argmin", Operation::minimum, x, axes, keepdims);
}

Array mean(const Array& x, const Axes& axes, bool keepdims) {
  const Reduction reduction("mean", x.shape(), axes);
  const DType dtype = float_dtype(x.dtype());
  return reduction.result(reduction.mean(widen(astype(x, dtype))), dtype, keepdims);
}

Array var(const Array& x, const Axes& axes, bool keepdims, double correction) {
  const Reduction reduction("var", x.shape(), axes);
  return reduction.result(variance(reduction, x, correction), variance_dtype(x), keepdims);
}

Array stddev(const Array& x, const Axes& axes, bool keepdims, double correction) {
  const Reduction reduction("std", x.shape(), axes);
  const Word spread = variance(reduction, x, correction);
  const Word root(with_slope_of_norm(sqrt(spread).array(), spread.array()));
  return reduction.result(root, variance_dtype(x), keepdims);
}

Array cumulative_sum(const Array& x, std::optional<int> axis, std::optional<DType> dtype,
                     bool include_initial) {
  return prefixes("cumulative_sum", Operation::add, x, axis, dtype.value_or(total_dtype(x.dtype())),
                  include_initial);
}

Array cumulative_prod(const Array& x, std::optional<int> axis, std::optional<DType> dtype,
                      bool include_initial) {
  return prefixes("cumulative_prod", Operation::multiply, x, axis,
                  dtype.value_or(total_dtype(x.dtype())), include_initial);
}

Array cumulative_max(const Array& x, std::optional<int> axis) {
  return prefixes("cumulative_max", Operation::maximum, x, axis, x.dtype(), false);
}

Array cumulative_min(const Array& x, std::optional<int> axis) {
  return prefixes("cumulative_min", Operation::minimum, x, axis, x.dtype(), false);
}

}  // namespace samebits
