#pragma once

#include <vector>

#include "emit/ptx/frame.h"

namespace samebits::ptx {

/// Makes halves two at a time, in one register. Where a cast rounds the sum, difference, product,
/// minimum or maximum of two widened halves, Hopper does all that in one instruction. The bits are
/// the same: float32 has over twice the digits of a half, so its own rounding changes nothing.
class Pairs {
 public:
  explicit Pairs(Frame& frame);

  /// False, with nothing done, for a `map` that has no part in a pair.
  bool emit(ValueId id);

 private:
  [[nodiscard]] bool rounds_half_arithmetic(ValueId id) const;

  Frame& frame_;
  std::vector<bool> is_absorbed_;  ///< Only such instructions need the value, and they skip it.
};

}  // namespace samebits::ptx
