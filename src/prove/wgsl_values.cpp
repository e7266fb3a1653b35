#include "prove/wgsl_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "prove/meaning.h"

namespace samebits::proving {
namespace {

using namespace smt;
using Type = Value::Type;
using Values = std::span<const Value>;

[[noreturn]] void mistyped(std::string_view what) {
  throw Unsupported{fmt::format("the WGSL uses {} in a way that the prover does not know", what)};
}

Value boolean(Term term) { return {Type::boolean, term}; }

Type common_type(const Value& a, const Value& b) {
  return a.type == Type::literal ? b.type : a.type;
}

/// Applies a function of scalars to each component of vectors. A scalar among them is repeated.
template <typename Function>
Value each_part(Values operands, const Function& function) {
  const auto vector = std::ranges::find(operands, Type::parts, &Value::type);
  if (vector == operands.end()) return function(operands);
  Value result{.name = vector->name};
  for (size_t i = 0; i < vector->parts.size(); ++i) {
    std::vector<Value> parts;
    for (const Value& operand : operands) {
      if (operand.type == Type::parts && operand.parts.size() != vector->parts.size())
        mistyped("a vector");
      parts.push_back(operand.type == Type::parts ? operand.parts[i] : operand);
    }
    result.parts.push_back(each_part(parts, function));
  }
  return result;
}

/// The driver's own float operations are taken to be IEEE's.
Value native(Operation operation, Values operands) {
  std::vector<Term> terms;
  for (const Value& operand : operands) terms.push_back(operand.as(Type::f32));
  return {Type::f32, with_any_nan(meaning(operation, DType::float32, DType::float32, terms))};
}

Term is_less(Type type, Term a, Term b) {
  return type == Type::u32 ? less(a, b) : less_signed(a, b);
}

Value on_scalars(std::string_view symbol, Values operands) {
  const bool shifts = symbol == "<<" || symbol == ">>";
  const Type type = shifts ? operands[0].type : common_type(operands[0], operands[1]);
  if (type == Type::f32) {
    const size_t position = std::string_view("+-*/").find(symbol);
    if (position == std::string_view::npos) mistyped(symbol);
    return native(static_cast<Operation>(position), operands);
  }
  if (type == Type::literal) mistyped("arithmetic on literals");
  const Term a = operands[0].as(type);
  const Term b = operands[1].as(shifts ? Type::u32 : type);
  if (symbol == "==" || symbol == "!=") return boolean(symbol == "==" ? equal(a, b) : ~equal(a, b));
  if (symbol == "&" || symbol == "|") return {type, symbol == "&" ? a & b : a | b};
  if (type == Type::boolean) mistyped(symbol);
  if (symbol == "<" || symbol == ">=") return boolean(is_less(type, a, b) ^ truth(symbol == ">="));
  if (symbol == ">" || symbol == "<=") return boolean(is_less(type, b, a) ^ truth(symbol == "<="));
  if (shifts) {
    const Term count = b & like(b, 31);
    if (symbol == "<<") return {type, a << count};
    return {type, type == Type::i32 ? shift_signed(a, count) : a >> count};
  }
  switch (symbol[0]) {
    case '^': return {type, a ^ b};
    case '+': return {type, a + b};
    case '-': return {type, a - b};
    case '*': return {type, a * b};
    default: break;
  }
  if (type != Type::u32) mistyped(symbol);
  return word(b->least > 0 ? a / b : choose(is(b, 0), a, a / b));
}

Value converted(Type type, const Value& a) {
  if (a.type == Type::boolean) return {type, choose(a.term, constant(1, 32), constant(0, 32))};
  if (a.type == Type::f32 || a.type == Type::parts) mistyped("a conversion");
  return {type, a.term};
}

Value extreme(bool is_maximum, const Value& a, const Value& b) {
  const Term is_lower = apply_binary("<", a, b).as(Type::boolean);
  return is_maximum ? choose(is_lower, b, a) : choose(is_lower, a, b);
}

Value make_vector(size_t length, Values arguments) {
  Value vector{.parts = {arguments.begin(), arguments.end()}};
  if (arguments.size() <= 1)
    vector.parts.assign(length, arguments.empty() ? word(constant(0, 32)) : arguments[0]);
  if (vector.parts.size() != length) mistyped("a vector");
  for (Value& part : vector.parts) part = word(part.as(Type::u32));
  return vector;
}

std::optional<Value> on_one(std::string_view name, const Value& a) {
  if (name == "u32" || name == "i32") return converted(name == "u32" ? Type::u32 : Type::i32, a);
  if (name == "bitcast<u32>") return word(a.as(Type::f32));
  if (name == "bitcast<f32>") return Value{Type::f32, a.as(Type::u32)};
  if (name == "countOneBits") return word(count_ones(a.as(Type::u32)));
  if (name == "countLeadingZeros") return word(leading_zeros(a.as(Type::u32)));
  if (name == "sqrt") return native(Operation::sqrt, {&a, 1});
  if (name == "abs") return choose(top_bit(a.as(Type::i32)), apply_unary("-", a), a);
  if (name != "all" && name != "any") return std::nullopt;
  if (a.type != Type::parts) return boolean(a.as(Type::boolean));
  Term result = truth(name == "all");
  for (const Value& part : a.parts) {
    result = name == "all" ? result & part.as(Type::boolean) : result | part.as(Type::boolean);
  }
  return boolean(result);
}

}  // namespace

Term Value::as(Type wanted) const {
  const bool adapts = type == Type::literal && (wanted == Type::u32 || wanted == Type::i32);
  if ((type != wanted && !adapts) || !term) mistyped("a type");
  return term;
}

Value value_of(Term element) {
  if (element->sort == kBool) return boolean(element);
  if (element->sort < 64) return word(resize(element, 32));
  return {.parts = {word(extract(element, 0, 32)), word(extract(element, 32, 32))}};
}

Term element_of(const Value& value, DType dtype) {
  if (dtype == DType::bool_) return value.as(Type::boolean);
  if (size_of(dtype) < 8) return resize(value.as(Type::u32), sort_of(dtype));
  if (value.parts.size() != 2) mistyped("a pair");
  return concat(value.parts[1].as(Type::u32), value.parts[0].as(Type::u32));
}

Value number_value(std::string_view text) {
  const bool is_unsigned = text.ends_with('u');
  const bool is_hexadecimal = text.starts_with("0x");
  const char* const end = text.data() + text.size() - (is_unsigned ? 1 : 0);
  uint32_t bits = 0;
  const auto [stop, error] =
      std::from_chars(text.data() + (is_hexadecimal ? 2 : 0), end, bits, is_hexadecimal ? 16 : 10);
  if (error != std::errc() || stop != end || (!is_unsigned && bits > INT32_MAX)) mistyped(text);
  return {is_unsigned ? Type::u32 : Type::literal, constant(bits, 32)};
}

Value apply_unary(std::string_view symbol, const Value& a) {
  return each_part({&a, 1}, [&](Values operands) -> Value {
    const Value& x = operands[0];
    if (symbol == "!") return boolean(~x.as(Type::boolean));
    if (symbol == "~") return word(~x.as(Type::u32));
    if (symbol != "-") mistyped(symbol);
    return {x.type, constant(0, 32) - x.as(Type::i32)};
  });
}

Value apply_binary(std::string_view symbol, const Value& a, const Value& b) {
  return each_part(std::vector{a, b},
                   [&](Values operands) { return on_scalars(symbol, operands); });
}

Value choose(Term condition, const Value& yes, const Value& no) {
  return each_part(std::vector{yes, no}, [&](Values operands) -> Value {
    const Type type = common_type(operands[0], operands[1]);
    return {type == Type::literal ? Type::i32 : type,
            choose(condition, operands[0].as(type), operands[1].as(type))};
  });
}

std::optional<Value> apply_built_in(std::string_view name, Values arguments) {
  if (name == "vec2u" || name == "vec4u") return make_vector(name[3] - '0', arguments);
  if (name == "array") return Value{.parts = {arguments.begin(), arguments.end()}};
  if (arguments.size() == 1) return on_one(name, arguments[0]);
  if (arguments.size() == 2 && (name == "min" || name == "max"))
    return extreme(name == "max", arguments[0], arguments[1]);
  if (arguments.size() != 3) return std::nullopt;
  if (name == "select") return choose(arguments[2].as(Type::boolean), arguments[1], arguments[0]);
  if (name == "clamp")
    return extreme(false, extreme(true, arguments[0], arguments[1]), arguments[2]);
  if (name == "fma") return native(Operation::fma, arguments);
  return std::nullopt;
}

}  // namespace samebits::proving
