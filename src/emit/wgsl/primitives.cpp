#include "emit/wgsl/primitives.h"

#include "base/error.h"

namespace samebits::wgsl {
namespace {

using enum Operation;

Name integer_cast(Code& code, DType to, DType from, Name a) {
  const auto bits = static_cast<int>(8 * size_of(from));
  if (from == DType::bool_) a = code.let("u32({})", a);
  if (bits == 64)
    return size_of(to) == 8 ? a : integer_cast(code, to, DType::uint32, code.let("{}.x", a));
  if (is_signed_integer(from) && bits < 32) {
    a = code.let("u32(i32({0} << {1}u) >> {1}u)", a, 32 - bits);
  }
  if (size_of(to) == 4) return a;
  if (size_of(to) < 4) return code.let("{} & {}", a, literal(to, ~Bits{0}));
  return is_signed_integer(from) ? code.let("vec2u({0}, sign_fill({0}))", a)
                                 : code.let("vec2u({}, 0u)", a);
}

Element convert(Code& code, DType to, DType from, const Name& a) {
  constexpr int kHalfQuantum = -24;
  if (!is_float(to) && !is_float(from)) return {integer_cast(code, to, from, a)};
  Element result{code.let("{}_from_{}({})", suffix_of(to), suffix_of(from), a)};
  if (is_integer(from)) result.quantum = 0;
  if (from == DType::float16) result.quantum = kHalfQuantum;
  return result;
}

Name is_less(Code& code, DType dtype, const Name& a, const Name& b) {
  if (size_of(dtype) == 8) return code.let("less_{}({}, {})", suffix_of(dtype), a, b);
  return is_signed_integer(dtype) ? code.let("i32({}) < i32({})", a, b) : code.let("{} < {}", a, b);
}

Name on_integers(Code& code, Operation operation, DType dtype, const Name& a, const Name& b) {
  const bool is_long = size_of(dtype) == 8;
  const auto call = [&](DType as) {
    return code.let("{}_{}({}, {})", name_of(operation), suffix_of(as), a, b);
  };
  const auto infix = [&](std::string_view symbol) { return code.let("{} {} {}", a, symbol, b); };
  switch (operation) {
    case add: return is_long ? call(DType::uint64) : infix("+");
    case subtract: return is_long ? call(DType::uint64) : infix("-");
    case multiply: return is_long ? call(DType::uint64) : infix("*");
    case divide:
    case shift_right: return call(dtype);
    case shift_left: return call(is_long ? DType::uint64 : DType::uint32);
    case minimum: return code.select(is_less(code, dtype, a, b), a, b);
    case maximum: return code.select(is_less(code, dtype, a, b), b, a);
    case bit_and: return infix("&");
    case bit_or: return infix("|");
    case bit_xor: return infix(dtype == DType::bool_ ? "!=" : "^");
    case popcount:
      return is_long ? code.let("vec2u(countOneBits({0}.x) + countOneBits({0}.y), 0u)", a)
                     : code.let("countOneBits({})", a);
    case clz:
      return is_long ? code.let("vec2u(leading_zeros_64({}), 0u)", a)
                     : code.let("countLeadingZeros({})", a);
    case equal: return is_long ? code.let("all({} == {})", a, b) : infix("==");
    case not_equal: return is_long ? code.let("any({} != {})", a, b) : infix("!=");
    case less: return is_less(code, dtype, a, b);
    case less_equal: return code.let("!{}", is_less(code, dtype, b, a));
    default: internal_error("this primitive does not take integers");
  }
}

/// An offset wraps the NaNs of the losing end round to the winning one.
Name extreme(Code& code, Operation operation, const Name& a, const Name& b) {
  constexpr int64_t kNans = 0x7FFFFF;
  const Name offset = word(operation == maximum ? -kNans : kNans);
  const auto key = [&](const Name& bits) {
    return fmt::format("i32(ordered({}) + {})", bits, offset);
  };
  const Name left = code.let("{}", key(a));
  const Name best =
      code.let("{}({}, {})", operation == maximum ? "max" : "min", left, code.let("{}", key(b)));
  Name result = code.let("ordered(u32({}) - {})", best, offset);
  code.know(key(result), best);
  return result;
}

Element on_floats(Code& code, Operation operation, Element a, const Name& b) {
  const auto rough = [&](std::string_view function) -> Element {
    return {code.let("bitcast<u32>({}(bitcast<f32>({})))", function, a.name)};
  };
  switch (operation) {
    case negate: a.name = code.let("{} ^ SIGN", a.name); return a;
    case absolute: a.name = code.let("{} & MAGNITUDE", a.name); return a;
    case minimum:
    case maximum: return {extreme(code, operation, a.name, b)};
    case floor:
    case round: return {code.let("{}_f32({})", name_of(operation), a.name), 0};
    case rough_exp2: return rough("exp2");
    case rough_log2: return rough("log2");
    case rough_reciprocal: return rough("1.0 / ");
    case rough_sqrt: return rough("sqrt");
    case rough_tanh: return rough("bounded_tanh");
    default: return {code.let("{}_f32({}, {})", name_of(operation), a.name, b)};
  }
}

}  // namespace

Element primitive(Code& code, Operation operation, DType dtype, DType source,
                  std::span<const Element> operands) {
  const Name& first = operands.front().name;
  const Name& last = operands.back().name;
  if (operation == select) return {code.select(first, operands[1].name, last)};
  if (operation == bitcast) return {first};
  if (operation == cast) return convert(code, dtype, source, first);
  if (is_float(source)) return on_floats(code, operation, operands.front(), last);
  return {on_integers(code, operation, source, first, last)};
}

Element canonical(Code& code, DType dtype, Element element) {
  // The prelude's casts to half types give no other NaN.
  if (dtype != DType::float32) return element;
  element.name = code.let("select({0}, NOT_A_NUMBER, is_nan({0}))", element.name);
  return element;
}

Name replay_step(Code& code, DType dtype, const Name& total, const Tile& left, const Tile& right) {
  const auto widened = [&](const Element& factor) {
    return dtype == DType::float32 ? code.let("{} & 0xffffe000u", factor.name)
                                   : convert(code, DType::float32, dtype, factor.name).name;
  };
  const auto parts = [&](const Element& factor) {
    return code.let("tensor_factor({}, {}u)", widened(factor),
                    dtype == DType::float16 ? 127 - 14 : 1);
  };
  Name largest = code.let("tensor_start_exponent({})", total);
  for (size_t k = 0; k < left.size(); ++k) {
    largest =
        code.let("max({}, {}.exponent + {}.exponent)", largest, parts(left[k]), parts(right[k]));
  }
  Name sum = code.let("tensor_start({}, {})", total, largest);
  for (size_t k = 0; k < left.size(); ++k) {
    sum = code.let("tensor_add({}, {}, {}, {}, {}, {})", sum, widened(left[k]), widened(right[k]),
                   parts(left[k]), parts(right[k]), largest);
  }
  return code.let("tensor_total({}, {})", sum, largest);
}

}  // namespace samebits::wgsl
