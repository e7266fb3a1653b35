// The parts of complex numbers, their arithmetic, and their products along an axis.

#include "ops/complex.h"

#include <samebits/ops.h>

#include <algorithm>

#include "graph/complex.h"
#include "graph/orders.h"
#include "ops/elementary.h"
#include "ops/elementwise.h"
#include "ops/views.h"

namespace samebits {

using namespace ops;

namespace {

/// `count` elements of each row, read at `position` where the conditions hold.
Array along_rows(const Array& rows, int64_t count, Index position,
                 std::vector<Index> conditions = {}) {
  Shape shape = rows.shape();
  shape.back() = count;
  View view = identity_view(shape.size());
  view.coordinates.back() = std::move(position);
  view.conditions = std::move(conditions);
  return view_of(rows, shape, view);
}

/// Multiplies the elements whose positions differ only in the bit `stride`. One without a partner
/// stays as it is, since multiplying an infinity by 1 + 0j would give NaN.
Array multiply_neighbours(const Array& rows, int64_t stride) {
  const int64_t length = rows.shape().back();
  const int64_t rest = length % (2 * stride);
  const int64_t paired = ((length - rest) / 2) + std::max<int64_t>(rest - stride, 0);
  const int64_t count = length - paired;
  const Index i = coordinate(rows.ndim() - 1);
  const Index first = count <= stride ? i : sum_of(i, affine(quotient_of(i, stride), stride, 0));
  std::vector<Index> has_partner;
  if (paired < count) has_partner.push_back(affine(i, -1, paired - 1));
  const Array left = along_rows(rows, count, first);
  const Array right = along_rows(rows, count, affine(first, 1, stride), has_partner);
  return choose(has_partner, multiply(left, right), left);
}

}  // namespace

Complex Complex::of(const Array& z) {
  auto [real, imag] = lazy::parts_of(z);
  return {Word(std::move(real)), Word(std::move(imag))};
}

Array Complex::array() const { return lazy::from_parts(real.array(), imag.array()); }

Complex ops::operator*(const Complex& a, const Complex& b) {
  return multiply_by_parts(a, b, [](const Word& x, const Word& y) { return x * y; });
}

// Smith's method (1962), on operands that are scaled away from overflow and underflow.
Complex ops::operator/(const Complex& a, const Complex& b) {
  const Math exact(Tier::exact);
  const Word a_scale = scale_for_quotients(bound_of(a));
  const Word b_scale = scale_for_quotients(bound_of(b));
  // Both are turned by a quarter if that makes the divisor's real part the greater.
  const Word turns = abs(b.real) < abs(b.imag);
  const auto prepared = [&](const Complex& z, const Word& scale) {
    return select(turns, {z.imag, -z.real}, z).each([&](const Word& x) { return x * scale; });
  };
  const auto [p, q] = prepared(a, a_scale);
  const auto [c, d] = prepared(b, b_scale);
  const Word slope = select(c == 0, 0, d / c);
  const Word divisor = fma(d, slope, c);
  const Word scale = b_scale / a_scale;
  return {fma(q, slope, p) / divisor * scale, fma(-p, slope, q) / divisor * scale};
}

Complex ops::sign(const Complex& z) {
  const Math exact(Tier::exact);
  const Word bound = bound_of(z);
  const Word scale = scale_for_quotients(bound);
  const Complex balanced = z.each([&](const Word& x) { return x * scale; });
  const Word length = select(is_nan(bound), kNan, hypot(balanced.real, balanced.imag));
  return balanced.each([&](const Word& x) { return select(bound == 0, 0, x / length); });
}

Array ops::complex_product(const Array& rows) {
  const Shape shape(rows.shape().begin(), rows.shape().end() - 1);
  if (rows.size() == 0) return ones(shape, rows.dtype(), rows.device());
  Array rest = rows;
  for (int64_t stride = kSumLanes; stride > 0; stride /= 2) {
    while (rest.shape().back() > stride) rest = multiply_neighbours(rest, stride);
  }
  return reshape(rest, shape);
}

Array ops::complex_prefix_products(const Array& rows) {
  const int64_t length = rows.shape().back();
  if (length == 1 || rows.size() == 0) return rows;
  const Array of_pairs = complex_prefix_products(
      multiply_neighbours(slice_axis(rows, rows.ndim() - 1, 0, length / 2 * 2), 1));
  // An odd position ends a pair, and an even one adds its own element to the pairs before it.
  const Index i = coordinate(rows.ndim() - 1);
  const Index after_first = affine(i, 1, -1);
  const Array before =
      along_rows(of_pairs, length, affine(quotient_of(affine(i, 1, 1), 2), 1, -1), {after_first});
  return choose({affine(remainder_of(i, 2), 1, -1)}, before,
                choose({after_first}, multiply(before, rows), rows));
}

Array real(const Array& x) { return is_complex(x.dtype()) ? lazy::parts_of(x)[0] : x; }

Array imag(const Array& x) { return is_complex(x.dtype()) ? lazy::parts_of(x)[1] : zeros_like(x); }

Array conj(const Array& x) {
  if (!is_complex(x.dtype())) return x;
  const Complex z = Complex::of(x);
  return Complex{z.real, -z.imag}.array();
}

Array make_complex(const Operand& real, const Operand& imag) {
  constexpr Name kName = "make_complex";
  const DType given = common_float_dtype(kName, real, imag);
  require_real(kName, given);
  const DType dtype = real_dtype(complex_dtype(given));
  const Elementwise operands(kName, {&real, &imag});
  return lazy::from_parts(operands.array(real, dtype), operands.array(imag, dtype));
}

}  // namespace samebits
