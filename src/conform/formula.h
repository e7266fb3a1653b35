#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "conform/registry.h"

namespace samebits::conformance {

/// One side of a law: a variable, a constant, or a primitive with its operands.
struct Term {
  std::string name;
  std::vector<Term> operands;
};

struct Equation {
  /// Reads "add(a, b) = add(b, a)".
  explicit Equation(std::string_view text);

  Term left;
  Term right;
  std::string variables;  ///< Their letters, in order.

  /// Whether a cast in it leaves the dtypes.
  [[nodiscard]] bool casts_beyond(Types types) const;
};

/// What the variables and the constants of an Equation stand for.
struct Binding {
  std::string_view variables;
  std::span<const Column> columns;
  DType dtype;
};

/// Each primitive is a kernel of its own, and each operand a buffer of its own, constants too. So
/// no compiler sees that two values are related.
Column evaluate_on_device(const Term& term, const Binding& binding, Device device);

using Meaning = std::function<Column(const Primitive&, std::span<const Column>)>;
Column evaluate_on_host(const Term& term, const Binding& binding, const Meaning& meaning);

}  // namespace samebits::conformance
