#include "conform/formula.h"

#include <samebits/runtime.h>

#include <algorithm>

#include "base/error.h"

namespace samebits::conformance {
namespace {

bool take(std::string_view& text, std::string_view word) {
  if (!text.starts_with(word)) return false;
  text.remove_prefix(word.size());
  return true;
}

Term parse(std::string_view& text, std::string& variables) {
  Term term{std::string(text.substr(0, text.find_first_of("(), ")))};
  text.remove_prefix(term.name.size());
  if (take(text, "(")) {
    do {
      term.operands.push_back(parse(text, variables));
    } while (take(text, ", "));
    expect(take(text, ")"), "a formula's brackets close");
  } else if (!constant_named(term.name, DType::int8) &&
             variables.find(term.name) == std::string::npos) {
    expect(term.name.size() == 1, "a variable is one letter");
    variables += term.name;
  }
  return term;
}

bool has_cast_to(const Term& term, DType dtype) {
  return term.name == "to_" + std::string(name_of(dtype)) ||
         std::ranges::any_of(term.operands,
                             [&](const Term& each) { return has_cast_to(each, dtype); });
}

/// `leaf` makes a value of a Column, and `apply` one of a primitive and values.
template <typename Value, typename Leaf, typename Apply>
Value evaluate(const Term& term, const Binding& binding, const Leaf& leaf, const Apply& apply) {
  if (!term.operands.empty()) {
    std::vector<Value> operands;
    operands.reserve(term.operands.size());
    for (const Term& each : term.operands) {
      operands.push_back(evaluate<Value>(each, binding, leaf, apply));
    }
    return apply(primitive_named(term.name), operands);
  }
  std::optional<Column> constant = constant_named(term.name, binding.dtype);
  if (!constant) return leaf(binding.columns[binding.variables.find(term.name)]);
  constant->elements.resize(binding.columns[0].elements.size(), Bits{constant->elements[0]});
  return leaf(*constant);
}

}  // namespace

Equation::Equation(std::string_view text) {
  left = parse(text, variables);
  expect(take(text, " = "), "a formula has two sides");
  right = parse(text, variables);
  expect(text.empty(), "a formula ends after its right side");
}

bool Equation::casts_beyond(Types types) const {
  return std::ranges::any_of(dtypes_in(kEveryType & ~types), [&](DType dtype) {
    return has_cast_to(left, dtype) || has_cast_to(right, dtype);
  });
}

Column evaluate_on_device(const Term& term, const Binding& binding, Device device) {
  const auto leaf = [&](const Column& column) { return upload(column, device); };
  const auto apply = [](const Primitive& primitive, std::span<const Array> operands) {
    Array result = primitive.build(operands);
    eval({result});
    return result;
  };
  return download(evaluate<Array>(term, binding, leaf, apply));
}

Column evaluate_on_host(const Term& term, const Binding& binding, const Meaning& meaning) {
  return evaluate<Column>(term, binding, std::identity(), meaning);
}

}  // namespace samebits::conformance
