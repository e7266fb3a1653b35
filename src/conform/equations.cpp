// Levels 1 and 2: two sides that must have the same bits in every case.

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "conform/cases.h"
#include "conform/checks.h"
#include "conform/formula.h"

namespace samebits::conformance {
namespace {

using enum ConformResult::Outcome;
using Sides = std::array<Column, 2>;

/// Two sides of some variables.
struct Claim {
  std::string variables;
  DType dtype;
  Domain domain;
  std::function<Sides(const Binding&)> sides;

  [[nodiscard]] Cases cases(const Suite& suite, const ConformResult& result) const {
    std::vector<DType> dtypes;
    for (const char letter : variables) dtypes.push_back(dtype_of_variable(letter, dtype));
    return {dtypes, domain, seed_for(suite, result), suite.quick};
  }
};

struct Difference {
  std::vector<Column> operands;  ///< With one element each, like the sides.
  Sides sides;
};

std::optional<Difference> first_difference(const Claim& claim, const std::vector<Column>& columns) {
  const Sides sides = claim.sides({claim.variables, columns, claim.dtype});
  const std::vector<Bits>& left = sides[0].elements;
  if (sides[0].dtype == sides[1].dtype && left == sides[1].elements) return std::nullopt;
  const size_t at =
      (std::ranges::mismatch(left, sides[1].elements).in1 - left.begin()) % left.size();
  const auto pick = [&](const Column& column) {
    return Column{column.dtype, {column.elements[at]}};
  };
  Difference difference{.sides = {pick(sides[0]), pick(sides[1])}};
  for (const Column& column : columns) difference.operands.push_back(pick(column));
  return difference;
}

/// Values that are simpler than this one, the simplest first. The order has no cycles.
std::vector<Bits> simpler_values(const Format& format, Bits bits) {
  const Bits one = format.bits(1);
  if (bits == 0) return {};
  if (bits == one) return {0};
  std::vector<Bits> values{0, one};
  for (int bit = format.width; bit-- > 0;) {
    if ((bits >> bit & 1) != 0) values.push_back(bits ^ (Bits{1} << bit));
  }
  if (!is_float(format.dtype)) values.insert(values.end(), {bits >> 1, bits - 1});
  return values;
}

/// Each round tries all the ways to simplify one operand, as one batch.
Difference shrink(const Claim& claim, Difference difference) {
  constexpr int kMostRounds = 300;
  for (int round = 0; round < kMostRounds; ++round) {
    std::vector<Column> columns = difference.operands;
    for (Column& column : columns) column.elements.clear();
    for (size_t which = 0; which < columns.size(); ++which) {
      const Format format(columns[which].dtype);
      for (const Bits value : simpler_values(format, difference.operands[which].elements[0])) {
        if (!is_in(claim.domain, format, value)) continue;
        for (size_t i = 0; i < columns.size(); ++i) {
          columns[i].elements.push_back(i == which ? value : difference.operands[i].elements[0]);
        }
      }
    }
    if (columns[0].elements.empty()) break;
    for (Column& column : columns) column.elements.resize(kBatch, Bits{column.elements[0]});
    std::optional<Difference> simpler = first_difference(claim, columns);
    if (!simpler) break;
    difference = std::move(*simpler);
  }
  return difference;
}

/// Whether some case has unequal sides. It is then recorded, shrunk.
bool search(const Claim& claim, const Cases& cases, ConformResult& result,
            const std::function<void()>& step) {
  for (int64_t batch = 0; batch < cases.batches(); ++batch, step()) {
    result.cases += cases.count_in(batch);
    std::optional<Difference> found = first_difference(claim, cases.batch(batch));
    if (!found) continue;
    const Difference least = shrink(claim, std::move(*found));
    const auto text = [](const Column& one) { return Format(one.dtype).text(one.elements[0]); };
    result.counterexample = {.left = text(least.sides[0]), .right = text(least.sides[1])};
    for (size_t i = 0; i < claim.variables.size(); ++i) {
      result.counterexample.operands +=
          fmt::format("{}{} = {}", i == 0 ? "" : ", ", claim.variables[i], text(least.operands[i]));
    }
    return true;
  }
  return false;
}

/// Whether the law fails if its operation is some arbitrary function instead.
bool can_fail(const Law& law, const Equation& equation, DType dtype, const Cases& cases) {
  constexpr size_t kSample = 256;
  constexpr uint64_t kFunctions = 16;
  const std::vector<Column> columns = cases.witnesses(kSample);
  const Binding binding{equation.variables, columns, dtype};
  for (uint64_t function = 0; function < kFunctions; ++function) {
    const auto meaning = [&](const Primitive& primitive, std::span<const Column> operands) {
      Column result = expected(primitive, operands);
      for (size_t i = 0; primitive.name == law.operation && i < kSample; ++i) {
        Bits bits = function;
        for (const Column& operand : operands) bits = std::mt19937_64(bits ^ operand.elements[i])();
        result.elements[i] = bits & Format(result.dtype).mask;
      }
      return result;
    };
    if (evaluate_on_host(equation.left, binding, meaning).elements !=
        evaluate_on_host(equation.right, binding, meaning).elements) {
      return true;
    }
  }
  return false;
}

std::string statement_of(const Law& law, DType dtype) {
  if (law.domain == Domain::nonzero) return law.formula + ", for finite values other than 0";
  if (law.domain == Domain::any || !is_float(dtype)) return law.formula;
  return law.formula + (law.domain == Domain::finite ? ", for finite values" : ", but for NaN");
}

Check reference_check(const Suite& suite, const Primitive& primitive, DType dtype) {
  std::string call = primitive.name;
  for (const char letter : primitive.operands) {
    call += fmt::format("{}{}", call == primitive.name ? "(" : ", ", letter);
  }
  const Equation equation(fmt::format("{0}) = {0})", call));
  const Claim claim{equation.variables, dtype, Domain::any,
                    [&suite, &primitive, equation](const Binding& binding) {
                      return Sides{evaluate_on_device(equation.left, binding, suite.device),
                                   expected(primitive, binding.columns)};
                    }};
  Check check{{1, primitive.name, "reference", std::string(name_of(dtype)),
               fmt::format("{}) = its reference", call)}};
  check.steps = claim.cases(suite, check.result).batches();
  check.run = [&suite, claim](ConformResult& result, const std::function<void()>& step) {
    if (!search(claim, claim.cases(suite, result), result, step)) return;
    result.outcome = violated;
    result.problem = "the device differs from the reference";
  };
  return check;
}

}  // namespace

Check law_check(const Suite& suite, const Law& law, DType dtype) {
  const Equation equation(law.formula);
  const Claim claim{equation.variables, dtype, law.domain,
                    [&suite, equation](const Binding& binding) {
                      return Sides{evaluate_on_device(equation.left, binding, suite.device),
                                   evaluate_on_device(equation.right, binding, suite.device)};
                    }};
  Check check{{2, law.operation, law.name, std::string(name_of(dtype)), statement_of(law, dtype)}};
  check.steps = claim.cases(suite, check.result).batches();
  check.run = [&suite, law, claim, equation](ConformResult& result,
                                             const std::function<void()>& step) {
    const Cases cases = claim.cases(suite, result);
    if (search(claim, cases, result, step)) {
      result.outcome = law.is_true ? violated : refuted;
      if (law.is_true) result.problem = "the sides differ";
    } else if (!law.is_true) {
      result.outcome = violated;
      result.problem = "this law is false, but no case refuted it";
    } else if (!can_fail(law, equation, claim.dtype, cases)) {
      result.outcome = violated;
      result.problem = "this law also holds of arbitrary functions, so it shows nothing";
    }
  };
  return check;
}

std::vector<Check> reference_checks(const Suite& suite) {
  std::vector<Check> checks;
  for (const Primitive& primitive : primitives()) {
    for (const DType dtype : dtypes_in(primitive.types & suite.types)) {
      std::vector<Column> zeros;
      for (const char letter : primitive.operands)
        zeros.push_back({dtype_of_variable(letter, dtype), {0}});
      if ((type_bit(expected(primitive, zeros).dtype) & suite.types) == 0) continue;
      checks.push_back(reference_check(suite, primitive, dtype));
    }
  }
  return checks;
}

std::vector<Check> law_checks(const Suite& suite) {
  std::vector<Check> checks;
  for (const Law& law : laws()) {
    if (Equation(law.formula).casts_beyond(suite.types)) continue;
    for (const DType dtype : dtypes_in(law.types & suite.types)) {
      checks.push_back(law_check(suite, law, dtype));
    }
  }
  return checks;
}

}  // namespace samebits::conformance
