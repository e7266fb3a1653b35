#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/operation.h"
#include "prove/smt.h"

/// WGSL's values and built-in operations, as terms. What is not well typed throws smt::Unsupported.
namespace samebits::proving {

struct Value {
  /// A `literal` is a whole number without a suffix, which takes the type of the other operand.
  enum class Type : uint8_t { boolean, u32, i32, f32, literal, parts };

  Type type = Type::parts;
  smt::Term term;
  std::vector<Value> parts;  ///< Of a vector, an array or a struct.
  std::string name;          ///< Of a struct.

  /// The term, of a value that must have that type.
  [[nodiscard]] smt::Term as(Type wanted) const;
};

inline Value word(smt::Term term) { return {Value::Type::u32, term}; }

/// As the emitter holds an element: a bool, a `u32` with zeros above it, or a `vec2u`.
Value value_of(smt::Term element);
smt::Term element_of(const Value& value, DType dtype);

Value number_value(std::string_view text);
Value apply_unary(std::string_view symbol, const Value& a);
Value apply_binary(std::string_view symbol, const Value& a, const Value& b);
Value choose(smt::Term condition, const Value& yes, const Value& no);
/// Nothing if no built-in function or constructor has that name.
std::optional<Value> apply_built_in(std::string_view name, std::span<const Value> arguments);

}  // namespace samebits::proving
