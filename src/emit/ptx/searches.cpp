#include "emit/ptx/searches.h"

#include <algorithm>

#include "emit/ptx/primitives.h"

namespace samebits::ptx {
namespace {

constexpr int64_t kSignBit = int64_t{1} << 31;
constexpr const char* kLeastFloat = "0xff800000";

/// An operand of the value if that is such a map, and else kNone, which any value may be too.
ValueId operand_of(const Frame& frame, ValueId value, Operation operation, DType dtype,
                   size_t which = 0) {
  if (value == kNone) return kNone;
  const Instruction& map = frame.instruction(value);
  const bool matches =
      map.opcode == Opcode::map && map.operation == operation && map.dtype == dtype;
  return matches ? map.operands.at(which) : kNone;
}

/// The same if the other operand is that constant.
ValueId beside_constant(const Frame& frame, ValueId value, Operation operation, DType dtype,
                        int64_t bits, size_t which = 0) {
  const ValueId other = operand_of(frame, value, operation, dtype, 1 - which);
  const bool matches = other != kNone && frame.instruction(other).opcode == Opcode::constant &&
                       frame.expression(other).value.is(bits);
  return matches ? frame.instruction(value).operands.at(which) : kNone;
}

/// Whether it is a square, an absolute value or a sum of those.
bool is_never_negative(const Frame& frame, ValueId value) {
  const Instruction& instruction = frame.instruction(value);
  const auto [first, second, third] = instruction.operands;
  if (instruction.opcode == Opcode::reduce || instruction.opcode == Opcode::pad)
    return instruction.operation == Operation::add && is_never_negative(frame, first);
  return instruction.opcode == Opcode::map &&
         (instruction.operation == Operation::absolute ||
          (instruction.operation == Operation::multiply && first == second));
}

}  // namespace

std::optional<Search> Search::start(Frame& frame, ValueId accumulator) {
  Search search;
  search.accumulator_ = accumulator;
  if (frame.indices.width() != Width::b32 || !search.match(frame)) return std::nullopt;
  for (size_t i = 0; i < frame.elements(accumulator).size(); ++i) {
    search.bests_.push_back(frame.code.variable(Width::b32, kLeastFloat));
    search.distances_.push_back(frame.code.variable(Width::b32, "0"));
  }
  return search;
}

bool Search::match(const Frame& frame) {
  const auto is_maximum = [&](ValueId id, Opcode opcode) {
    const Instruction& instruction = frame.instruction(id);
    return instruction.opcode == opcode && instruction.operation == Operation::maximum &&
           instruction.dtype == DType::uint64;
  };
  if (!is_maximum(accumulator_, Opcode::accumulator)) return false;
  ValueId id = accumulator_;
  for (; !is_maximum(id, Opcode::accumulate) || frame.instruction(id).operands[0] != accumulator_;
       ++id) {
    if (frame.instruction(id).opcode == Opcode::loop)
      folded_.push_back(frame.instruction(id).variable);
    if (frame.instruction(id).opcode == Opcode::end) folded_.pop_back();
  }
  if (folded_.size() != 1 || !frame.instruction(id).variables.empty()) return false;
  ValueId word = frame.instruction(id).operands[1];
  for (; is_maximum(word, Opcode::reduce); word = frame.instruction(word).operands[0]) {
    folded_.push_back(frame.instruction(word).variable);
    if (frame.variable(folded_.back()).kind != VariableKind::unrolled) return false;
  }
  if (is_maximum(word, Opcode::pad)) {
    pad_ = word;
    word = frame.instruction(word).operands[0];
  }
  const auto half = [&](size_t which) {
    return operand_of(frame, word, Operation::bit_or, DType::uint64, which);
  };
  const ValueId high = beside_constant(frame, half(0), Operation::shift_left, DType::uint64, 32);
  return match_key(frame, operand_of(frame, high, Operation::cast, DType::uint64)) &&
         match_position(frame, operand_of(frame, half(1), Operation::cast, DType::uint64));
}

/// A key is `bits ^ (bits >> 31 | sign)`, for the bits of `x + 0` or `0 - x`.
bool Search::match_key(const Frame& frame, ValueId key) {
  using enum Operation;
  key = operand_of(frame, key, cast, DType::uint32);
  const ValueId bits = operand_of(frame, key, bit_xor, DType::int32);
  const ValueId flips = operand_of(frame, key, bit_xor, DType::int32, 1);
  const ValueId signs = beside_constant(frame, flips, bit_or, DType::int32, kSignBit);
  if (beside_constant(frame, signs, shift_right, DType::int32, 31) != bits) return false;
  floats_ = operand_of(frame, bits, bitcast, DType::int32);
  ValueId source = beside_constant(frame, floats_, subtract, DType::float32, 0, 1);
  if (source == kNone) return beside_constant(frame, floats_, add, DType::float32, 0) != kNone;
  // Distances need neither the +0 that ends their sum nor the subtraction.
  if (frame.instruction(source).opcode == Opcode::finish)
    source = frame.instruction(source).operands[0];
  negates_ = is_never_negative(frame, source);
  if (negates_) floats_ = source;
  return true;
}

bool Search::match_position(const Frame& frame, ValueId inverted) {
  const ValueId id =
      beside_constant(frame, inverted, Operation::bit_xor, DType::uint32, UINT32_MAX);
  if (id == kNone || frame.instruction(id).opcode != Opcode::position) return false;
  axis_ = frame.expression(accumulator_).axis;
  if (frame.expression(id).formula != Formula{.terms = {{{1}, AtomKind::axis, axis_}}})
    return false;
  first_ = frame.instruction(id).coordinates[axis_];
  std::vector<AffineTerm> digits;
  std::erase_if(first_.terms, [&](const AffineTerm& term) {
    if (std::ranges::count(folded_, term.variable) == 0) return false;
    digits.push_back(term);
    return true;
  });
  distance_.terms = digits;
  // The checker has shown that they are digits of a mixed radix.
  std::ranges::sort(digits, std::greater(), &AffineTerm::coefficient);
  if (digits.size() != folded_.size() || digits[0].variable != folded_[0]) return false;
  std::ranges::transform(digits, folded_.begin(), &AffineTerm::variable);
  return true;
}

void Search::accumulate(Frame& frame) const {
  Code& code = frame.code;
  Indices& indices = frame.indices;
  indices.unroll(std::span(folded_).subspan(1), [&] {
    indices.unroll(frame.registers(accumulator_), [&] {
      Operand value = frame.at(floats_).name;
      if (negates_) value = code.pure(Width::b32, "neg.f32", {value});
      if (pad_ != kNone) {
        const Operand inside = indices.below(frame.instruction(pad_).coordinates[0], axis_);
        value = code.select(Width::b32, inside, value, kLeastFloat);
      }
      // This maximum has one NaN, so the first NaN is the last change.
      const size_t position = frame.position(accumulator_);
      const Operand& best = bests_[position];
      const Operand next = arithmetic(code, Operation::maximum, DType::float32, best, value);
      code.assign(Width::b32, distances_[position], indices.value_of(distance_),
                  code.compare("ne.b", Width::b32, next, best));
      code.assign(Width::b32, best, next);
    });
  });
}

std::vector<Operand> Search::total(Frame& frame) const {
  Code& code = frame.code;
  Indices& indices = frame.indices;
  const auto word = [&](std::string_view opcode, const Operand& a, const Operand& b) {
    return code.pure(Width::b32, opcode, {a, b});
  };
  std::vector<Operand> words;
  indices.unroll(frame.registers(accumulator_), [&] {
    const size_t at = frame.position(accumulator_);
    const Operand best =
        arithmetic(code, Operation::add, DType::float32, bests_[at], code.copy(Width::b32, "0"));
    const Operand bits = canonicalize(code, DType::float32, {best}).name;
    const Operand key =
        word("xor.b32", bits, word("or.b32", word("shr.s32", bits, "31"), immediate(kSignBit)));
    const Operand position = word("add.s32", indices.value_of(first_), distances_[at]);
    words.push_back(code.select(Width::b64, indices.below(first_, axis_),
                                code.join(Width::b64, word("xor.b32", position, "-1"), key),
                                code.copy(Width::b64, "0")));
  });
  return words;
}

}  // namespace samebits::ptx
