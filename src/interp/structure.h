#pragma once

#include <vector>

#include "tile/profile.h"
#include "tile/tile.h"

/// The structural rules of tile.h, as far as running a kernel depends on them: references, scopes,
/// dtypes and the profile's limits. A broken rule is a Finding.
namespace samebits::interp {

void validate_declarations(const Kernel& kernel, const Profile& profile);

/// Where each instruction of a stage stands.
struct Structure {
  size_t grid_count = 0;
  std::vector<std::vector<ValueId>> loops;  ///< Those around each instruction, outermost first.
  /// A `loop`'s `end` and an `end`'s `loop`; an `accumulator`'s `accumulate`.
  std::vector<ValueId> partner;
};

/// `place` follows the instruction in hand.
Structure validate_stage(const Kernel& kernel, const Stage& stage, const Profile& profile,
                         ValueId& place);

}  // namespace samebits::interp
