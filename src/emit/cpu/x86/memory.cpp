#include <algorithm>
#include <bit>
#include <optional>

#include "emit/cpu/control.h"
#include "emit/cpu/x86/x86.h"

namespace samebits::cpu {
namespace {

using namespace x86;  // NOLINT(google-build-using-namespace): the instruction names.

Operand indexed(Operand start, Register index, size_t element_bytes) {
  start.index = index;
  start.shift = static_cast<uint8_t>(std::countr_zero(element_bytes));
  return start;
}

Operand element_at(Register base, Register index, size_t element_bytes) {
  Operand start(OperandKind::memory, 0);
  start.base = base;
  return indexed(start, index, element_bytes);
}

Operand part_at(const Code& code, const Operand& address, size_t part) {
  return address.after(static_cast<int64_t>(part * code.vector_bytes()));
}

Register load_scalar(Code& code, const Operand& address, size_t bytes) {
  return code.perform(Bank::scalar,
                      {.opcode = bytes < 4 ? kIdMovzx : kIdMov,
                       .operands = {result_of(bytes == 8 ? 8 : 4), address.first(bytes)}});
}

void put(Code& code, uint32_t opcode, const Operand& address, const Operand& source,
         const Operand& last = {}, Register mask = {}) {
  code.append(
      {.form = Form::read, .opcode = opcode, .operands = {address, source, last}, .mask = mask});
}

/// The lanes of a vector, in the frame.
class Lanes {
 public:
  Lanes(Code& code, const Vector& source)
      : code_(code),
        dtype_(source.dtype),
        bytes_(4 * source.part_count()),
        start_(code.reserve(source.part_count() * code.vector_bytes())) {
    store(code, start_, as(word_type(), source));
  }
  [[nodiscard]] Register get(Register lane) const { return read(indexed(start_, lane, bytes_)); }
  [[nodiscard]] Register at(size_t lane) const {
    return read(start_.after(static_cast<int64_t>(lane * bytes_)));
  }
  void set(Register lane, Register value) const {
    put(code_, kIdMov, indexed(start_, lane, bytes_), Operand(value).first(bytes_));
  }
  [[nodiscard]] Vector whole() const { return as(dtype_, load(code_, word_type(), start_)); }

 private:
  [[nodiscard]] Register read(const Operand& address) const {
    if (dtype_ != DType::int32) return load_scalar(code_, address, bytes_);
    return code_.perform(Bank::scalar,
                         {.opcode = kIdMovsxd, .operands = {Operand(), address.first(4)}});
  }
  [[nodiscard]] DType word_type() const { return bytes_ == 8 ? DType::uint64 : DType::uint32; }

