#pragma once

#include <samebits/dtype.h>

#include <cstdint>
#include <string_view>

namespace samebits {

/// One element: its bits, zero-extended. A bool is 0 or 1.
using Bits = uint64_t;

/// The scalar primitives, which are all that a back end implements. Each is total.
///
/// They compute on "words": 32- and 64-bit integers, float32 and float64. Narrower types are only
/// moved (`select`, `bitcast`) and converted (`cast`). Operands have the result's dtype unless
/// noted.
///
/// Float arithmetic rounds once to nearest even, keeps subnormals, and gives `canonical_nan` for
/// any NaN result. `negate`, `absolute`, `select` and `bitcast` are moves, which keep a NaN's other
/// bits.
enum class Operation : uint8_t {
  add,          ///< Words. Integers wrap.
  subtract,     ///< Words.
  multiply,     ///< Words.
  divide,       ///< Words. Integers truncate, x / 0 is 0, and the least integer / -1 is itself.
  minimum,      ///< Words. NaN if either is; -0 is below +0.
  maximum,      ///< Words.
  fma,          ///< Float words: a * b + c.
  sqrt,         ///< Float words.
  floor,        ///< Float words.
  round,        ///< Float words: to the nearest whole number, ties to even.
  negate,       ///< Float words: flips the sign bit.
  absolute,     ///< Float words: clears the sign bit.
  bit_and,      ///< Integer words and bool.
  bit_or,       ///< Integer words and bool.
  bit_xor,      ///< Integer words and bool.
  shift_left,   ///< Integer words. The count is read as unsigned; from the width on, the result is
                ///< 0.
  shift_right,  ///< Likewise; a signed dtype fills with its sign.
  popcount,     ///< Integer words.
  clz,          ///< Integer words: leading zeros, the width for 0.
  equal,        ///< Two words of one dtype give a bool.
  not_equal,    ///< True if either is NaN, unlike the other three.
  less,
  less_equal,
  select,  ///< (bool, a, b), of any dtype.
  /// Between two different dtypes: bool to an integer word; any integer to any integer (wraps);
  /// word to word (a float to an integer truncates, saturates and takes NaN to 0); a half type to
  /// or from float32. A cast between floats is arithmetic.
  cast,
  bitcast,  ///< Between two different dtypes of one size, neither of them bool.

  // A GPU's approximations on float32, for the `fast` tier alone. Their bits are the hardware's.
  rough_exp2,
  rough_log2,
  rough_reciprocal,
  rough_sqrt,
  rough_tanh,
};

inline constexpr Operation kLastOperation = Operation::rough_tanh;

constexpr bool is_rough(Operation operation) { return operation >= Operation::rough_exp2; }

/// Whether it is add, subtract, multiply, divide, fma or sqrt, on floats.
constexpr bool rounds(Operation operation, DType dtype) {
  return is_float(dtype) && operation <= Operation::sqrt && operation != Operation::minimum &&
         operation != Operation::maximum;
}

/// How many products a tensor core adds in one step. Float32 operands count as tf32.
constexpr int tensor_step(DType operand) { return operand == DType::float32 ? 8 : 16; }

constexpr bool is_tensor_operand(DType dtype) { return is_half(dtype) || dtype == DType::float32; }

constexpr bool is_word(DType dtype) { return size_of(dtype) >= 4; }

int operand_count(Operation operation);
std::string_view name_of(Operation operation);

/// Whether the primitive exists for this result and this dtype of its last operand.
bool is_defined(Operation operation, DType result, DType operand);

/// Whether a NaN that comes out is always `canonical_nan`, whatever NaN went in.
bool is_float_arithmetic(Operation operation, DType result);

/// The positive quiet NaN with an empty payload.
Bits canonical_nan(DType dtype);

/// The word that leaves any other unchanged under `add`, `multiply`, `minimum` or `maximum`. For a
/// float sum that is -0.
Bits identity_of(Operation operation, DType dtype);

/// Whether the result of a fold depends on its order: true for float sums and products.
constexpr bool is_ordered(Operation operation, DType dtype) {
  return is_float(dtype) && (operation == Operation::add || operation == Operation::multiply);
}

}  // namespace samebits
