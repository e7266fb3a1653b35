#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "artifact/sketch.h"

/// The numbers of a Sketch as functions of its open sizes.
namespace samebits::artifact {

/// A value for each open size.
using Sizes = std::vector<int64_t>;
/// Those of one Sketch, in the order of `for_each_number`.
using Numbers = std::vector<int64_t>;

struct SizeTerm {
  int64_t coefficient = 1;
  /// Positions among the *values*: the open sizes, and then the results of the earlier formulas.
  std::vector<uint32_t> factors;
};

/// Turns a positive integer v into `numerator` * v^(`halves` / 2) / `denominator`, in float64, and
/// then into the bits of `dtype`, by way of `rounded`.
struct RealForm {
  DType dtype = DType::float32;
  int halves = 2;
  int64_t numerator = 1;
  int64_t denominator = 1;
  DType rounded = DType::float64;
};

/// The sum of the terms, divided toward minus infinity.
struct SizeFormula {
  std::vector<SizeTerm> terms;
  int64_t divisor = 1;
  std::optional<RealForm> real;
  std::vector<uint32_t> positions;  ///< The numbers that take its result.
};

/// Puts the results into `numbers`. False if one does not fit 64 bits.
bool apply(std::span<const SizeFormula> formulas, Sizes values, Numbers& numbers);

struct Sample {
  Sizes sizes;
  const Numbers* numbers = nullptr;
};

/// Formulas that turn the numbers of the first sample into those of each other, if simple ones do.
std::optional<std::vector<SizeFormula>> fit(std::span<const Sample> samples,
                                            std::span<const NumberUse> uses);

}  // namespace samebits::artifact
