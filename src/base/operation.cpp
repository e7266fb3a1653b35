#include "base/operation.h"

#include <array>
#include <bit>
#include <limits>

#include "base/error.h"

namespace samebits {
namespace {

Bits float_bits(double value, DType dtype) {
  return dtype == DType::float32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                                 : std::bit_cast<uint64_t>(value);
}

bool is_primitive_cast(DType to, DType from) {
  if (from == DType::bool_) return is_integer(to) && is_word(to);
  if (is_half(from) || is_half(to)) return from == DType::float32 || to == DType::float32;
  return (is_integer(from) && is_integer(to)) || (is_word(from) && is_word(to));
}

}  // namespace

int operand_count(Operation operation) {
  using enum Operation;
  switch (operation) {
    case sqrt:
    case floor:
    case round:
    case negate:
    case absolute:
    case popcount:
    case clz:
    case cast:
    case bitcast: return 1;
    case fma:
    case select: return 3;
    default: return is_rough(operation) ? 1 : 2;
  }
}

std::string_view name_of(Operation operation) {
  static constexpr std::array<std::string_view, 31> kNames = {
      "add",       "subtract", "multiply",   "divide",     "minimum",          "maximum",
      "fma",       "sqrt",     "floor",      "round",      "negate",           "absolute",
      "bit_and",   "bit_or",   "bit_xor",    "shift_left", "shift_right",      "popcount",
      "clz",       "equal",    "not_equal",  "less",       "less_equal",       "select",
      "cast",      "bitcast",  "rough_exp2", "rough_log2", "rough_reciprocal", "rough_sqrt",
      "rough_tanh"};
  return kNames.at(static_cast<size_t>(operation));
}

bool is_defined(Operation operation, DType result, DType operand) {
  using enum Operation;
  const bool same_word = result == operand && is_word(result);
  switch (operation) {
    case add:
    case subtract:
    case multiply:
    case divide:
    case minimum:
    case maximum: return same_word;
    case fma:
    case sqrt:
    case floor:
    case round:
    case negate:
    case absolute: return same_word && is_float(result);
    case bit_and:
    case bit_or:
    case bit_xor:
      return (same_word && is_integer(result)) || (result == operand && result == DType::bool_);
    case shift_left:
    case shift_right:
    case popcount:
    case clz: return same_word && is_integer(result);
    case equal:
    case not_equal:
    case less:
    case less_equal: return result == DType::bool_ && is_word(operand);
    case select: return result == operand;
    case cast: return result != operand && is_primitive_cast(result, operand);
    case bitcast:
      return result != operand && size_of(result) == size_of(operand) && result != DType::bool_ &&
             operand != DType::bool_;
    case rough_exp2:
    case rough_log2:
    case rough_reciprocal:
    case rough_sqrt:
    case rough_tanh: return same_word && result == DType::float32;
  }
  return false;
}

bool is_float_arithmetic(Operation operation, DType result) {
  using enum Operation;
  return is_float(result) && operation != negate && operation != absolute && operation != select &&
         operation != bitcast;
}

Bits canonical_nan(DType dtype) {
  switch (dtype) {
    case DType::float16: return 0x7E00;
    case DType::bfloat16: return 0x7FC0;
    case DType::float32: return 0x7FC00000;
    case DType::float64: return 0x7FF8000000000000;
    default: internal_error("only floats have a NaN");
  }
}

Bits identity_of(Operation operation, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Bits ones = ~Bits{0} >> (64 - (8 * size_of(dtype)));
  const Bits greatest = is_signed_integer(dtype) ? ones >> 1 : ones;
  const bool real = is_float(dtype);
  switch (operation) {
    case Operation::add: return real ? float_bits(-0.0, dtype) : 0;
    case Operation::multiply: return real ? float_bits(1, dtype) : 1;
    case Operation::minimum: return real ? float_bits(kInfinity, dtype) : greatest;
    case Operation::maximum: return real ? float_bits(-kInfinity, dtype) : ones ^ greatest;
    default: internal_error("this operation does not fold");
  }
}

}  // namespace samebits
