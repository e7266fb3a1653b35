#include "emit/prelude.h"

#include <algorithm>
#include <map>

namespace samebits {
namespace {

using enum DType;
using enum Operation;

constexpr int32_t kFractionBits = 23;
constexpr int32_t kExponentMask = 0x7F800000;

struct Value {
  uint32_t number = 0;
  DType dtype = int32;
};

class RoutineWriter {
 public:
  explicit RoutineWriter(uint32_t arguments) : arguments_(arguments) {}

  Value constant(int64_t number, DType dtype = int32) {
    const auto [entry, is_new] = constants_.try_emplace({number, dtype});
    if (is_new) {
      entry->second =
          append({.dtype = dtype, .is_constant = true, .bits = static_cast<uint32_t>(number)});
    }
    return entry->second;
  }

  Value operator()(Operation operation, Value a, Value b) {
    const DType dtype = operation >= equal && operation <= less_equal ? bool_ : a.dtype;
    return append({dtype, false, 0, operation, b.dtype, {a.number, b.number}});
  }
  /// The number is the bits of a constant with the dtype of `a`.
  Value operator()(Operation operation, Value a, int64_t number) {
    return (*this)(operation, a, constant(number, a.dtype));
  }
  Value unary(Operation operation, DType dtype, Value a) {
    return append({dtype, false, 0, operation, a.dtype, {a.number}});
  }
  Value as(DType dtype, Value a) { return unary(bitcast, dtype, a); }
  Value choose(Value condition, Value yes, Value no) {
    return append(
        {yes.dtype, false, 0, select, no.dtype, {condition.number, yes.number, no.number}});
  }

  Routine routine;

 private:
  Value append(const RoutineStep& step) {
    routine.push_back(step);
    return {arguments_ + static_cast<uint32_t>(routine.size()) - 1, step.dtype};
  }

  uint32_t arguments_;
  std::map<std::pair<int64_t, DType>, Value> constants_;
};

/// A number as `significand * 2^(exponent - 128)`. The significand is a float below 4, or else the
/// number's own infinity or NaN. Zero has an exponent that is never the largest.
struct Parts {
  Value significand;
  Value exponent;
};

Parts parts_of(RoutineWriter& w, Value number, int32_t least_exponent) {
  const Value field = w(bit_and, w.as(int32, number), kExponentMask);
  const Value scale =
      w(minimum, w(maximum, field, least_exponent << kFractionBits), 254 << kFractionBits);
  return {w(multiply, number, w.as(float32, w(subtract, w.constant(kExponentMask), scale))),
          w.choose(w(equal, number, 0), w.constant(-1000), w(shift_right, scale, kFractionBits))};
}

Parts factor_parts(RoutineWriter& w, Value factor) {
  constexpr int32_t kTf32Mask = -(1 << 13);
  const Value wide = factor.dtype == float32
                         ? w.as(float32, w(bit_and, w.as(int32, factor), kTf32Mask))
                         : w.unary(cast, float32, factor);
  return parts_of(w, wide, factor.dtype == float16 ? 127 - 14 : 1);
}

/// The float32 bits of `(low + high) * 2^(largest - 279)`, cut toward zero. That sum may need 33
/// bits.
Value encode(RoutineWriter& w, Value low, Value high, Value largest) {
  const Value half = w(add, w(add, w(shift_right, low, 1), w(shift_right, high, 1)),
                       w(bit_and, w(bit_and, low, high), 1));
  const Value sign = w(shift_right, half, 31);
  const Value magnitude = w.as(uint32, w(subtract, w(bit_xor, w(add, low, high), sign), sign));
  const Value zeros = w.unary(clz, uint32, magnitude);
  const Value significand = w(shift_right, w(shift_left, magnitude, zeros), 8);
  // One less than the exponent's field, since the significand's leading bit adds one.
  const Value field = w(subtract, w(subtract, largest, 122), w.as(int32, zeros));
  const Value normal = w(maximum, field, 0);
  const Value exponent = w.as(uint32, w(shift_left, w(minimum, normal, 255), kFractionBits));
  const Value fraction = w(shift_right, significand, w.as(uint32, w(subtract, normal, field)));
  const Value bits = w(minimum, w(add, exponent, fraction), kExponentMask);
  const Value with_sign = w(bit_or, bits, w(shift_left, w.as(uint32, sign), 31));
  return w.choose(w(equal, fraction, 0), fraction, with_sign);
}

Routine write_replay(DType operand) {
  constexpr int32_t kTwo = 0x40000000;
  constexpr int32_t kLeastExponent = 254 - 133;
  const auto step = static_cast<uint32_t>(tensor_step(operand));
  RoutineWriter w(1 + (2 * step));
  // Each addend is `significand * 2^(exponent - 256)`, with a significand below 16.
  const Parts total = parts_of(w, {0, float32}, 1);
  std::vector<std::array<Parts, 2>> addends{{total, {w.constant(kTwo, float32), w.constant(127)}}};
  Value largest = w(maximum, w(add, total.exponent, 127), kLeastExponent);
  for (uint32_t k = 1; k <= step; ++k) {
    const auto [a, b] = addends.emplace_back(
        std::array{factor_parts(w, {k, operand}), factor_parts(w, {k + step, operand})});
    largest = w(maximum, largest, w(add, a.exponent, b.exponent));
  }
  const Value unit = w(subtract, largest, 127 + kFractionBits);
  std::array sums{w.constant(0), w.constant(0)};
  Value special = w.constant(0, float32);
  for (size_t k = 0; k < addends.size(); ++k) {
    const auto& [a, b] = addends[k];
    const Value product = w(multiply, a.significand, b.significand);
    const Value field = w(maximum, w(subtract, w(add, a.exponent, b.exponent), unit), 0);
    const Value scaled = w(multiply, product, w.as(float32, w(shift_left, field, kFractionBits)));
    sums.at(k % 2) = w(add, sums.at(k % 2), w.unary(cast, int32, scaled));
    special = w(add, special, product);
  }
  const Value finite = w.as(float32, encode(w, sums[0], sums[1], largest));
  w.choose(w(less, w.unary(absolute, float32, special), kExponentMask), finite, special);
  return std::move(w.routine);
}

}  // namespace

const Routine& replay_routine(DType operand) {
  // Never destroyed, since static destructors may compile.
  static const auto* const kRoutines =
      new std::array{write_replay(float16), write_replay(bfloat16), write_replay(float32)};
  return kRoutines->at(operand == float32 ? 2 : (operand == bfloat16 ? 1 : 0));
}

}  // namespace samebits
