#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "check/checked.h"

/// The WGSL emitter, and what it and a launcher agree on.
///
/// A kernel's *buffers* are its inputs, its outputs, its scratch and the fault words, in that
/// order. Each is padded to a multiple of 16 bytes. One that is larger than the profile's
/// `window_bytes` is bound in *windows* of that size.
namespace samebits::wgsl {

struct Binding {
  uint32_t buffer = 0;
  uint32_t window = 0;
  bool is_written = false;
};

/// One stage. Its entry point is `main`. Binding 0 is its uniform words, and `bindings` follow.
struct Shader {
  std::string source;
  std::vector<Binding> bindings;
};

/// How many windows a buffer of that size has.
uint32_t window_count(const Profile& profile, int64_t bytes);

/// `windows` has a count for each input and output. Throws if the device has too few bindings.
std::vector<Shader> emit(const Checked& checked, std::span<const uint32_t> windows);

int64_t scratch_bytes(const Kernel& kernel);

/// What one stage's launch passes. A fault sets word number `fault` of the last buffer.
std::vector<uint32_t> uniform_words(const Kernel& kernel, const Stage& stage,
                                    std::span<const int64_t> arguments,
                                    std::span<const Bits> scalars, uint32_t fault);

/// The workgroups along x and y for at least that many blocks.
std::array<uint32_t, 2> folded_grid(int64_t blocks);

}  // namespace samebits::wgsl
