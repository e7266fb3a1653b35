// Promotion and conversion.

#include <samebits/ops.h>

#include "graph/complex.h"
#include "ops/complex.h"
#include "ops/elementwise.h"
#include "ops/rules.h"
#include "ops/scalars.h"

namespace samebits {

using namespace ops;

namespace {

/// Rounds an integer word to odd at float32's precision, so that converting it is exact.
Word keep_24_bits(const Word& x) {
  const DType dtype = x.dtype();
  const Word magnitude = is_signed_integer(dtype) ? x ^ (x >> (width_of(dtype) - 1)) : x;
  const Word zeros = apply(Operation::clz, magnitude.cast(unsigned_dtype(dtype)));
  const Word dropped = ((-1 >> zeros) >> 24).cast(dtype);
  return (x | ((x & dropped) + dropped)) & ~dropped;
}

/// A float32 that rounds to the half type as `x` itself would.
Word toward_half(const Array& x, DType half) {
  const Word word = widen(x);
  if (x.dtype() == DType::float64) {
    const Word nearest = word.cast(DType::float32);
    const Word odd = round_to_odd(nearest, word - nearest.cast(DType::float64));
    return Word(derived_like(odd.array(), [&] { return nearest.array(); }));
  }
  // An integer that float32 has to round overflows float16 anyway.
  const bool rounds_twice = half == DType::bfloat16 && is_integer(x.dtype()) && is_word(x.dtype());
  return (rounds_twice ? keep_24_bits(word) : word).cast(DType::float32);
}

Word saturate_to_narrow(const Word& real, DType integer) {
  const auto least = static_cast<int>(least_of(integer));
  const auto greatest = static_cast<int>(greatest_of(integer));
  return minimum(maximum(real.cast(DType::int32), least), greatest);
}

Array convert_real(const Array& x, DType dtype) {
  const DType from = x.dtype();
  if (from == dtype) return x;
  const Word source(x);
  if (is_defined(Operation::cast, dtype, from)) return source.cast(dtype).array();
  if (from == DType::bool_) {
    return select(source, source.constant(1, dtype), source.constant(0, dtype)).array();
  }
  if (is_half(dtype)) return narrow(toward_half(x, dtype), dtype);
  if (is_integer(dtype) && !is_word(dtype)) {
    return narrow(saturate_to_narrow(widen(x), dtype), dtype);
  }
  return narrow(widen(x), dtype);
}

}  // namespace

DType result_type(DType a, DType b) { return common_dtype("result_type", a, b); }

DType result_type(DType a, Scalar b) {
  if (b.kind() == Scalar::Kind::complex) return complex_dtype(a);
  const bool keeps = is_inexact(a) || (is_integer(a) && b.kind() != Scalar::Kind::real);
  return keeps ? a : default_dtype(b);
}

DType result_type(const std::vector<Operand>& operands) {
  if (operands.empty()) {
    fail(ErrorKind::value, "result_type", "there are no operands", "give at least one");
  }
  std::vector<const Operand*> pointers;
  pointers.reserve(operands.size());
  for (const Operand& operand : operands) pointers.push_back(&operand);
  return common_dtype("result_type", pointers);
}

bool can_cast(DType from, DType to) {
  if (is_integer(from) && is_integer(to)) {
    return least_of(to) <= least_of(from) && greatest_of(from) <= greatest_of(to);
  }
  return result_type(from, to) == to;
}

Array astype(const Array& x, DType dtype) {
  const DType from = x.dtype();
  if (from == dtype) return x;
  if (is_complex(dtype)) {
    const DType part = real_dtype(dtype);
    const Array second = is_complex(from) ? convert_real(imag(x), part) : zeros_like(x, part);
    return lazy::from_parts(convert_real(real(x), part), second);
  }
  if (is_complex(from)) {
    if (dtype == DType::bool_) return (~is_zero(Complex::of(x))).array();
    fail(ErrorKind::type, "astype",
         fmt::format("{} would lose its imaginary part in {}", name_of(from), name_of(dtype)),
         "take real(x) or abs(x) first");
  }
  return convert_real(x, dtype);
}

Array bitcast(const Array& x, DType dtype) {
  require_real("bitcast", x.dtype());
  require_real("bitcast", dtype);
  if (x.dtype() != dtype && !is_defined(Operation::bitcast, dtype, x.dtype())) {
    fail(ErrorKind::type, "bitcast",
         fmt::format("{} cannot be read as {}", name_of(x.dtype()), name_of(dtype)),
         "give two dtypes of the same size, neither of them bool, or convert values with astype");
  }
  return Word(x).bitcast(dtype).array();
}

}  // namespace samebits
