#pragma once

#include <vector>

#include "tile/tile.h"

namespace samebits {

/// For each instruction of one of the kernel's stages, whether an emitter must replace a NaN result
/// by `canonical_nan` where it is defined.
///
/// Hardware gives NaNs of any sign and payload. That matters only if the bits of an arithmetic
/// result (of a map, a fold, a prefix or a `finish`) reach a `store` or a `bitcast`, directly or
/// through moves. A value that only feeds arithmetic and comparisons stays as it is, and so
/// does one whose bits can change nothing but a NaN.
std::vector<bool> needs_canonical_nan(const Kernel& kernel, const Stage& stage);

/// The same without the other stages: whatever goes to a region that this stage does not read is
/// taken to be observed.
std::vector<bool> needs_canonical_nan(const Stage& stage);

}  // namespace samebits