  Code& code_;
  DType dtype_;
  size_t bytes_;
  Operand start_;
};

template <typename Body>
void for_each_lane(Code& code, const Vector& mask, Body body) {
  for_each_set_bit(code, mask_bits(code, mask), body);
}

Vector lane_numbers(Code& code) {
  PerLane numbers{};
  for (size_t lane = 0; lane < kMaxLanes; ++lane) numbers[lane] = static_cast<int64_t>(lane);
  return per_lane(code, DType::int32, numbers);
}

/// The bytes of a shorter vector of 32-bit words that has just the mask's lanes, or 0. A masked
/// move fetches the cache lines of its other lanes too.
size_t shorter_vector(const Code& code, DType dtype, const Vector& mask) {
  if (!mask.exists() || size_of(dtype) != 4) return 0;
  const uint32_t lanes = code.noted_lanes(mask.parts[0]);
  return lanes == 0xF || lanes == 0xFF ? 4 * static_cast<size_t>(std::popcount(lanes)) : 0;
}

/// AVX2 has no masked moves of narrow types, and its masked stores are slow on some processors.
template <typename Whole, typename Partial>
void if_all_lanes(Code& code, const Vector& mask, Whole whole, Partial partial) {
  const Register bits = mask_bits(code, mask);
  const int64_t all = (int64_t{1} << code.lanes()) - 1;
  branch(
      code, [&](const Operand& cold) { jump_if(code, Comparison::not_equal, bits, all, cold); },
      whole, partial);
}

Vector load_masked_avx2(Code& code, DType dtype, const Operand& address, const Vector& mask) {
  if (is_word(dtype)) {
    return by_parts(dtype, [&](size_t part) {
      return code.perform(Bank::vector, {.opcode = by_size(dtype, kIdVpmaskmovd, kIdVpmaskmovq),
                                         .operands = {Operand(), mask_part(code, mask, dtype, part),
                                                      part_at(code, address, part)}});
    });
  }
  const Vector result = variable(code, dtype);
  if_all_lanes(
      code, mask, [&] { assign(code, result, load(code, dtype, address)); },
      [&] {
        const Register base = pointer_to(code, address);
        assign(code, result, gather(code, dtype, base, lane_numbers(code), mask));
      });
  freeze(code, result);
  return result;
}

void store_partial_avx2(Code& code, const Operand& address, const Vector& source,
                        const Vector& mask) {
  if (!is_word(source.dtype)) {
    const Register base = pointer_to(code, address);
    scatter(code, base, lane_numbers(code), source, mask);
    return;
  }
  for (size_t part = 0; part < source.part_count(); ++part) {
    put(code, by_size(source.dtype, kIdVpmaskmovd, kIdVpmaskmovq), part_at(code, address, part),
        mask_part(code, mask, source.dtype, part), source.parts[part]);
  }
}

Register gather_part(Code& code, DType dtype, Register base, const Vector& offsets,
                     const Vector& mask, size_t part) {
  Operand indices = offsets.parts[0];
  if (size_of(dtype) == 8) {
    indices = part == 0 ? low_half(code, indices.base) : high_half(code, indices.base);
  }
  // The size of a gather's memory operand stands for that of its index register.
  const Operand elements = element_at(base, indices.base, size_of(dtype)).first(indices.bytes);
  const Register lanes = mask_part(code, mask, dtype, part);
  const Register consumed = code.variable_from(lanes);
  Step step{.opcode = by_size(dtype, kIdVpgatherdd, kIdVpgatherdq),
            .operands = {splat(code, DType::uint32, 0).parts[0], elements}};
  if (is_avx512(code)) {
    step.mask = consumed;
  } else {
    step.operands[2] = consumed;
  }
  return code.perform(Bank::vector, step);
}

/// Loads each lane on its own. That is several times faster than AVX2's gather on AMD's processors.
Vector gather_by_loads(Code& code, DType dtype, Register base, const Vector& offsets) {
  const size_t bytes = size_of(dtype);
  const std::span<const uint32_t> known =
      offsets.dtype == DType::int32 ? code.words_of(offsets.parts[0]) : std::span<const uint32_t>();
  std::optional<Lanes> places;
  const auto is_near = [](uint32_t word) { return word < uint32_t{1} << 27; };
  if (known.empty() || !std::ranges::all_of(known, is_near)) places.emplace(code, offsets);
  const size_t count = code.vector_bytes() / bytes;
  return by_parts(dtype, [&](size_t part) {
    Register result;
    for (size_t place = 0; place < count; ++place) {
      const size_t lane = (part * count) + place;
      const Operand address =
          places ? element_at(base, places->at(lane), bytes)
                 : element_at(base, {}, 1).after(static_cast<int64_t>(known[lane] * bytes));
      const Register word = load_uniform(code, dtype, address).parts[0];
      result = place == 0 ? word
                          : binary(code, by_size(dtype, kIdVblendps, kIdVblendpd), result, word,
                                   1 << place);
    }
    return result;
  });
}

using Quad = std::array<Register, kShortRow>;

/// Transposes the four 4 x 4 blocks of words that lie side by side in four registers.
Quad transpose_words(Code& code, const Quad& rows) {
  const Register low01 = binary(code, kIdVunpcklps, rows[0], rows[1]);
  const Register high01 = binary(code, kIdVunpckhps, rows[0], rows[1]);
  const Register low23 = binary(code, kIdVunpcklps, rows[2], rows[3]);
  const Register high23 = binary(code, kIdVunpckhps, rows[2], rows[3]);
  return {binary(code, kIdVshufps, low01, low23, 0x44),
          binary(code, kIdVshufps, low01, low23, 0xEE),
          binary(code, kIdVshufps, high01, high23, 0x44),
          binary(code, kIdVshufps, high01, high23, 0xEE)};
}

/// Transposes the 16-byte pieces of as many registers as each has pieces.
Quad transpose_pieces(Code& code, const Quad& rows) {
  if (!is_avx512(code)) {
    return {binary(code, kIdVperm2f128, rows[0], rows[1], 0x20),
            binary(code, kIdVperm2f128, rows[0], rows[1], 0x31)};
  }
  const auto shuffle = [&](Register a, Register b, int64_t order) {
    return binary(code, kIdVshuff32x4, a, b, order);
  };
  const Register low01 = shuffle(rows[0], rows[1], 0x44);
  const Register high01 = shuffle(rows[0], rows[1], 0xEE);
  const Register low23 = shuffle(rows[2], rows[3], 0x44);
  const Register high23 = shuffle(rows[2], rows[3], 0xEE);
  return {shuffle(low01, low23, 0x88), shuffle(low01, low23, 0xDD), shuffle(high01, high23, 0x88),
          shuffle(high01, high23, 0xDD)};
}

/// Four words from each of the rows `first`, `first` + 4, and so on.
Register load_pieces(Code& code, std::span<const Operand> rows, size_t first) {
  Register result =
      code.perform(Bank::vector, {.opcode = kIdVmovups, .operands = {result_of(16), rows[first]}});
  for (size_t piece = 1; piece < rows.size() / kShortRow; ++piece) {
    const Operand row = rows[first + (piece * kShortRow)].first(16);
    result = code.perform(Bank::vector,
                          {.opcode = by_level(code, kIdVinsertf128, kIdVinsertf32x4),
                           .operands = {Operand(), result, row, static_cast<int64_t>(piece)}});
  }
  return result;
}

}  // namespace

Vector x86::divide_lanes(Code& code, const Vector& a, const Vector& b, const Vector& mask) {
  const Lanes dividends(code, a);
  const Lanes divisors(code, b);
  const Lanes quotients(code, splat(code, a.dtype, 0));
  for_each_lane(code, mask, [&](Register lane) {
    const Register dividend = dividends.get(lane);
    quotients.set(lane, scalar(code, Scalar::divide, dividend, divisors.get(lane)));
  });
  return quotients.whole();
}

Vector load_uniform(Code& code, DType dtype, const Operand& address) {
  if (!is_word(dtype)) return broadcast(code, dtype, load_scalar(code, address, size_of(dtype)));
  const Register spread =
      code.perform(Bank::vector, {.opcode = by_size(dtype, kIdVbroadcastss, kIdVbroadcastsd),
                                  .operands = {Operand(), address}});
  return by_parts(dtype, [&](size_t) { return spread; });
}

Vector load(Code& code, DType dtype, const Operand& address, const Vector& mask) {
  if (dtype == DType::bool_) return to_bool(code, load(code, DType::uint8, address, mask));
  if (const size_t bytes = shorter_vector(code, dtype, mask); bytes != 0) {
    const Step move{.opcode = kIdVmovups, .operands = {result_of(bytes), address}};
    return {dtype, {code.perform(Bank::vector, move)}};
  }
  if (mask.exists() && !is_avx512(code)) return load_masked_avx2(code, dtype, address, mask);
  uint32_t opcode = by_size(dtype, kIdVmovups, kIdVmovupd);
  if (!is_word(dtype)) opcode = size_of(dtype) == 2 ? kIdVpmovzxwd : kIdVpmovzxbd;
  return by_parts(dtype, [&](size_t part) {
    return code.perform(Bank::vector, {.opcode = opcode,
                                       .operands = {Operand(), part_at(code, address, part)},
                                       .mask = mask_part(code, mask, dtype, part),
                                       .zeroing = mask.exists()});
  });
}

Vector gather(Code& code, DType dtype, Register base, const Vector& offsets, const Vector& mask) {
  if (dtype == DType::bool_) return to_bool(code, gather(code, DType::uint8, base, offsets, mask));
  if (is_word(dtype) && !mask.exists() && !is_avx512(code))
    return gather_by_loads(code, dtype, base, offsets);
  if (is_word(dtype) && offsets.dtype == DType::int32) {
    const Vector lanes = mask.exists() ? mask : splat(code, DType::bool_, 1);
    return by_parts(
        dtype, [&](size_t part) { return gather_part(code, dtype, base, offsets, lanes, part); });
  }
  const size_t bytes = size_of(dtype);
  const Lanes places(code, offsets);
  const Lanes result(code, splat(code, dtype, 0));
  for_each_lane(code, mask, [&](Register lane) {
    result.set(lane, load_scalar(code, element_at(base, places.get(lane), bytes), bytes));
  });
  return result.whole();
}

void prefetch(Code& code, const Operand& address) { put(code, kIdPrefetcht0, address, {}); }

void store_first_lane(Code& code, const Operand& address, const Vector& source) {
  const Vector bits = source.dtype == DType::bool_ ? from_bool(code, DType::uint8, source) : source;
  put(code, kIdMov, address, Operand(first_lane(code, bits)).first(size_of(bits.dtype)));
}

void store(Code& code, const Operand& address, const Vector& source, const Vector& mask) {
  const DType dtype = source.dtype;
  const size_t bytes = size_of(dtype);
  if (dtype == DType::bool_) {
    store(code, address, from_bool(code, DType::uint8, source), mask);
  } else if (const size_t length = shorter_vector(code, dtype, mask); length != 0) {
    put(code, kIdVmovups, address, Operand(source.parts[0]).first(length));
  } else if (mask.exists() && !is_avx512(code)) {
    if_all_lanes(
        code, mask, [&] { store(code, address, source); },
        [&] {
          // Most of a wide tile's last vectors have no lane to store.
          branch(
              code, [&](const Operand& some) { jump_if_any(code, mask, some); }, [] {},
              [&] { store_partial_avx2(code, address, source, mask); });
        });
  } else if (is_word(dtype)) {
    for (size_t part = 0; part < source.part_count(); ++part) {
      put(code, by_size(dtype, kIdVmovups, kIdVmovupd), part_at(code, address, part),
          source.parts[part], {}, mask_part(code, mask, dtype, part));
    }
  } else if (is_avx512(code)) {
    put(code, bytes == 2 ? kIdVpmovdw : kIdVpmovdb, address, source.parts[0], {}, mask.parts[0]);
  } else {
    put(code, bytes == 2 ? kIdVmovups : kIdVmovq, address,
        low_half(code, pack(code, source.parts[0], bytes)));
  }
}

void scatter(Code& code, Register base, const Vector& offsets, const Vector& source,
             const Vector& mask) {
  const size_t bytes = size_of(source.dtype);
  const Lanes places(code, offsets);
  const Lanes values(code,
                     source.dtype == DType::bool_ ? from_bool(code, DType::uint8, source) : source);
  for_each_lane(code, mask, [&](Register lane) {
    const Operand value = Operand(values.get(lane)).first(bytes);
    put(code, kIdMov, element_at(base, places.get(lane), bytes), value);
  });
}

std::vector<Vector> load_columns(Code& code, DType dtype, std::span<const Operand> rows,
                                 size_t columns) {
  // blocks[b][r] has columns 4b to 4b + 3 of the rows r, r + 4, and so on.
  std::vector<Quad> blocks(columns / kShortRow);
  for (size_t row = 0; row < kShortRow; ++row) {
    if (columns == kShortRow) {
      blocks[0][row] = load_pieces(code, rows, row);
      continue;
    }
    Quad whole_rows;
    for (size_t piece = 0; piece < blocks.size(); ++piece) {
      whole_rows[piece] = load(code, dtype, rows[row + (piece * kShortRow)]).parts[0];
    }
    const Quad pieces = transpose_pieces(code, whole_rows);
    for (size_t block = 0; block < blocks.size(); ++block) blocks[block][row] = pieces[block];
  }
  std::vector<Vector> result;
  for (const Quad& block : blocks) {
    for (const Register column : transpose_words(code, block)) result.push_back({dtype, {column}});
  }
  return result;
}

void store_columns(Code& code, std::span<const Operand> rows, std::span<const Vector> columns) {
  std::vector<Quad> blocks;
  for (size_t first = 0; first < columns.size(); first += kShortRow) {
    Quad block;
    for (size_t column = 0; column < kShortRow; ++column) {
      block[column] = columns[first + column].parts[0];
    }
    blocks.push_back(transpose_words(code, block));
  }
  for (size_t row = 0; row < kShortRow; ++row) {
    Quad pieces;
    for (size_t block = 0; block < blocks.size(); ++block) pieces[block] = blocks[block][row];
    if (blocks.size() > 1) pieces = transpose_pieces(code, pieces);
    for (size_t piece = 0; piece < rows.size() / kShortRow; ++piece) {
      const Operand& address = rows[row + (piece * kShortRow)];
      if (blocks.size() > 1) {
        put(code, kIdVmovups, address, pieces[piece]);
      } else {
        put(code, by_level(code, kIdVextractf128, kIdVextractf32x4), address.first(16), pieces[0],
            static_cast<int64_t>(piece));
      }
    }
  }
}

}  // namespace samebits::cpu
