#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace samebits {

struct IndexQuotient;

/// A multiple of a variable or of a quotient.
struct IndexTerm {
  int64_t coefficient = 0;
  int32_t variable = -1;  ///< -1 for a quotient.
  std::shared_ptr<const IndexQuotient> quotient;
};

/// An integer function of coordinates: a constant plus terms. This is data alone; the compiler and
/// the checker each have their own arithmetic on it.
struct Index {
  int64_t constant = 0;
  std::vector<IndexTerm> terms;
};

/// Division by a positive constant, rounding toward minus infinity.
struct IndexQuotient {
  Index dividend;
  int64_t divisor = 1;
};

}  // namespace samebits
