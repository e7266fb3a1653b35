#pragma once

#include <samebits/array.h>
#include <samebits/operand.h>

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

/// Operations on arrays, named as in the Python array API standard (2024.12), with NumPy's habits
/// where that is silent. docs/numerics.md defines their bits. A wrong shape, axis, dtype or device
/// throws at the call.
namespace samebits {

// Dtypes.

/// NumPy's promotion, except that an integer with a float gives that float's type, float16 with
/// bfloat16 gives float32, and uint64 with a signed integer throws.
DType result_type(DType a, DType b);
/// A scalar keeps `a` unless it is of a higher kind: then the result is int64, float32, or the
/// complex dtype of the precision of `a`.
DType result_type(DType a, Scalar b);
DType result_type(const std::vector<Operand>& operands);
/// Whether promoting `from` with `to` gives `to`.
bool can_cast(DType from, DType to);
/// Rounds once. Integers wrap; a float to an integer truncates, saturates and takes NaN to 0.
/// A complex array becomes only complex or bool.
Array astype(const Array& x, DType dtype);
/// The same bits as another dtype of the same size. Neither may be bool or complex.
Array bitcast(const Array& x, DType dtype);

// Creation. Without a dtype, the result is float32 or follows the scalars given.

Array zeros(const Shape& shape, DType dtype = DType::float32, Device device = {});
Array ones(const Shape& shape, DType dtype = DType::float32, Device device = {});
/// Zeros: no array has undefined bits.
Array empty(const Shape& shape, DType dtype = DType::float32, Device device = {});
Array full(const Shape& shape, Scalar value, std::optional<DType> dtype = {}, Device device = {});
Array zeros_like(const Array& x, std::optional<DType> dtype = {},
                 std::optional<Device> device = {});
Array ones_like(const Array& x, std::optional<DType> dtype = {}, std::optional<Device> device = {});
Array empty_like(const Array& x, std::optional<DType> dtype = {},
                 std::optional<Device> device = {});
Array full_like(const Array& x, Scalar value, std::optional<DType> dtype = {},
                std::optional<Device> device = {});
Array arange(Scalar stop, std::optional<DType> dtype = {}, Device device = {});
Array arange(Scalar start, Scalar stop, Scalar step = 1, std::optional<DType> dtype = {},
             Device device = {});
Array linspace(Scalar start, Scalar stop, int64_t num, bool endpoint = true,
               std::optional<DType> dtype = {}, Device device = {});
/// Ones on diagonal `k`, which is above the main one when positive.
Array eye(int64_t rows, std::optional<int64_t> columns = {}, int64_t k = 0,
          DType dtype = DType::float32, Device device = {});
/// Zeroes the elements above diagonal `k` of the last two axes.
Array tril(const Array& x, int64_t k = 0);
/// Zeroes the elements below diagonal `k` of the last two axes.
Array triu(const Array& x, int64_t k = 0);

// Views. None of them copies: they fuse into the kernel that reads them.

/// One extent may be -1, which stands for whatever is left.
Array reshape(const Array& x, const Shape& shape);
Array permute_dims(const Array& x, const std::vector<int>& axes);
Array matrix_transpose(const Array& x);
Array swapaxes(const Array& x, int first, int second);
Array moveaxis(const Array& x, const Axes& source, const Axes& destination);
/// The axes are positions in the result.
Array expand_dims(const Array& x, const Axes& axes = 0);
/// By default, removes every axis of extent 1.
Array squeeze(const Array& x, const Axes& axes = {});
Shape broadcast_shapes(const Shape& a, const Shape& b);
Array broadcast_to(const Array& x, const Shape& shape);
std::vector<Array> broadcast_arrays(const std::vector<Array>& arrays);
Array flip(const Array& x, const Axes& axes = {});
/// One shift for each axis, or one for them all. Without axes, rolls the flattened array.
Array roll(const Array& x, const std::vector<int64_t>& shifts, const Axes& axes = {});
Array roll(const Array& x, int64_t shift, const Axes& axes = {});
/// Repeats each element. Without an axis, of the flattened array.
Array repeat(const Array& x, int64_t repeats, std::optional<int> axis = {});
Array tile(const Array& x, const std::vector<int64_t>& repetitions);

/// The elements to add at the two ends of an axis.
struct PadWidth {
  int64_t before;
  int64_t after;
};
/// One width for each axis, or one for them all.
Array pad(const Array& x, const std::vector<PadWidth>& widths, Scalar constant_values = 0);
/// With `std::nullopt` for the axis, joins the flattened arrays.
Array concat(const std::vector<Array>& arrays, std::optional<int> axis = 0);
Array stack(const std::vector<Array>& arrays, int axis = 0);
std::vector<Array> unstack(const Array& x, int axis = 0);
/// Cuts an axis into equal sections.
std::vector<Array> split(const Array& x, int64_t sections, int axis = 0);
/// Cuts an axis before each of the positions.
std::vector<Array> split_at(const Array& x, const std::vector<int64_t>& positions, int axis = 0);

// Indexing.

/// Python's `start:stop:step`. `Slice{}` is a whole axis and `Slice{.stop = -1}` all but its end.
struct Slice {
  // NOLINTBEGIN(readability-redundant-member-init): they let callers leave members out.
  std::optional<int64_t> start{};
  std::optional<int64_t> stop{};
  // NOLINTEND(readability-redundant-member-init)
  int64_t step = 1;
};
struct NewAxis {};
struct Ellipsis {};
inline constexpr NewAxis kNewAxis;
inline constexpr Ellipsis kEllipsis;

/// One of the things between the commas of `x[...]`. An Array holds integers, or is a mask.
using Subscript = std::variant<int64_t, Slice, NewAxis, Ellipsis, Array>;

/// NumPy's `x[subscripts]`. An integer out of range throws at once; an element of an index array
/// that is out of range throws when the result is read. A mask waits for its data.
Array get_item(const Array& x, const std::vector<Subscript>& subscripts);
/// What `x` would be after NumPy's `x[subscripts] = value`. The last of duplicates stays.
[[nodiscard]] Array set_item(const Array& x, const std::vector<Subscript>& subscripts,
                             const Operand& value);
/// Replaces the axis by the axes of `indices`. Without an axis, reads the flattened array.
Array take(const Array& x, const Array& indices, std::optional<int> axis = {});
Array take_along_axis(const Array& x, const Array& indices, int axis = -1);

// Arithmetic. Operands broadcast and promote. An integer scalar that does not fit the array's
// dtype throws, except in a comparison.

Array add(const Operand& a, const Operand& b);
Array subtract(const Operand& a, const Operand& b);
Array multiply(const Operand& a, const Operand& b);
/// Integers give float32.
Array divide(const Operand& a, const Operand& b);
Array floor_divide(const Operand& a, const Operand& b);
/// Has the sign of `b`.
Array remainder(const Operand& a, const Operand& b);
Array pow(const Operand& base, const Operand& exponent);
/// `a * b + c`, rounded once.
Array fma(const Operand& a, const Operand& b, const Operand& c);
Array maximum(const Operand& a, const Operand& b);
Array minimum(const Operand& a, const Operand& b);
/// Keeps the dtype of `x`.
Array clip(const Array& x, const std::optional<Operand>& min = {},
           const std::optional<Operand>& max = {});
Array copysign(const Operand& magnitude, const Operand& sign);
Array negative(const Array& x);
Array positive(const Array& x);
Array abs(const Array& x);
Array sign(const Array& x);
Array square(const Array& x);
Array reciprocal(const Array& x);
Array floor(const Array& x);
Array ceil(const Array& x);
Array trunc(const Array& x);
/// Ties go to the even neighbour.
Array round(const Array& x);
/// The float next to `from` in the direction of `toward`, or `toward` if they are equal.
Array nextafter(const Operand& from, const Operand& toward);

// Complex numbers. A real array is its own real part and its own conjugate.

Array real(const Array& x);
Array imag(const Array& x);
Array conj(const Array& x);
/// The complex numbers with exactly these parts, which `real + imag * 1j` is not for all floats.
Array make_complex(const Operand& real, const Operand& imag);

// Elementary functions. Integers give float32. The last four take only real numbers.

Array sqrt(const Array& x);
Array exp(const Array& x);
Array expm1(const Array& x);
Array log(const Array& x);
Array log1p(const Array& x);
Array log2(const Array& x);
Array log10(const Array& x);
Array sin(const Array& x);
Array cos(const Array& x);
Array tan(const Array& x);
Array asin(const Array& x);
Array acos(const Array& x);
Array atan(const Array& x);
Array sinh(const Array& x);
Array cosh(const Array& x);
Array tanh(const Array& x);
Array asinh(const Array& x);
Array acosh(const Array& x);
Array atanh(const Array& x);
Array erf(const Array& x);
/// The angle of the point (x, y), from -pi to pi.
Array atan2(const Operand& y, const Operand& x);
/// `sqrt(a * a + b * b)`, without overflow or underflow on the way.
Array hypot(const Operand& a, const Operand& b);
/// `log(exp(a) + exp(b))`, likewise.
Array logaddexp(const Operand& a, const Operand& b);

// Comparisons, tests and logic.

Array equal(const Operand& a, const Operand& b);
Array not_equal(const Operand& a, const Operand& b);
Array less(const Operand& a, const Operand& b);
Array less_equal(const Operand& a, const Operand& b);
Array greater(const Operand& a, const Operand& b);
Array greater_equal(const Operand& a, const Operand& b);
Array signbit(const Array& x);
Array isnan(const Array& x);
Array isinf(const Array& x);
Array isfinite(const Array& x);
Array logical_and(const Operand& a, const Operand& b);
Array logical_or(const Operand& a, const Operand& b);
Array logical_xor(const Operand& a, const Operand& b);
Array logical_not(const Array& x);
Array where(const Operand& condition, const Operand& if_true, const Operand& if_false);

Array bitwise_and(const Operand& a, const Operand& b);
Array bitwise_or(const Operand& a, const Operand& b);
Array bitwise_xor(const Operand& a, const Operand& b);
Array bitwise_invert(const Array& x);
Array bitwise_left_shift(const Operand& x, const Operand& count);
Array bitwise_right_shift(const Operand& x, const Operand& count);

// Reductions. Without a dtype, sums and products of bools and integers have 64 bits.

Array sum(const Array& x, const Axes& axes = {}, bool keepdims = false,
          std::optional<DType> dtype = {});
Array prod(const Array& x, const Axes& axes = {}, bool keepdims = false,
           std::optional<DType> dtype = {});
Array max(const Array& x, const Axes& axes = {}, bool keepdims = false);
Array min(const Array& x, const Axes& axes = {}, bool keepdims = false);
/// The position of the first NaN, else of the first maximum. Several axes flatten in order.
Array argmax(const Array& x, const Axes& axes = {}, bool keepdims = false);
Array argmin(const Array& x, const Axes& axes = {}, bool keepdims = false);
Array mean(const Array& x, const Axes& axes = {}, bool keepdims = false);
/// Divides by the count minus `correction`.
Array var(const Array& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
/// Python's `std`.
Array stddev(const Array& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Array any(const Array& x, const Axes& axes = {}, bool keepdims = false);
Array all(const Array& x, const Axes& axes = {}, bool keepdims = false);

// Prefixes. The axis may be left out for an array of one axis. `include_initial` puts the
// operation's identity in front.

Array cumulative_sum(const Array& x, std::optional<int> axis = {}, std::optional<DType> dtype = {},
                     bool include_initial = false);
Array cumulative_prod(const Array& x, std::optional<int> axis = {}, std::optional<DType> dtype = {},
                      bool include_initial = false);
Array cumulative_max(const Array& x, std::optional<int> axis = {});
Array cumulative_min(const Array& x, std::optional<int> axis = {});

/// Multiplies the last two axes and broadcasts the others. A vector counts as a row on the left and
/// as a column on the right.
Array matmul(const Array& a, const Array& b);

// Operators. `/` is true division, and `%` floors, as in Python.

inline Array operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Array operator-(const Operand& a, const Operand& b) { return subtract(a, b); }
inline Array operator*(const Operand& a, const Operand& b) { return multiply(a, b); }
inline Array operator/(const Operand& a, const Operand& b) { return divide(a, b); }
inline Array operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline Array operator&(const Operand& a, const Operand& b) { return bitwise_and(a, b); }
inline Array operator|(const Operand& a, const Operand& b) { return bitwise_or(a, b); }
inline Array operator^(const Operand& a, const Operand& b) { return bitwise_xor(a, b); }
inline Array operator<<(const Operand& a, const Operand& b) { return bitwise_left_shift(a, b); }
inline Array operator>>(const Operand& a, const Operand& b) { return bitwise_right_shift(a, b); }
inline Array operator==(const Operand& a, const Operand& b) { return equal(a, b); }
inline Array operator!=(const Operand& a, const Operand& b) { return not_equal(a, b); }
inline Array operator<(const Operand& a, const Operand& b) { return less(a, b); }
inline Array operator<=(const Operand& a, const Operand& b) { return less_equal(a, b); }
inline Array operator>(const Operand& a, const Operand& b) { return greater(a, b); }
inline Array operator>=(const Operand& a, const Operand& b) { return greater_equal(a, b); }
inline Array operator-(const Array& x) { return negative(x); }
inline Array operator+(const Array& x) { return positive(x); }
inline Array operator~(const Array& x) { return bitwise_invert(x); }

inline Array& operator+=(Array& a, const Operand& b) { return a = a + b; }
inline Array& operator-=(Array& a, const Operand& b) { return a = a - b; }
inline Array& operator*=(Array& a, const Operand& b) { return a = a * b; }
inline Array& operator/=(Array& a, const Operand& b) { return a = a / b; }

}  // namespace samebits
