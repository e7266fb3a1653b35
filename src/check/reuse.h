#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "check/checked.h"

/// When two buffers may have the same memory.
namespace samebits {

/// Whether an output of the kernel may lie where that input does, both having the same size. It may
/// if each element is loaded only at the point where all the outputs are stored, and before this
/// one.
bool may_overwrite(const Checked& checked, uint32_t input, uint32_t output);

/// A part of an arena, which is in use from one step to another, both included.
struct Lease {
  size_t first = 0;
  size_t last = 0;
  int64_t bytes = 0;
  int64_t offset = 0;
};

/// Shows that leases, in the order of their first steps, lie within the arena, and apart while they
/// are in use.
void check_leases(std::span<const Lease> leases, int64_t arena_bytes);

}  // namespace samebits
