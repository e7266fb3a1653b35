#include <bit>
#include <cmath>

#include "emit/cpu/x86/x86.h"

namespace samebits::cpu::x86 {
namespace {

Vector real(Code& code, DType dtype, double value) {
  return splat(code, dtype,
               dtype == DType::float32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                                       : std::bit_cast<uint64_t>(value));
}

Vector with_real(Code& code, Operation operation, const Vector& a, double value) {
  return map(code, operation, a.dtype, a, real(code, a.dtype, value));
}

/// Applies a conversion instruction between any two sizes of word.
Vector convert(Code& code, uint32_t opcode, DType dtype, const Vector& source) {
  if (size_of(dtype) >= size_of(source.dtype)) {
    return by_parts(dtype, [&](size_t part) {
      if (size_of(dtype) == size_of(source.dtype)) return unary(code, opcode, source.parts[part]);
      const Register whole = source.parts[0];
      return unary(code, opcode, part == 0 ? low_half(code, whole) : high_half(code, whole));
    });
  }
  const auto narrowed = [&](Register part) {
    return code.compute(Bank::vector,
                        {.opcode = opcode, .operands = {result_of(code.vector_bytes() / 2), part}});
  };
  const Register low = narrowed(source.parts[0]);
  return {dtype, {join_halves(code, low, narrowed(source.parts[1]))}};
}

Vector resize_integer(Code& code, DType dtype, Vector source) {
  const size_t from = size_of(source.dtype);
  const size_t to = size_of(dtype);
  if (from == to) return as(dtype, source);
  const bool extends_sign = is_signed_integer(source.dtype) && to > from;
  Vector word = {DType::int32, {from == 8 ? low_words(code, source) : source.parts[0]}};
  if (extends_sign && from < 4) {
    const Bits spare = 32 - (8 * from);
    word =
        with(code, Operation::shift_right, with(code, Operation::shift_left, word, spare), spare);
  }
  if (to == 8) return convert(code, extends_sign ? kIdVpmovsxdq : kIdVpmovzxdq, dtype, word);
  if (to < 4) word = with(code, Operation::bit_and, word, (Bits{1} << (8 * to)) - 1);
  return as(dtype, word);
}

/// A float64 that is 2^52 or a little more holds a whole number in its low bits.
constexpr double kWholeInLowBits = 0x1p52;

/// Exact for an unsigned number below 2^52.
Vector small_to_float64(Code& code, const Vector& source) {
  const Vector biased =
      with(code, Operation::bit_or, source, std::bit_cast<uint64_t>(kWholeInLowBits));
  return with_real(code, Operation::subtract, as(DType::float64, biased), kWholeInLowBits);
}

/// Drops the low 11 bits of a number too long for float64, and sets the next bit if any was set. It
/// then fits, and still rounds to the same float32.
Vector round_to_odd(Code& code, const Vector& source) {
  using enum Operation;
  const Vector bits = as(DType::uint64, source);
  const Vector sticky = with(code, add, with(code, bit_and, bits, 0x7FF), 0x7FF);
  const Vector odd = with(code, bit_and, map(code, bit_or, bits.dtype, bits, sticky), ~Bits{0x7FF});
  const Bits bias = is_signed_integer(source.dtype) ? Bits{1} << 52 : 0;
  const Vector fits = with(code, less, with(code, add, bits, bias), Bits{1} << 53);
  return as(source.dtype, x86::select(code, fits, bits, odd));
}

/// AVX2 converts only int32. Longer numbers go in two exact pieces, which one fma joins.
Vector to_float_avx2(Code& code, DType dtype, const Vector& source) {
  using enum Operation;
  if (source.dtype == DType::uint32 && dtype == DType::float64) {
    return small_to_float64(code, resize_integer(code, DType::uint64, source));
  }
  if (source.dtype == DType::uint32) {
    const Vector high = convert(code, kIdVcvtdq2ps, dtype, with(code, shift_right, source, 16));
    const Vector low = convert(code, kIdVcvtdq2ps, dtype, with(code, bit_and, source, 0xFFFF));
    return map(code, fma, dtype, high, real(code, dtype, 0x1p16), low);
  }
  Vector bits = as(DType::uint64, dtype == DType::float32 ? round_to_odd(code, source) : source);
  const bool is_signed = is_signed_integer(source.dtype);
  if (is_signed) bits = with(code, bit_xor, bits, Bits{1} << 63);
  Vector high = small_to_float64(code, with(code, shift_right, bits, 32));
  if (is_signed) high = with_real(code, subtract, high, 0x1p31);
  const Vector low = small_to_float64(code, with(code, bit_and, bits, 0xFFFFFFFF));
  const Vector whole = map(code, fma, high.dtype, high, real(code, high.dtype, 0x1p32), low);
  return dtype == DType::float64 ? whole : convert(code, kIdVcvtpd2ps, dtype, whole);
}

Vector to_float(Code& code, DType dtype, const Vector& source) {
  uint32_t opcode = by_size(dtype, kIdVcvtdq2ps, kIdVcvtdq2pd);
  if (source.dtype != DType::int32 && !is_avx512(code)) return to_float_avx2(code, dtype, source);
  if (source.dtype == DType::uint32) opcode = by_size(dtype, kIdVcvtudq2ps, kIdVcvtudq2pd);
  if (source.dtype == DType::int64) opcode = by_size(dtype, kIdVcvtqq2ps, kIdVcvtqq2pd);
  if (source.dtype == DType::uint64) opcode = by_size(dtype, kIdVcvtuqq2ps, kIdVcvtuqq2pd);
  return convert(code, opcode, dtype, source);
}

Vector truncate_avx2(Code& code, DType dtype, const Vector& source) {
  using enum Operation;
  constexpr DType kReal = DType::float64;
  constexpr int64_t kTowardZero = 11;
  const Vector wide = source.dtype == kReal ? source : convert(code, kIdVcvtps2pd, kReal, source);
  const Vector whole = by_parts(
      kReal, [&](size_t part) { return unary(code, kIdVroundpd, wide.parts[part], kTowardZero); });
  const auto in_low_bits = [&](const Vector& x) {
    return as(DType::uint64, with_real(code, add, x, 1.5 * kWholeInLowBits));
  };
  if (dtype == DType::uint32) return resize_integer(code, dtype, in_low_bits(whole));
  const Vector high = map(code, floor, kReal, with_real(code, multiply, whole, 0x1p-32));
  const Vector low = map(code, fma, kReal, high, real(code, kReal, -0x1p32), whole);
  const Vector high_bits = with(code, shift_left, in_low_bits(high), 32);
  const Vector low_bits = with(code, bit_and, in_low_bits(low), 0xFFFFFFFF);
  return as(dtype, map(code, bit_or, DType::uint64, high_bits, low_bits));
}

Vector saturate(Code& code, DType dtype, const Vector& source) {
  using enum Operation;
  const bool is_signed = is_signed_integer(dtype);
  const double limit = std::ldexp(1.0, static_cast<int>(8 * size_of(dtype)) - (is_signed ? 1 : 0));
  // The native maximum turns a NaN into its second operand, which is right when that is 0.
  const Vector least = real(code, source.dtype, is_signed ? -limit : 0.0);
  const Vector raised = by_parts(source.dtype, [&](size_t part) {
    if (dtype == DType::int32) return source.parts[part];  // Too low a number gives the least.
    return binary(code, by_size(source.dtype, kIdVmaxps, kIdVmaxpd), source.parts[part],
                  least.parts[part]);
  });
  const Vector too_high =
      map(code, less_equal, DType::bool_, real(code, source.dtype, limit), source);
  const Vector result = x86::select(code, too_high, splat(code, dtype, identity_of(minimum, dtype)),
                                    truncate(code, dtype, raised));
  if (!is_signed) return result;
  const Vector is_nan = map(code, not_equal, DType::bool_, source, source);
  return x86::select(code, is_nan, splat(code, dtype, 0), result);
}

Vector from_half(Code& code, const Vector& source) {
  if (source.dtype == DType::bfloat16) {
    return as(DType::float32, with(code, Operation::shift_left, as(DType::uint32, source), 16));
  }
  const Register packed = pack(code, source.parts[0], 2);
  return {DType::float32, {unary(code, kIdVcvtph2ps, low_half(code, packed))}};
}

Vector to_half(Code& code, DType dtype, const Vector& source) {
  using enum Operation;
  if (dtype == DType::float16) {
    const Step to_nearest{.opcode = kIdVcvtps2ph,
                          .operands = {result_of(code.vector_bytes() / 2), source.parts[0], 0}};
    const Register packed = code.compute(Bank::vector, to_nearest);
    return {dtype, {unary(code, kIdVpmovzxwd, low_half(code, packed))}};
  }
  const Vector bits = as(DType::uint32, source);
  const Vector odd = with(code, bit_and, with(code, shift_right, bits, 16), 1);
  const Vector raised = map(code, add, bits.dtype, with(code, add, bits, 0x7FFF), odd);
  const Vector rounded = as(dtype, with(code, shift_right, raised, 16));
  const Vector is_nan = map(code, not_equal, DType::bool_, source, source);
  return x86::select(code, is_nan, splat(code, dtype, canonical_nan(dtype)), rounded);
}

}  // namespace

Vector to_bool(Code& code, const Vector& words) {
  const Vector zero = splat(code, DType::int32, 0);
  return map(code, Operation::less, DType::bool_, zero, as(DType::int32, words));
}

Vector from_bool(Code& code, DType dtype, const Vector& mask) {
  if (is_avx512(code)) return select(code, mask, splat(code, dtype, 1), splat(code, dtype, 0));
  return resize_integer(code, dtype, with(code, Operation::bit_and, as(DType::uint32, mask), 1));
}

Vector truncate(Code& code, DType dtype, const Vector& source) {
  uint32_t opcode = by_size(source.dtype, kIdVcvttps2dq, kIdVcvttpd2dq);
  if (dtype != DType::int32 && !is_avx512(code)) return truncate_avx2(code, dtype, source);
  if (dtype == DType::uint32) opcode = by_size(source.dtype, kIdVcvttps2udq, kIdVcvttpd2udq);
  if (dtype == DType::int64) opcode = by_size(source.dtype, kIdVcvttps2qq, kIdVcvttpd2qq);
  if (dtype == DType::uint64) opcode = by_size(source.dtype, kIdVcvttps2uqq, kIdVcvttpd2uqq);
  return convert(code, opcode, dtype, source);
}

Vector cast(Code& code, DType dtype, const Vector& source) {
  if (source.dtype == DType::bool_) return from_bool(code, dtype, source);
  if (is_half(source.dtype)) return from_half(code, source);
  if (is_half(dtype)) return to_half(code, dtype, source);
  if (is_integer(source.dtype)) {
    return is_integer(dtype) ? resize_integer(code, dtype, source) : to_float(code, dtype, source);
  }
  if (is_integer(dtype)) return saturate(code, dtype, source);
  return convert(code, by_size(dtype, kIdVcvtpd2ps, kIdVcvtps2pd), dtype, source);
}

}  // namespace samebits::cpu::x86
