// Arithmetic that needs only a few primitives.

#include <samebits/ops.h>

#include "ops/complex.h"
#include "ops/elementwise.h"
#include "ops/fast.h"
#include "ops/rules.h"
#include "ops/scalars.h"

namespace samebits {

using namespace ops;

namespace {

/// A real factor or divisor scales each part, so that no infinity meets a zero of its making.
Array on_complex(Name name, const Operand& a, const Operand& b, DType dtype, Operation operation) {
  const Elementwise operands(name, {&a, &b});
  if (operation == Operation::add || operation == Operation::subtract) {
    return apply(operation, operands.word(a, dtype), operands.word(b, dtype)).array();
  }
  const auto is_real = [&](const Operand& x) { return !is_complex(common_dtype(name, {&x})); };
  const auto parts = [&](const Operand& x) { return Complex::of(operands.array(x, dtype)); };
  const auto scale = [&](const Operand& z, const Operand& by) {
    const Word factor = operands.word(by, real_dtype(dtype));
    return parts(z).each([&](const Word& part) { return apply(operation, part, factor); }).array();
  };
  if (is_real(b)) return scale(a, b);
  if (operation == Operation::divide) return (parts(a) / parts(b)).array();
  return is_real(a) ? scale(b, a) : (parts(a) * parts(b)).array();
}

/// One primitive, or what the `fast` tier's rules make of it.
Array on_numbers(Name name, const Operand& a, const Operand& b, DType dtype, Operation operation) {
  if (is_complex(dtype) && operation <= Operation::divide) {
    return on_complex(name, a, b, dtype, operation);
  }
  return on_words(name, a, b, dtype, [operation](const Word& x, const Word& y) {
    if (operation == Operation::add || operation == Operation::subtract)
      return add_contracted(operation, x, y);
    if (operation == Operation::divide && approximates(x))
      return x * apply(Operation::rough_reciprocal, y);
    return apply(operation, x, y);
  });
}

/// One primitive after promotion. On bools it is `for_bools`.
Array promoted(Name name, const Operand& a, const Operand& b, Operation operation,
               Operation for_bools) {
  const DType dtype = common_dtype(name, {&a, &b});
  if (dtype != DType::bool_) return on_numbers(name, a, b, dtype, operation);
  const Elementwise operands(name, {&a, &b});
  return apply(for_bools, Word(operands.array(a, dtype)), Word(operands.array(b, dtype))).array();
}

void refuse_bool(Name name, DType dtype) {
  if (dtype == DType::bool_) fail_dtype(name, dtype, "a logical operation, or a numeric dtype");
}

Bits sign_bit(DType dtype) { return Bits{1} << (width_of(dtype) - 1); }

/// Widening is exact, and the float32 result is rounded to odd.
Word half_fma(const Word& a, const Word& b, const Word& c) {
  const Word nearest = fma(a, b, c);
  // The product has at most 22 bits, so taking the result from the larger addend is exact.
  const Word error = select(abs(c) >= abs(a * b), fma(a, b, c - nearest), fma(a, b, -nearest) + c);
  return round_to_odd(nearest, error);
}

/// A product, unlike a negation, keeps a NaN canonical.
Word ceiling(const Word& x) { return floor(-x) * -1; }

template <typename Formula>
Array to_whole(Name name, const Array& x, Formula formula) {
  require_real(name, x.dtype());
  return is_float(x.dtype()) ? narrow(formula(widen(x)), x.dtype()) : x;
}

/// A bound of `clip` in the dtype of `x`. An integer scalar outside that dtype saturates.
Operand bound_for(const Array& x, const Operand& bound) {
  const DType dtype = x.dtype();
  require_real("clip", common_dtype("clip", {&bound}));
  if (!is_float(dtype) && is_float(common_dtype("clip", {&bound}))) {
    fail(ErrorKind::type, "clip", fmt::format("an array of {} has a float bound", name_of(dtype)),
         "give integer bounds, or convert the array with astype");
  }
  const Scalar* scalar = bound.scalar();
  if (scalar == nullptr || !is_integer(dtype) || fits(*scalar, dtype)) return bound;
  if (scalar->real() < 0) return static_cast<int64_t>(least_of(dtype));
  return static_cast<uint64_t>(greatest_of(dtype));
}

}  // namespace

Array add(const Operand& a, const Operand& b) {
  return promoted("add", a, b, Operation::add, Operation::bit_or);
}

Array subtract(const Operand& a, const Operand& b) {
  const DType dtype = common_dtype("subtract", {&a, &b});
  refuse_bool("subtract", dtype);
  return on_numbers("subtract", a, b, dtype, Operation::subtract);
}

Array multiply(const Operand& a, const Operand& b) {
  return promoted("multiply", a, b, Operation::multiply, Operation::bit_and);
}

Array divide(const Operand& a, const Operand& b) {
  return on_numbers("divide", a, b, common_float_dtype("divide", a, b), Operation::divide);
}

Array fma(const Operand& a, const Operand& b, const Operand& c) {
  const DType dtype = common_dtype("fma", {&a, &b, &c});
  require_real("fma", dtype);
  const Elementwise operands("fma", {&a, &b, &c});
  const Word x = operands.word(a, dtype);
  const Word y = operands.word(b, dtype);
  const Word z = operands.word(c, dtype);
  if (!is_float(dtype)) return narrow((x * y) + z, dtype);
  if (!is_half(dtype)) return fma(x, y, z).array();
  return derived_like(narrow(half_fma(x, y, z), dtype),
                      [&] { return narrow(fma(x, y, z), dtype); });
}

Array maximum(const Operand& a, const Operand& b) {
  return promoted("maximum", a, b, Operation::maximum, Operation::bit_or);
}

Array minimum(const Operand& a, const Operand& b) {
  return promoted("minimum", a, b, Operation::minimum, Operation::bit_and);
}

Array clip(const Array& x, const std::optional<Operand>& min, const std::optional<Operand>& max) {
  require_real("clip", x.dtype());
  Array clipped = x;
  if (min) clipped = promoted("clip", x, bound_for(x, *min), Operation::maximum, Operation::bit_or);
  if (max) {
    clipped = promoted("clip", clipped, bound_for(x, *max), Operation::minimum, Operation::bit_and);
  }
  return astype(clipped, x.dtype());
}

Array copysign(const Operand& magnitude, const Operand& sign) {
  const DType dtype = common_float_dtype("copysign", magnitude, sign);
  require_real("copysign", dtype);
  const Elementwise operands("copysign", {&magnitude, &sign});
  const Array size = operands.array(magnitude, dtype);
  const Word kept = to_bits(size) & (sign_bit(dtype) - 1);
  const Word given = to_bits(operands.array(sign, dtype)) & sign_bit(dtype);
  return with_slope(with_bits(kept | given, dtype), size, [](const Array& x, const Array& y) {
    return samebits::sign(x) * samebits::sign(y);
  });
}

Array nextafter(const Operand& from, const Operand& toward) {
  const DType dtype = common_float_dtype("nextafter", from, toward);
  require_real("nextafter", dtype);
  const Math exact(Tier::exact);
  const Elementwise operands("nextafter", {&from, &toward});
  const Array start = operands.array(from, dtype);
  const Array goal = operands.array(toward, dtype);
  const Word x = widen(start);
  const Word y = widen(goal);
  const Word bits = to_bits(start);
  const Word step = select((x < y) ^ (x > 0), bits - 1, bits + 1);
  const Word next = select(x == 0, (to_bits(goal) & sign_bit(dtype)) | 1, step);
  const Word stays = select(x == y, to_bits(goal), canonical_nan(dtype));
  return derived_like(with_bits(select((x < y) | (x > y), next, stays), dtype),
                      [&] { return operands.array(from, dtype); });
}

// Widening a half is arithmetic, so the sign of one is changed on its bits.

Array negative(const Array& x) {
  const DType dtype = x.dtype();
  refuse_bool("negative", dtype);
  if (is_half(dtype)) {
    return derived_like(with_bits(to_bits(x) ^ sign_bit(dtype), dtype),
                        [&] { return narrow(-widen(x), dtype); });
  }
  return narrow(is_inexact(dtype) ? -Word(x) : 0 - widen(x), dtype);
}

Array abs(const Array& x) {
  const DType dtype = x.dtype();
  if (is_half(dtype)) {
    return derived_like(with_bits(to_bits(x) & (sign_bit(dtype) - 1), dtype),
                        [&] { return narrow(abs(widen(x)), dtype); });
  }
  if (is_float(dtype)) return abs(Word(x)).array();
  if (is_complex(dtype)) return hypot(real(x), imag(x));
  if (!is_signed_integer(dtype)) return x;
  const Word word = widen(x);
  return narrow(maximum(word, 0 - word), dtype);
}

Array positive(const Array& x) {
  refuse_bool("positive", x.dtype());
  return x;
}

Array sign(const Array& x) {
  const DType dtype = x.dtype();
  refuse_bool("sign", dtype);
  if (is_complex(dtype)) {
    return derived_like(sign(Complex::of(x)).array(),
                        [&] { return x / where(x == 0, kInfinity, abs(x)); });
  }
  const Word word = widen(x);
  if (is_unsigned_integer(dtype)) return narrow(minimum(word, 1), dtype);
  if (is_integer(dtype)) return narrow(maximum(minimum(word, 1), -1), dtype);
  // Adding +0 makes either zero positive and a NaN canonical.
  return without_derivative(narrow(select(word > 0, 1, select(word < 0, -1, word + 0)), dtype));
}

Array square(const Array& x) {
  if (is_complex(x.dtype())) return multiply(x, x);
  const Word word = widen(x);
  return narrow(word * word, numeric_dtype(x.dtype()));
}

Array reciprocal(const Array& x) { return divide(1, x); }

Array floor(const Array& x) {
  return to_whole("floor", x, [](const Word& word) { return floor(word); });
}

Array ceil(const Array& x) { return to_whole("ceil", x, ceiling); }

Array trunc(const Array& x) {
  return to_whole("trunc", x,
                  [](const Word& word) { return select(word < 0, ceiling(word), floor(word)); });
}

Array round(const Array& x) {
  return is_inexact(x.dtype()) ? narrow(round(widen(x)), x.dtype()) : x;
}

}  // namespace samebits
