#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tile/profile.h"
#include "tile/tile.h"

namespace samebits {

struct Simulation {
  std::span<const std::span<std::byte>> buffers;  ///< The inputs, then the outputs.
  std::span<const int64_t> arguments;
  std::span<const Bits> scalars;
};

/// Runs a kernel, checked or not, as the profile's machine would, with a few surplus blocks in each
/// stage. It follows the instructions alone and believes no claim. Returns the fault word.
///
/// Throws an Error of kind `internal`, which names the place and starts its cause with one of:
///
///     malformed     the kernel breaks a structural rule of tile.h, or does not fit the profile
///     bounds        an access outside a buffer or a region
///     vector        a vector access that is misaligned, not contiguous or partly masked
///     race          two threads touch a cell, one of them writing, with no barrier between
///     asynchronous  a cell is touched while a copy or a multiplication is under way, or a
///                   queue's slot is passed on out of turn
///     divergence    only some threads reach a barrier, or they disagree on a published total
///     coverage      an output element is written twice, or never
///     overflow      an index needs more than 32 bits and the Nest is not `wide`
///
/// A region's cells hold poison until they are written: a NaN, or a large integer.
bool simulate(const Kernel& kernel, const Profile& profile, const Simulation& simulation);

}  // namespace samebits
