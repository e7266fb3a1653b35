#include "emit/wgsl/floats.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "emit/wgsl/layout.h"

namespace samebits::wgsl {
namespace {

using enum Operation;

/// No multiple of 2^kNormal is subnormal, and rounding keeps a sum of such multiples one.
constexpr int kNormal = -126;
constexpr int kFractionBits = 23;
constexpr int kPrecision = 24;
constexpr int kBias = 127;

std::vector<Name> names_of(const Tile& tile) {
  std::vector<Name> names;
  names.reserve(tile.size());
  for (const Element& element : tile) names.push_back(element.name);
  return names;
}

int quantum_of(const Tile& tile) { return std::ranges::min(tile, {}, &Element::quantum).quantum; }

/// The least exponent, if all are constants so large that a subnormal cannot change a sum with one.
std::optional<int> large_constant(const Tile& tile) {
  constexpr int kLarge = kNormal + (2 * kPrecision);
  const std::optional<int> least = std::ranges::min(tile, {}, &Element::exponent).exponent;
  return least >= kLarge ? least : std::nullopt;
}

}  // namespace

Element constant(Code& code, DType dtype, Bits bits) {
  // A `let` keeps it out of the constant expressions, in which overflow is an error.
  Element element{code.let("{}", literal(dtype, bits))};
  if (dtype != DType::float32) return element;
  const auto field = static_cast<int>((bits >> kFractionBits) & 0xFF);
  if (field == 0xFF || static_cast<uint32_t>(bits << 1) == 0) {
    element.quantum = kBias;
  } else if (field != 0) {
    element.exponent = field - kBias;
    element.quantum =
        field - kBias - kFractionBits + std::countr_zero(bits | (1U << kFractionBits));
  }
  return element;
}

Name Floats::as_float(const Name& bits, bool is_native, char zero) {
  if (is_native) return code_.let("bitcast<f32>({})", bits);
  const Name zeros = uniform(code_, UniformPairs::kZeros, DType::uint64);
  return code_.let("bitcast<f32>({} ^ {}.{})", bits, zeros, zero);
}

Name Floats::native(Operation operation, const std::vector<Name>& floats) {
  if (operation == fma || operation == sqrt) {
    return code_.let("bitcast<u32>({}({}))", name_of(operation), joined(floats));
  }
  const char symbol = std::string_view("+-*/").at(static_cast<size_t>(operation));
  return code_.let("bitcast<u32>({} {} {})", floats[0], symbol, floats[1]);
}

/// Drivers inline every call, so rare work is a loop, whose count they cannot see.
std::vector<Name> Floats::soft(Operation operation, const std::vector<std::vector<Name>>& operands,
                               bool is_rare) {
  const size_t count = operands[0].size();
  std::vector<Name> results;
  results.reserve(count);
  if (!is_rare || count == 1 || profile_.max_iterations <= kCappedIterations) {
    for (size_t i = 0; i < count; ++i) {
      std::vector<Name> arguments;
      arguments.reserve(operands.size());
      for (const std::vector<Name>& operand : operands) arguments.push_back(operand[i]);
      results.push_back(code_.let("{}_f32({})", name_of(operation), joined(arguments)));
    }
    return results;
  }
  std::vector<Name> all;
  std::vector<Name> arguments;
  for (const std::vector<Name>& operand : operands) {
    arguments.push_back(fmt::format("tile[i + {}u]", all.size()));
    all.insert(all.end(), operand.begin(), operand.end());
  }
  const std::string routine = fmt::format("{}_each_of_{}", name_of(operation), count);
  code_.declare(
      routine,
      fmt::format("fn {0}(operands: array<u32, {1}>) -> array<u32, {1}> {{\n"
                  "  var tile = operands;\n"
                  "  for (var i = pairs[0].x; i < {2}u; i++) {{ tile[i] = {3}_f32({4}); }}\n"
                  "  return tile;\n}}",
                  routine, all.size(), count, name_of(operation), joined(arguments)));
  const Name tile = code_.let("{}(array({}))", routine, joined(all));
  for (size_t i = 0; i < count; ++i) results.push_back(fmt::format("{}[{}]", tile, i));
  return results;
}

/// A lower bound on the exponent fields of the elements that are not zero.
Name Floats::least_field(const Tile& tile) {
  std::vector<Name> names = names_of(tile);
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  Name least;
  for (const Name& name : names) {
    // This orders magnitudes, but for zero, which comes last.
    const Name rank = code_.let("{} * 2u - 1u", name);
    least = least.empty() ? rank : code_.let("min({}, {})", least, rank);
  }
  return code_.let("{} >> 24u", least);
}

void Floats::inherit(const Tile& tile, Name& doubt) {
  std::set<Name> doubts;
  for (const Element& element : tile) doubts.insert(element.doubt);
  for (const Name& each : doubts) doubt = code_.either(doubt, each);
}

/// Adds to `doubt` whatever it takes to know that no element is subnormal or, with `as_term`, that
/// all are multiples of 2^kNormal.
void Floats::require(const Tile& tile, bool as_term, Name& doubt) {
  if (quantum_of(tile) >= kNormal) {
    inherit(tile, doubt);
  } else {
    doubt = code_.either(doubt,
                         code_.let("{} < {}u", least_field(tile), as_term ? 1 + kFractionBits : 1));
  }
}

/// The same for the factors and for their exact products. Returns the products' quantum.
int Floats::require_product(const Tile& left, const Tile& right, bool as_term, Name& doubt) {
  require(left, false, doubt);
  require(right, false, doubt);
  const int quantum = quantum_of(left) + quantum_of(right);
  if (std::min({quantum, quantum_of(left), quantum_of(right)}) >= kNormal)
    return std::min(quantum, kBias);
  const int least = kBias + 1 + (as_term ? 2 * kFractionBits : 0);
  doubt =
      code_.either(doubt, code_.let("{} + {} < {}u", least_field(left), least_field(right), least));
  return as_term ? kNormal : Element::kAnyQuantum;
}

/// Finds when a driver that flushes may be wrong, and returns what is known of the results.
Element Floats::screen(Operation operation, const std::vector<Tile>& operands, Name& doubt) {
  const auto require_all = [&](bool as_terms) {
    for (const Tile& operand : operands) require(operand, as_terms, doubt);
  };
  const auto as_term = [](const Tile& tile) { return std::max(quantum_of(tile), kNormal); };
  // A sum that nearly cancels a constant has a term about as large, whose bits end not far below.
  if (operation == add || operation == subtract) {
    for (const Tile& operand : operands) {
      if (const std::optional<int> large = large_constant(operand))
        return {.quantum = *large - kPrecision};
    }
    require_all(true);
    return {.quantum = std::min(as_term(operands[0]), as_term(operands[1])), .doubt = doubt};
  }
  if (operation == divide || operation == sqrt) {
    require_all(false);
    return {};
  }
  if (const std::optional<int> large =
          operation == fma ? large_constant(operands[2]) : std::nullopt) {
    require_all(false);
    return {.quantum = *large - (2 * kPrecision)};
  }
  const int quantum = require_product(operands[0], operands[1], operation == fma, doubt);
  if (operation == multiply) return {.quantum = quantum, .doubt = doubt};
  require(operands[2], true, doubt);
  return {.quantum = std::min(quantum, as_term(operands[2])), .doubt = doubt};
}

template <typename Redo>
Tile Floats::settle(std::vector<Name> results, const Name& doubt, const Element& known, Redo redo) {
  if (doubt != kFalse) {
    for (Name& result : results) result = code_.variable(result);
    code_.when(doubt, [&] {
      const std::vector<Name> exact = redo();
      for (size_t i = 0; i < exact.size(); ++i) code_.line("{} = {};", results[i], exact[i]);
    });
  }
  Tile tile(results.size(), known);
  for (size_t i = 0; i < tile.size(); ++i) tile[i].name = std::move(results[i]);
  return tile;
}

Tile Floats::apply(Operation operation, bool is_native, const std::vector<Tile>& operands) {
  std::vector<std::vector<Name>> names(operands.size());
  std::ranges::transform(operands, names.begin(), names_of);
  const Native level = is_native ? Native::always : profile_.floats.of(operation);
  const auto redo = [&] { return soft(operation, names, level != Native::never); };
  if (level == Native::never) return settle(redo(), kFalse, {}, redo);

  Name doubt = kFalse;
  const Element known = level == Native::normal ? screen(operation, operands, doubt) : Element{};
  const bool may_cancel = operation == add || operation == subtract || operation == divide;
  std::vector<Name> results;
  for (size_t i = 0; i < names[0].size(); ++i) {
    std::vector<Name> floats;
    floats.reserve(names.size());
    for (const std::vector<Name>& operand : names) {
      // With a zero of its own, the second operand is never seen to be the first.

      floats.push_back(as_float(operand[i], is_native, may_cancel && !floats.empty() ? 'y' : 'x'));
    }
    results.push_back(native(operation, floats));
    if (operation != divide || level != Native::normal) continue;
    doubt = code_.either(
        doubt, code_.let("(({} & INFINITY) == 0u) & (({} << 1u) != 0u)", results[i], names[0][i]));
  }
  return settle(std::move(results), doubt, known, redo);
}

Tile Floats::add_products(bool is_native, const Tile& totals,
                          const std::vector<std::array<Tile, 2>>& steps) {
  const Native level = is_native ? Native::always : profile_.floats.of(fma);
  std::vector<Name> results = names_of(totals);
  const auto redo = [&] {
    std::vector<Name> sums = names_of(totals);
    for (const auto& [left, right] : steps) {
      sums = soft(fma, {names_of(left), names_of(right), sums}, level != Native::never);
    }
    return sums;
  };
  if (level == Native::never) return settle(redo(), kFalse, {}, redo);

  Name doubt = kFalse;
  if (level == Native::normal) require(totals, true, doubt);

  for (const auto& [left, right] : steps) {
    if (level == Native::normal) require_product(left, right, true, doubt);
    for (size_t i = 0; i < results.size(); ++i) {
      results[i] =
          native(fma, {as_float(left[i].name, is_native), as_float(right[i].name, is_native),
                       as_float(results[i], is_native)});
    }
  }
  return settle(std::move(results), doubt, {}, redo);
}

}  // namespace samebits::wgsl
