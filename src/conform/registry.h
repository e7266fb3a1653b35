#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "conform/values.h"

/// Each primitive, with its reference and its laws.
namespace samebits::conformance {

struct Primitive {
  std::string name;
  /// One letter for each operand. In formulas too, a to d have the dtype, and p and q are bools.
  std::string_view operands;
  Types types = 0;  ///< Those that its last operand may have.
  Array (*build)(std::span<const Array> operands) = nullptr;
  /// Computes the result on the host. If it is null, the reference interpreter does.
  Column (*reference)(std::span<const Column> operands) = nullptr;
};

const std::vector<Primitive>& primitives();
/// Those that random programs draw from. The others are only longer formulas of the same few.
const std::vector<Primitive>& basic_primitives();
const Primitive& primitive_named(std::string_view name);

/// What the primitive must give.
Column expected(const Primitive& primitive, std::span<const Column> operands);

constexpr DType dtype_of_variable(char letter, DType dtype) {
  return letter < 'p' ? dtype : DType::bool_;
}

/// The values that each variable of a law may take.
enum class Domain : uint8_t { any, numbers, finite, nonzero };

struct Law {
  std::string operation;  ///< The primitive that it is about.
  std::string kind;       ///< "commutative".
  std::string name;       ///< The kind, and a number if the primitive has several of it.
  std::string formula;    ///< "add(a, b) = add(b, a)". The sides have the same bits.
  Types types = 0;
  Domain domain = Domain::any;
  bool is_true = true;
};

const std::vector<Law>& laws();

/// The bits of a constant of formulas, if the name is one.
std::optional<Column> constant_named(std::string_view name, DType dtype);

}  // namespace samebits::conformance
