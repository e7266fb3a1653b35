// The primitives of operation.h, but for casts.

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "emit/cpu/x86/x86.h"

namespace samebits::cpu {
namespace {

using namespace x86;  // NOLINT(google-build-using-namespace): the instruction names.

// The predicates of vcmpps.
constexpr int64_t kUnordered = 3;
constexpr int64_t kOrdered = 7;

Bits sign_bit(DType dtype) { return Bits{1} << ((8 * size_of(dtype)) - 1); }
Bits all_bits(DType dtype) { return sign_bit(dtype) | (sign_bit(dtype) - 1); }

Vector lanewise(Code& code, uint32_t opcode, const Vector& a, const Operand& immediate = {}) {
  return by_parts(a.dtype,
                  [&](size_t part) { return unary(code, opcode, a.parts[part], immediate); });
}

Vector ordered(Code& code, uint32_t opcode, const Vector& a, const Vector& b) {
  return by_parts(a.dtype,
                  [&](size_t part) { return binary(code, opcode, a.parts[part], b.parts[part]); });
}

Vector either_order(Code& code, uint32_t opcode, const Vector& a, const Vector& b) {
  return by_parts(
      a.dtype, [&](size_t part) { return commuting(code, opcode, a.parts[part], b.parts[part]); });
}

/// On the bits of any dtype.
Vector bitwise(Code& code, Operation operation, const Vector& a, const Vector& b) {
  const auto among = [&](uint32_t for_and, uint32_t for_or, uint32_t for_xor) {
    if (operation == Operation::bit_and) return for_and;
    return operation == Operation::bit_or ? for_or : for_xor;
  };
  if (bank_of(code, a.dtype) == Bank::mask) {
    const Step step{.opcode = among(kIdKandw, kIdKorw, kIdKxorw),
                    .operands = {Operand(), a.parts[0], b.parts[0]}};
    return {a.dtype, {code.compute(Bank::mask, step)}};
  }
  if (a.dtype == DType::bool_ && operation == Operation::bit_xor) {
    const std::optional<Bits> left = known_bits(code, a);
    const std::optional<Bits> right = known_bits(code, b);
    if (left && right) return splat(code, a.dtype, left != right ? 1 : 0);
  }
  const uint32_t opcode =
      by_level(code, among(kIdVpand, kIdVpor, kIdVpxor), among(kIdVpandd, kIdVpord, kIdVpxord));
  return either_order(code, opcode, a, b);
}

Register blend(Code& code, DType dtype, Register mask, Register a, Register b) {
  if (!is_avx512(code)) return binary(code, by_size(dtype, kIdVblendvps, kIdVblendvpd), b, a, mask);
  return code.compute(Bank::vector, {.opcode = by_size(dtype, kIdVpblendmd, kIdVpblendmq),
                                     .operands = {Operand(), b, a},
                                     .mask = mask,
                                     .foldable = 2});
}

// A comparison first gives one mask for each part, with lanes as wide as the operands'.

Vector compare_parts(Code& code, uint32_t opcode, const Vector& a, const Vector& b,
                     int64_t predicate) {
  return by_parts(a.dtype, [&](size_t part) {
    return code.compute(bank_of(code, DType::bool_),
                        {.opcode = opcode,
                         .operands = {Operand(), a.parts[part], b.parts[part], predicate},
                         .foldable = 2});
  });
}

Vector compare_floats(Code& code, const Vector& a, const Vector& b, int64_t predicate) {
  return compare_parts(code, by_size(a.dtype, kIdVcmpps, kIdVcmppd), a, b, predicate);
}

Vector greater_avx2(Code& code, const Vector& a, const Vector& b) {
  const auto biased = [&](const Vector& x) {
    return is_signed_integer(x.dtype) ? x : with(code, Operation::bit_xor, x, sign_bit(x.dtype));
  };
  const Vector left = biased(a);
  return ordered(code, by_size(a.dtype, kIdVpcmpgtd, kIdVpcmpgtq), left, biased(b));
}

Vector blend_parts(Code& code, const Vector& masks, const Vector& a, const Vector& b) {
  if (!is_avx512(code) && known_bits(code, b) == Bits{0}) {
    return either_order(code, kIdVpand, a, masks);
  }
  return by_parts(a.dtype, [&](size_t part) {
    return blend(code, a.dtype, masks.parts[part], a.parts[part], b.parts[part]);
  });
}

Vector join_masks(Code& code, const Vector& masks) {
  if (masks.part_count() == 1) return as(DType::bool_, masks);
  if (!is_avx512(code)) return {DType::bool_, {low_words(code, masks)}};
  const Step join{.opcode = kIdKunpckbw, .operands = {Operand(), masks.parts[1], masks.parts[0]}};
  return {DType::bool_, {code.compute(Bank::mask, join)}};
}

Vector compare(Code& code, Operation operation, const Vector& a, const Vector& b) {
  using enum Operation;
  int64_t predicate = operation == less ? 1 : 2;
  if (operation == equal || operation == not_equal) predicate = operation == equal ? 0 : 4;
  // A mask that is the same in all lanes suits lanes of any width.
  const auto join = [&](const Vector& masks) {
    const bool fits = a.is_uniform && b.is_uniform && !is_avx512(code);
    return fits ? Vector{DType::bool_, {masks.parts[0]}} : join_masks(code, masks);
  };
  if (is_float(a.dtype)) return join(compare_floats(code, a, b, predicate));
  if (is_avx512(code)) {
    const uint32_t opcode = is_signed_integer(a.dtype) ? by_size(a.dtype, kIdVpcmpd, kIdVpcmpq)
                                                       : by_size(a.dtype, kIdVpcmpud, kIdVpcmpuq);
    return join_masks(code, compare_parts(code, opcode, a, b, predicate));
  }
  if (operation == less) return join(greater_avx2(code, b, a));
  const Vector mask =
      join(operation == less_equal
               ? greater_avx2(code, a, b)
               : either_order(code, by_size(a.dtype, kIdVpcmpeqd, kIdVpcmpeqq), a, b));
  return operation == equal ? mask : with(code, bit_xor, mask, 1);
}

/// The native instructions return their second operand for a NaN and for equal zeros.
Vector float_extreme(Code& code, bool greatest, Vector a, Vector b) {
  const DType dtype = a.dtype;
  const uint32_t native =
      greatest ? by_size(dtype, kIdVmaxps, kIdVmaxpd) : by_size(dtype, kIdVminps, kIdVminpd);
  if (known_bits(code, b)) std::swap(a, b);
  if (const std::optional<Bits> bits = known_bits(code, a)) {
    const Bits magnitude = *bits & ~sign_bit(dtype);
    const bool is_number = magnitude <= identity_of(Operation::minimum, dtype);
    if (is_number && magnitude != 0) return ordered(code, native, a, b);
    if (*bits == 0 && greatest) return with(code, Operation::add, ordered(code, native, a, b), 0);
  }
  if (is_avx512(code)) {
    const Vector numbers = compare_floats(code, a, b, kOrdered);
    const Vector nan = splat(code, dtype, canonical_nan(dtype));
    return by_parts(dtype, [&](size_t part) {
      return code.compute(Bank::vector, {.opcode = by_size(dtype, kIdVrangeps, kIdVrangepd),
                                         .operands = {nan.parts[part], a.parts[part], b.parts[part],
                                                      greatest ? 5 : 4},
                                         .mask = numbers.parts[part],
                                         .foldable = 2});
    });
  }
  const Vector one_way = ordered(code, native, a, b);
  const Vector other_way = ordered(code, native, b, a);
  if (!greatest) return bitwise(code, Operation::bit_or, one_way, other_way);
  const Vector number = bitwise(code, Operation::bit_and, one_way, other_way);
  return bitwise(code, Operation::bit_or, number, compare_floats(code, a, b, kUnordered));
}

Vector integer_extreme(Code& code, bool greatest, const Vector& a, const Vector& b) {
  const DType dtype = a.dtype;
  if (size_of(dtype) == 8 && !is_avx512(code)) {
    const Vector above = greater_avx2(code, a, b);
    return greatest ? blend_parts(code, above, a, b) : blend_parts(code, above, b, a);
  }
  const uint32_t for_signed =
      greatest ? by_size(dtype, kIdVpmaxsd, kIdVpmaxsq) : by_size(dtype, kIdVpminsd, kIdVpminsq);
  const uint32_t for_unsigned =
      greatest ? by_size(dtype, kIdVpmaxud, kIdVpmaxuq) : by_size(dtype, kIdVpminud, kIdVpminuq);
  return either_order(code, is_signed_integer(dtype) ? for_signed : for_unsigned, a, b);
}

/// Overwrites the newest operand, which is the likeliest to be dead, and puts the oldest last.
Register fused_multiply_add(Code& code, DType dtype, Register a, Register b, Register c) {
  const auto older = [&](Register x, Register y) {
    return std::pair(code.level(x), x) < std::pair(code.level(y), y);
  };
  if (older(a, b)) std::swap(a, b);
  Step step{.opcode = by_size(dtype, kIdVfmadd213ps, kIdVfmadd213pd),
            .operands = {a, b, c},
            .foldable = 2};
  if (older(a, c)) {
    step.opcode = by_size(dtype, kIdVfmadd231ps, kIdVfmadd231pd);
    step.operands = {c, a, b};
  } else if (older(b, c)) {
    step.opcode = by_size(dtype, kIdVfmadd132ps, kIdVfmadd132pd);
    step.operands = {a, c, b};
  }
  return code.compute(Bank::vector, step);
}

Vector multiply_integers(Code& code, const Vector& a, const Vector& b) {
  if (size_of(a.dtype) == 4 || is_avx512(code)) {
    return either_order(code, by_size(a.dtype, kIdVpmulld, kIdVpmullq), a, b);
  }
  return by_parts(a.dtype, [&](size_t part) {
    const Register x = a.parts[part];
    const Register y = b.parts[part];
    const Register high_low = binary(code, kIdVpmuludq, shift_by(code, kIdVpsrlq, x, 32), y);
    const Register low_high = binary(code, kIdVpmuludq, shift_by(code, kIdVpsrlq, y, 32), x);
    const Register cross =
        shift_by(code, kIdVpsllq, binary(code, kIdVpaddq, high_low, low_high), 32);
    return binary(code, kIdVpaddq, cross, commuting(code, kIdVpmuludq, x, y));
  });
}

/// The hardware treats counts from the width on as the primitives do.
Vector shift(Code& code, uint32_t by_immediate, uint32_t by_lane, const Vector& a,
             const Vector& counts) {
  const std::optional<Bits> count = known_bits(code, counts);
  if (!count) return ordered(code, by_lane, a, counts);
  const auto limited = static_cast<int64_t>(std::min<Bits>(*count, 64));
  return by_parts(
      a.dtype, [&](size_t part) { return shift_by(code, by_immediate, a.parts[part], limited); });
}

Vector shift_in_zeros(Code& code, const Vector& a, const Vector& counts) {
  return shift(code, by_size(a.dtype, kIdVpsrld, kIdVpsrlq),
               by_size(a.dtype, kIdVpsrlvd, kIdVpsrlvq), a, counts);
}

Vector shift_in_sign(Code& code, const Vector& a, const Vector& counts) {
  if (size_of(a.dtype) == 4 || is_avx512(code)) {
    return shift(code, by_size(a.dtype, kIdVpsrad, kIdVpsraq),
                 by_size(a.dtype, kIdVpsravd, kIdVpsravq), a, counts);
  }
  const Vector sign = greater_avx2(code, splat(code, a.dtype, 0), a);
  const Vector positive = bitwise(code, Operation::bit_xor, a, sign);
  return bitwise(code, Operation::bit_xor, shift_in_zeros(code, positive, counts), sign);
}

Vector divide_integers(Code& code, const Vector& a, const Vector& b) {
  using enum Operation;
  const DType dtype = a.dtype;
  const Vector divisible = with(code, not_equal, b, 0);
  if (size_of(dtype) == 4) {
    // A quotient of 32-bit numbers is never so near a whole number that float64 rounds it there.
    const Vector dividend = x86::cast(code, DType::float64, a);
    const Vector divisor = x86::cast(code, DType::float64, b);
    const Vector quotient = truncate(code, dtype, ordered(code, kIdVdivpd, dividend, divisor));
    return x86::select(code, divisible, quotient, splat(code, dtype, 0));
  }
  if (dtype == DType::uint64) return divide_lanes(code, a, b, divisible);
  const auto negated_where = [&](const Vector& x, const Vector& negative) {
    const Vector sign = with(code, shift_right, negative, 63);
    return map(code, subtract, dtype, bitwise(code, bit_xor, x, sign), sign);
  };
  const Vector dividend = negated_where(a, a);
  const Vector quotient = divide_lanes(code, dividend, negated_where(b, b), divisible);
  return negated_where(quotient, bitwise(code, bit_xor, a, b));
}

/// Looks up the count of each nibble, then adds the bytes of each lane.
Vector count_ones(Code& code, const Vector& a) {
  PerLane counts{};
  constexpr std::array<int64_t, 4> kNibbleCounts = {0x02010100, 0x03020201, 0x03020201, 0x04030302};
  for (size_t lane = 0; lane < kMaxLanes; ++lane) counts[lane] = kNibbleCounts[lane % 4];
  const Register table = per_lane(code, DType::uint32, counts).parts[0];
  const auto word = [&](Bits bits) { return splat(code, DType::uint32, bits).parts[0]; };
  const auto look_up = [&](Register nibbles) {
    const uint32_t bit_and = by_level(code, kIdVpand, kIdVpandd);
    return binary(code, kIdVpshufb, table, binary(code, bit_and, nibbles, word(0x0F0F0F0F)));
  };
  return by_parts(a.dtype, [&](size_t part) {
    const Register low = look_up(a.parts[part]);
    const Register high = look_up(shift_by(code, kIdVpsrld, a.parts[part], 4));
    const Register bytes = binary(code, kIdVpaddb, low, high);
    if (size_of(a.dtype) == 8) return binary(code, kIdVpsadbw, bytes, word(0));
    const Register pairs = binary(code, kIdVpmaddubsw, bytes, word(0x01010101));
    return binary(code, kIdVpmaddwd, pairs, word(0x00010001));
  });
}

Vector leading_zeros(Code& code, Vector a) {
  if (is_avx512(code)) return lanewise(code, by_size(a.dtype, kIdVplzcntd, kIdVplzcntq), a);
  for (Bits count = 1; count < 8 * size_of(a.dtype); count *= 2) {
    a = bitwise(code, Operation::bit_or, a, shift_in_zeros(code, a, splat(code, a.dtype, count)));
  }
  return count_ones(code, with(code, Operation::bit_xor, a, all_bits(a.dtype)));
}

Vector map_floats(Code& code, Operation operation, const Vector& a, const Vector& b,
                  const Vector& c) {
  using enum Operation;
  const DType dtype = a.dtype;
  // Immediates of the rounding instructions: the mode, and no exception.
  constexpr int64_t kToNearest = 8;
  constexpr int64_t kDown = 9;
  const uint32_t rounding = by_level(code, by_size(dtype, kIdVroundps, kIdVroundpd),
                                     by_size(dtype, kIdVrndscaleps, kIdVrndscalepd));
  switch (operation) {
    case add: return either_order(code, by_size(dtype, kIdVaddps, kIdVaddpd), a, b);
    case subtract: return ordered(code, by_size(dtype, kIdVsubps, kIdVsubpd), a, b);
    case multiply: return either_order(code, by_size(dtype, kIdVmulps, kIdVmulpd), a, b);
    case divide: return ordered(code, by_size(dtype, kIdVdivps, kIdVdivpd), a, b);
    case minimum:
    case maximum: return float_extreme(code, operation == maximum, a, b);
    case fma:
      return by_parts(dtype, [&](size_t part) {
        return fused_multiply_add(code, dtype, a.parts[part], b.parts[part], c.parts[part]);
      });
    case sqrt: return lanewise(code, by_size(dtype, kIdVsqrtps, kIdVsqrtpd), a);
    case floor: return lanewise(code, rounding, a, kDown);
    case round: return lanewise(code, rounding, a, kToNearest);
    case negate: return with(code, bit_xor, a, sign_bit(dtype));
    case absolute: return with(code, bit_and, a, sign_bit(dtype) - 1);
    default: internal_error("this is no primitive of floats");
  }
}

Vector map_integers(Code& code, Operation operation, const Vector& a, const Vector& b) {
  using enum Operation;
  const DType dtype = a.dtype;
  switch (operation) {
    case add: return either_order(code, by_size(dtype, kIdVpaddd, kIdVpaddq), a, b);
    case subtract: return ordered(code, by_size(dtype, kIdVpsubd, kIdVpsubq), a, b);
    case multiply: return multiply_integers(code, a, b);
    case divide: return divide_integers(code, a, b);
    case minimum:
    case maximum: return integer_extreme(code, operation == maximum, a, b);
    case shift_left:
      return shift(code, by_size(dtype, kIdVpslld, kIdVpsllq),
                   by_size(dtype, kIdVpsllvd, kIdVpsllvq), a, b);
    case shift_right:
      return is_signed_integer(dtype) ? shift_in_sign(code, a, b) : shift_in_zeros(code, a, b);
    case popcount: return count_ones(code, a);
    case clz: return leading_zeros(code, a);
    default: internal_error("this is no primitive of integers");
  }
}

}  // namespace

Vector x86::with(Code& code, Operation operation, const Vector& a, Bits bits) {
  return map(code, operation, a.dtype, a, splat(code, a.dtype, bits));
}

Vector x86::select(Code& code, const Vector& mask, const Vector& a, const Vector& b) {
  if (const std::optional<Bits> holds = known_bits(code, mask)) return *holds != 0 ? a : b;
  if (bank_of(code, a.dtype) == Bank::mask) {
    const Vector differ = bitwise(code, Operation::bit_xor, a, b);
    return bitwise(code, Operation::bit_xor, b, bitwise(code, Operation::bit_and, mask, differ));
  }
  const Vector masks = by_parts(a.dtype, [&](size_t part) {
    return mask.is_uniform ? mask.parts[0] : mask_part(code, mask, a.dtype, part);
  });
  return blend_parts(code, masks, a, b);
}

Vector map(Code& code, Operation operation, DType dtype, const Vector& a, const Vector& b,
           const Vector& c) {
  using enum Operation;
  switch (operation) {
    case bit_and:
    case bit_or:
    case bit_xor: return bitwise(code, operation, a, b);
    case equal:
    case not_equal:
    case less:
    case less_equal: return compare(code, operation, a, b);
    case select: return x86::select(code, a, b, c);
    case cast: return x86::cast(code, dtype, a);
    case bitcast: return as(dtype, a);
    default: break;
  }
  return is_float(dtype) ? map_floats(code, operation, a, b, c)
                         : map_integers(code, operation, a, b);
}

Vector canonicalize_nan(Code& code, const Vector& source) {
  const DType dtype = source.dtype;
  const Vector nan = splat(code, dtype, canonical_nan(dtype));
  if (!is_half(dtype)) {
    return blend_parts(code, compare_floats(code, source, source, kUnordered), nan, source);
  }
  const Bits infinity = dtype == DType::float16 ? 0x7C00 : 0x7F80;
  const Vector magnitude = with(code, Operation::bit_and, as(DType::int32, source), 0x7FFF);
  return x86::select(code, with(code, Operation::less, magnitude, infinity + 1), source, nan);
}

void add_product(Code& code, const Vector& target, const Vector& a, const Vector& b) {
  if (!is_float(target.dtype)) {
    const Vector product = multiply_integers(code, a, b);
    assign(code, target, map_integers(code, Operation::add, target, product));
    return;
  }
  for (size_t part = 0; part < target.part_count(); ++part) {
    code.append({.form = Form::update,
                 .opcode = by_size(target.dtype, kIdVfmadd231ps, kIdVfmadd231pd),
                 .operands = {target.parts[part], a.parts[part], b.parts[part]},
                 .foldable = 2});
  }
}

}  // namespace samebits::cpu
