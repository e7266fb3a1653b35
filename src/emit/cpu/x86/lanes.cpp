// Constants, variables, and moves between lanes.

#include <algorithm>
#include <utility>

#include "emit/cpu/x86/x86.h"

namespace samebits::cpu {
namespace x86 {

Register unary(Code& code, uint32_t opcode, const Operand& a, const Operand& immediate) {
  return code.compute(Bank::vector,
                      {.opcode = opcode, .operands = {Operand(), a, immediate}, .foldable = 1});
}

Register binary(Code& code, uint32_t opcode, Register a, Register b, const Operand& immediate) {
  return code.compute(Bank::vector,
                      {.opcode = opcode, .operands = {Operand(), a, b, immediate}, .foldable = 2});
}

Register commuting(Code& code, uint32_t opcode, Register a, Register b) {
  if (std::pair(code.level(a), a) < std::pair(code.level(b), b)) std::swap(a, b);
  return binary(code, opcode, a, b);
}

Register shift_by(Code& code, uint32_t opcode, Register a, int64_t count) {
  return code.compute(Bank::vector, {.opcode = opcode, .operands = {Operand(), a, count}});
}

Operand high_half(Code& code, Register source) {
  const Step extract{.opcode = by_level(code, kIdVextracti128, kIdVextracti64x4),
                     .operands = {result_of(code.vector_bytes() / 2), source, 1}};
  return low_half(code, code.compute(Bank::vector, extract));
}

Register join_halves(Code& code, Register low, Register high) {
  return code.compute(Bank::vector, {.opcode = by_level(code, kIdVinserti128, kIdVinserti64x4),
                                     .operands = {Operand(), low, low_half(code, high), 1}});
}

Register low_words(Code& code, const Vector& source) {
  const auto [low, high] = source.parts;
  if (!is_avx512(code)) {
    return unary(code, kIdVpermq, binary(code, kIdVshufps, low, high, 0x88), 0xD8);
  }
  PerLane even{};
  for (size_t lane = 0; lane < kMaxLanes; ++lane) even[lane] = static_cast<int64_t>(2 * lane);
  const Register order = per_lane(code, DType::int32, even).parts[0];
  return code.compute(Bank::vector,
                      {.opcode = kIdVpermt2d, .operands = {low, order, high}, .foldable = 2});
}

Register pack(Code& code, Register source, size_t bytes) {
  if (is_avx512(code)) {
    return code.compute(Bank::vector, {.opcode = bytes == 2 ? kIdVpmovdw : kIdVpmovdb,
                                       .operands = {result_of(16 * bytes), source}});
  }
  const Register halves = code.compute(
      Bank::vector, {.opcode = kIdVpackusdw,
                     .operands = {result_of(16), low_half(code, source), high_half(code, source)}});
  if (bytes == 2) return halves;
  const Operand both = low_half(code, halves);
  return code.compute(Bank::vector,
                      {.opcode = kIdVpackuswb, .operands = {result_of(16), both, both}});
}

Register mask_part(Code& code, const Vector& mask, DType dtype, size_t part) {
  const Register whole = mask.parts[0];
  if (!whole.exists() || size_of(dtype) != 8) return whole;
  if (!is_avx512(code)) {
    return unary(code, kIdVpmovsxdq, part == 0 ? low_half(code, whole) : high_half(code, whole));
  }
  if (part == 0) return whole;
  return code.compute(Bank::mask, {.opcode = kIdKshiftrw, .operands = {Operand(), whole, 8}});
}

Register mask_bits(Code& code, const Vector& mask) {
  if (!mask.exists()) return scalar_constant(code, (int64_t{1} << code.lanes()) - 1);
  return code.compute(Bank::scalar, {.opcode = by_level(code, kIdVmovmskps, kIdKmovw),
                                     .operands = {result_of(4), mask.parts[0]}});
}

std::optional<Bits> known_bits(const Code& code, const Vector& source) {
  const std::span<const uint32_t> words = code.words_of(source.parts[0]);
  const size_t period = source.part_count();
  if (words.empty() || source.parts[period - 1] != source.parts[0]) return std::nullopt;
  if (!std::ranges::equal(words.subspan(period), words.first(words.size() - period))) {
    return std::nullopt;
  }
  return period == 2 ? words[0] | (Bits{words[1]} << 32) : words[0];
}

}  // namespace x86

namespace {

using namespace x86;  // NOLINT(google-build-using-namespace): the instruction names.

Vector constant_mask(Code& code, PerLane values) {
  uint32_t bits = 0;
  for (int lane = 0; lane < code.lanes(); ++lane) bits |= uint32_t{values[lane] != 0} << lane;
  Register mask;
  if (is_avx512(code)) {
    const Operand source = Operand(scalar_constant(code, bits)).first(4);
    mask = code.compute(Bank::mask, {.opcode = kIdKmovw, .operands = {Operand(), source}});
  } else {
    for (int64_t& value : values) value = value != 0 ? -1 : 0;
    mask = per_lane(code, DType::int32, values).parts[0];
  }
  code.note_lanes(mask, bits);
  return {DType::bool_, {mask}};
}

/// Word i takes word `sources[i]`, by the cheapest instruction that can.
Register permute_words(Code& code, Register source, const PerLane& sources) {
  bool stays = true;
  bool within_quads = true;
  bool whole_quads = true;
  for (int word = 0; word < code.lanes(); ++word) {
    stays &= sources[word] == word;
    within_quads &= sources[word] == (word & ~3) + sources[word & 3] && sources[word & 3] < 4;
    whole_quads &= sources[word] == (sources[word & ~3] & ~3) + (word & 3);
  }
  if (stays) return source;
  if (within_quads) {
    const int64_t order = sources[0] | (sources[1] << 2) | (sources[2] << 4) | (sources[3] << 6);
    return unary(code, kIdVpshufd, source, order);
  }
  if (whole_quads && is_avx512(code)) {
    const int64_t order = (sources[0] / 4) | sources[4] | (sources[8] * 4) | (sources[12] * 16);
    return binary(code, kIdVshufi32x4, source, source, order);
  }
  if (whole_quads) {
    return binary(code, kIdVperm2i128, source, source, (sources[0] / 4) | (sources[4] * 4));
  }
  return binary(code, kIdVpermd, per_lane(code, DType::int32, sources).parts[0], source);
}

}  // namespace

Vector splat(Code& code, DType dtype, Bits bits) {
  PerLane values;
  values.fill(static_cast<int64_t>(bits));
  return per_lane(code, dtype, values);
}

Vector per_lane(Code& code, DType dtype, const PerLane& values) {
  if (dtype == DType::bool_) return constant_mask(code, values);
  const auto lanes = static_cast<size_t>(code.lanes());
  const Bits kept = ~Bits{0} >> (64 - (8 * size_of(dtype)));
  return by_parts(dtype, [&](size_t part) {
    std::array<uint32_t, kMaxLanes> words{};
    for (size_t word = 0; word < lanes; ++word) {
      const bool wide = size_of(dtype) == 8;
      const Bits bits = static_cast<Bits>(values[wide ? ((part * lanes) + word) / 2 : word]) & kept;
      words[word] = static_cast<uint32_t>(wide && word % 2 == 1 ? bits >> 32 : bits);
    }
    return code.constant(std::span(words).first(lanes));
  });
}

Vector broadcast(Code& code, DType dtype, Register source) {
  if (dtype == DType::bool_) return to_bool(code, broadcast(code, DType::uint32, source));
  Operand from = Operand(source).first(size_of(dtype) == 8 ? 8 : 4);
  if (!is_avx512(code)) {
    const Step move{.opcode = kIdVmovq, .operands = {result_of(16), source}};
    from = Operand(code.compute(Bank::vector, move)).first(16);
  }
  const Step spread{.opcode = by_size(dtype, kIdVpbroadcastd, kIdVpbroadcastq),
                    .operands = {Operand(), from}};
  return by_parts(dtype, [&](size_t) { return code.compute(Bank::vector, spread); });
}

Register first_lane(Code& code, const Vector& source) {
  return code.compute(Bank::scalar, {.opcode = kIdVmovq,
                                     .operands = {Operand(), Operand(source.parts[0]).first(16)}});
}

Vector permute(Code& code, const Vector& source, const PerLane& sources) {
  if (source.dtype == DType::bool_) {
    return to_bool(code, permute(code, from_bool(code, DType::uint32, source), sources));
  }
  if (source.part_count() == 1) {
    return {source.dtype, {permute_words(code, source.parts[0], sources)}};
  }
  const int half = code.lanes() / 2;
  return by_parts(source.dtype, [&](size_t part) {
    const std::span<const int64_t> wanted = std::span(sources).subspan(part * half);
    PerLane words{};
    for (int word = 0; word < code.lanes(); ++word) {
      words[word] = (2 * (wanted[word / 2] % half)) + (word % 2);
    }
    return permute_words(code, source.parts[wanted[0] / half], words);
  });
}

Vector variable(Code& code, DType dtype) {
  return by_parts(dtype, [&](size_t) { return code.variable(bank_of(code, dtype)); });
}

void assign(Code& code, const Vector& target, const Vector& source) {
  for (size_t part = 0; part < target.part_count(); ++part) {
    code.assign(target.parts[part], source.parts[part]);
  }
}

void freeze(Code& code, const Vector& target) {
  for (size_t part = 0; part < target.part_count(); ++part) code.freeze(target.parts[part]);
}

void jump_if_any(Code& code, const Vector& mask, const Operand& label) {
  code.append({.form = Form::read,
               .opcode = by_level(code, kIdVtestps, kIdKortestw),
               .operands = {mask.parts[0], mask.parts[0]}});
  code.append({.form = Form::read, .opcode = kIdJne, .operands = {label}});
}

}  // namespace samebits::cpu
