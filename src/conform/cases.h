#pragma once

#include <random>
#include <span>
#include <vector>

#include "conform/registry.h"

namespace samebits::conformance {

/// How many cases run at once. One size keeps the kernels few.
inline constexpr int64_t kBatch = 65536;

bool is_in(Domain domain, const Format& format, Bits bits);

/// The values at which arithmetic changes its ways: the ends of ranges, ties, shift counts.
std::vector<Bits> boundary_values(const Format& format);

/// A seeded value of any kind: a boundary, a small count, a subnormal, a neighbour of `near`.
Bits witness(const Format& format, std::span<const Bits> boundaries, Bits near,
             std::mt19937_64& random);

/// Floats that are near 1 in size and have all their bits, or witnesses of another dtype.
Column ordinary_values(DType dtype, int64_t count, std::mt19937_64& random);

/// The operands of one check. They are all that there are if that is few or each has 8 bits.
/// Otherwise they are the combinations of boundary values, and then one batch of witnesses.
class Cases {
 public:
  Cases(const std::vector<DType>& dtypes, Domain domain, uint64_t seed, bool quick);

  [[nodiscard]] int64_t batches() const;
  /// How many cases a batch has. It repeats some to be full.
  [[nodiscard]] int64_t count_in(int64_t batch) const;
  /// One Column for each operand.
  [[nodiscard]] std::vector<Column> batch(int64_t batch) const;
  [[nodiscard]] std::vector<Column> witnesses(int64_t count) const;

 private:
  [[nodiscard]] std::vector<Column> combinations(int64_t batch) const;

  std::vector<Column> values_;  ///< What each operand runs through.
  Domain domain_;
  uint64_t seed_;
  bool is_exhaustive_ = false;
  int64_t combinations_ = 1;
};

}  // namespace samebits::conformance
