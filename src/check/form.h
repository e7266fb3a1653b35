#pragma once

#include "tile/profile.h"
#include "tile/tile.h"

/// The checks that need no facts: references, scopes, and the profile's limits. Once they have
/// passed, every number in the kernel may be followed.
namespace samebits::checker {

/// The kernel's name and regions. Its Nest is well formed.
void check_declarations(const Kernel& kernel);

/// Keeps `place` at the instruction in hand, and at kNone for the stage as a whole.
void check_stage_form(const Kernel& kernel, const Stage& stage, const Profile& profile,
                      ValueId& place);

}  // namespace samebits::checker
