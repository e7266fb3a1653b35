#pragma once

#include "tile/profile.h"
#include "tile/tile.h"

namespace samebits::scheduling {

/// Whether a kernel of 16 lanes would be faster with 8: half of its lanes are idle, or it streams
/// more rows side by side than one set of the first-level cache holds.
bool suits_half_vectors(const Kernel& kernel, const Profile& profile);

}  // namespace samebits::scheduling
