#include "emit/ptx/primitives.h"

#include <fmt/core.h>

#include "base/error.h"

namespace samebits::ptx {
namespace {

/// "f32", "s64", "u32": how instructions name a word.
std::string type_of(DType dtype) {
  if (is_float(dtype)) return sized("f", width_of(dtype));
  return sized(is_signed_integer(dtype) ? "s" : "u", width_of(dtype));
}

Operand typed(Code& code, std::string_view stem, DType dtype, Operands operands) {
  return code.pure(width_of(dtype), fmt::format("{}.{}", stem, type_of(dtype)), operands);
}

Operand compare(Code& code, std::string_view relation, DType dtype, std::string_view a,
                std::string_view b) {
  return code.pure(Width::predicate, fmt::format("setp.{}.{}", relation, type_of(dtype)), {a, b});
}

/// `value`, or the canonical NaN if `a` or `b` is a NaN.
Operand unless_nan(Code& code, DType dtype, const Operand& value, const Operand& a,
                   const Operand& b) {
  const Width width = width_of(dtype);
  const Operand nan = immediate(static_cast<int64_t>(canonical_nan(dtype)), width);
  return code.select(width, compare(code, "nan", dtype, a, b), nan, value);
}

/// PTX orders -0 below +0, but only float32 has a form that lets a NaN win.
Operand extremum(Code& code, const std::string& stem, DType dtype, const Operand& a,
                 const Operand& b) {
  if (dtype == DType::float32) return typed(code, stem + ".NaN", dtype, {a, b});
  const Operand result = typed(code, stem, dtype, {a, b});
  return dtype == DType::float64 ? unless_nan(code, dtype, result, a, b) : result;
}

/// PTX leaves x / 0 and the least integer / -1 open, though neither traps.
Operand integer_quotient(Code& code, DType dtype, const Operand& a, const Operand& b) {
  const Width width = width_of(dtype);
  Operand quotient = typed(code, "div", dtype, {a, b});
  if (is_signed_integer(dtype)) {
    const Operand negated = typed(code, "neg", dtype, {a});
    quotient = code.select(width, compare(code, "eq", dtype, b, "-1"), negated, quotient);
  }
  return code.select(width, compare(code, "eq", dtype, b, "0"), "0", quotient);
}

/// PTX takes a 32-bit count, and clamps it to the width.
Operand shift(Code& code, Operation operation, DType dtype, const Operand& value, Operand count) {
  const Width width = width_of(dtype);
  if (width == Width::b64) {
    count = code.pure(Width::b32, "cvt.u32.u64", {code.pure(width, "min.u64", {count, "64"})});
  }
  if (operation == Operation::shift_right) return typed(code, "shr", dtype, {value, count});
  return code.pure(width, sized("shl.b", width), {value, count});
}

Operand count_bits(Code& code, std::string_view stem, DType dtype, const Operand& value) {
  const Operand count = code.pure(Width::b32, sized(stem, width_of(dtype)), {value});
  return width_of(dtype) == Width::b32 ? count : code.pure(Width::b64, "cvt.u64.u32", {count});
}

Element bitwise(Code& code, const std::string& stem, DType dtype, const Element& a,
                const Element& b) {
  if (dtype != DType::bool_) {
    return {code.pure(width_of(dtype), sized(stem + ".b", width_of(dtype)), {a.name, b.name})};
  }
  const Operand first = as_condition(code, a);
  const Operand second = as_condition(code, b);
  return from_condition(code.pure(Width::predicate, stem + ".pred", {first, second}));
}

Element change_sign(Code& code, Operation operation, DType dtype, const Element& operand) {
  const Bits sign = Bits{1} << (bits_of(dtype) - 1);
  const bool flips = operation == Operation::negate;
  const Element mask = constant(code, dtype, flips ? sign : sign - 1);
  return bitwise(code, flips ? "xor" : "and", dtype, operand, mask);
}

Element cast_integer(Code& code, DType to, DType from, const Element& element) {
  if (size_of(to) <= size_of(from)) {
    if (width_of(to) == width_of(from)) return element;
    return {code.pure(Width::b32, "cvt.u32.u64", {element.name})};
  }
  const bool is_signed = is_signed_integer(from);
  Operand word = element.name;
  if (!is_word(from)) {
    word = typed(code, "bfe", from, {word, immediate(element.shift), immediate(bits_of(from))});
  }
  if (width_of(to) == Width::b32) return {word};
  return {code.pure(Width::b64, is_signed ? "cvt.s64.s32" : "cvt.u64.u32", {word})};
}

Operand widen_half(Code& code, DType half, const Element& element) {
  const bool high = element.shift != 0;
  if (half == DType::float16) {
    const Operand bits = code.split(Width::b16, element.name).at(high ? 1 : 0);
    return code.pure(Width::b32, "cvt.f32.f16", {bits});
  }
  return high ? code.pure(Width::b32, "and.b32", {element.name, "0xffff0000"})
              : code.pure(Width::b32, "shl.b32", {element.name, "16"});
}

/// The assembler converts a sign-extended byte or half word as signed, even where it is asked for
/// an unsigned conversion. This hides the extension.
Operand without_history(Code& code, DType dtype, const Operand& value) {
  Operand zero = code.hidden_zero();
  if (size_of(dtype) == 8) zero = code.pure(Width::b64, "cvt.u64.u32", {zero});
  return code.pure(width_of(dtype), sized("xor.b", width_of(dtype)), {value, zero});
}

Operand cast_word(Code& code, DType to, DType from, Operand value) {
  if (is_integer(from) && from != DType::int32) value = without_history(code, from, value);
  const auto convert = [&](std::string_view stem) {
    return code.pure(width_of(to), fmt::format("{}.{}.{}", stem, type_of(to), type_of(from)),
                     {value});
  };
  if (from == DType::float32 && to == DType::float64) return convert("cvt");
  if (is_float(to)) return convert("cvt.rn");
  // The conversion saturates, but takes NaN to 0 only if both sides have 32 bits.
  Operand whole = convert("cvt.rzi");
  if (size_of(to) == 4 && size_of(from) == 4) return whole;
  return code.select(width_of(to), compare(code, "nan", from, value, value), "0", whole);
}

Element cast(Code& code, DType to, DType from, const Element& element) {
  if (from == DType::bool_) {
    const Operand one = constant(code, to, 1).name;
    const Operand zero = constant(code, to, 0).name;
    return {code.select(width_of(to), as_condition(code, element), one, zero)};
  }
  if (is_integer(from) && is_integer(to)) return cast_integer(code, to, from, element);
  if (is_half(from)) return {widen_half(code, from, element)};
  if (is_half(to)) return cast_pair(code, to, element, element)[0];
  return {cast_word(code, to, from, element.name)};
}

/// A conversion's NaN is 0x7FFF, the only pattern that it gives above the canonical one as a signed
/// integer. So a minimum mends both halves of a register.
Operand canonicalize_pair(Code& code, DType half, const Operand& pair) {
  const Bits nan = canonical_nan(half);
  if (code.architecture() >= 90) {
    const Operand limit = constant(code, DType::uint32, nan << 16 | nan).name;
    return code.pure(Width::b32, "min.s16x2", {pair, limit});
  }
  const auto mend = [&](std::string_view position) {
    const Operand extended = code.pure(Width::b32, "bfe.s32", {pair, position, "16"});
    return code.pure(Width::b32, "min.s32", {extended, immediate(static_cast<int64_t>(nan))});
  };
  const Operand low = mend("0");
  return code.pure(Width::b32, "prmt.b32", {low, mend("16"), "0x5410"});
}

}  // namespace

Operand arithmetic(Code& code, Operation operation, DType dtype, const Operand& a,
                   const Operand& b) {
  // Without an explicit rounding mode, PTX may contract a product and a sum.
  const bool real = is_float(dtype);
  switch (operation) {
    case Operation::add: return typed(code, real ? "add.rn" : "add", dtype, {a, b});
    case Operation::subtract: return typed(code, real ? "sub.rn" : "sub", dtype, {a, b});
    case Operation::multiply: return typed(code, real ? "mul.rn" : "mul.lo", dtype, {a, b});
    case Operation::divide:
      return real ? typed(code, "div.rn", dtype, {a, b}) : integer_quotient(code, dtype, a, b);
    case Operation::minimum: return extremum(code, "min", dtype, a, b);
    case Operation::maximum: return extremum(code, "max", dtype, a, b);
    default: internal_error("this operation is not binary arithmetic");
  }
}

Operand multiply_add(Code& code, DType dtype, const Operand& a, const Operand& b,
                     const Operand& c) {
  return typed(code, is_float(dtype) ? "fma.rn" : "mad.lo", dtype, {a, b, c});
}

Element apply(Code& code, Operation operation, DType result, DType source,
              std::span<const Element> operands) {
  using enum Operation;
  const Element& a = operands.front();
  const Element& b = operands[operands.size() > 1 ? 1 : 0];
  const auto holds = [&](std::string_view relation) {
    return from_condition(compare(code, relation, source, a.name, b.name));
  };
  switch (operation) {
    case add:
    case subtract:
    case multiply:
    case divide:
    case minimum:
    case maximum: return {arithmetic(code, operation, result, a.name, b.name)};
    case fma: return {multiply_add(code, result, a.name, b.name, operands[2].name)};
    case sqrt: return {typed(code, "sqrt.rn", result, {a.name})};
    case floor: return {typed(code, "cvt.rmi." + type_of(result), result, {a.name})};
    case round: return {typed(code, "cvt.rni." + type_of(result), result, {a.name})};
    case negate:
    case absolute: return change_sign(code, operation, result, a);
    case bit_and: return bitwise(code, "and", result, a, b);
    case bit_or: return bitwise(code, "or", result, a, b);
    case bit_xor: return bitwise(code, "xor", result, a, b);
    case shift_left:
    case shift_right: return {shift(code, operation, result, a.name, b.name)};
    case popcount: return {count_bits(code, "popc.b", result, a.name)};
    case clz: return {count_bits(code, "clz.b", result, a.name)};
    case equal: return holds("eq");
    case not_equal: return holds(is_float(source) ? "neu" : "ne");
    case less: return holds("lt");
    case less_equal: return holds("le");
    case select: return ptx::select(code, result, as_condition(code, a), b, operands[2]);
    case cast: return ptx::cast(code, result, source, a);
    case bitcast: return a;
    case rough_exp2: return {typed(code, "ex2.approx.ftz", result, {a.name})};
    case rough_log2: return {typed(code, "lg2.approx.ftz", result, {a.name})};
    case rough_reciprocal: return {typed(code, "rcp.approx.ftz", result, {a.name})};
    case rough_sqrt: return {typed(code, "sqrt.approx.ftz", result, {a.name})};
    case rough_tanh: return {typed(code, "tanh.approx", result, {a.name})};
  }
  internal_error("an unknown primitive");
}

Element sign_modifier(Code& code, Operation operation, DType dtype, const Element& operand) {
  return {typed(code, operation == Operation::negate ? "neg" : "abs", dtype, {operand.name})};
}

std::array<Element, 2> cast_pair(Code& code, DType half, const Element& low, const Element& high) {
  const char* opcode = half == DType::float16 ? "cvt.rn.f16x2.f32" : "cvt.rn.bf16x2.f32";
  const Operand pair = code.pure(Width::b32, opcode, {high.name, low.name});
  return {Element{pair, 0}, Element{pair, 16}};
}

Element canonicalize(Code& code, DType dtype, const Element& element) {
  if (is_half(dtype)) return {canonicalize_pair(code, dtype, element.name), element.shift};
  // Words get a real test: the assembler may drop x * 1, and so let any NaN through.
  return {unless_nan(code, dtype, element.name, element.name, element.name)};
}

}  // namespace samebits::ptx
