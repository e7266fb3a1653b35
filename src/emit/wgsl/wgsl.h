#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "check/checked.h"

/// The WGSL emitter, and what it and a launcher agree on.
///
/// A kernel's *buffers* are its inputs, its outputs, its scratch, the fault words and two *packs*,
/// in that order. Each is padded to a multiple of 16 bytes. One that is larger than the profile's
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

/// How a launch's inputs and outputs are bound.
///
/// Fusion keeps within the device's bindings, but cannot split a loop. Then the smallest inputs are
/// copied into the first pack before the launch, and the smallest outputs out of the second after
/// it.
struct Placement {
  struct Place {
    uint32_t windows = 1;  ///< 0 in a pack.
    int64_t offset = 0;    ///< In its pack, in bytes.
    friend auto operator<=>(const Place&, const Place&) = default;
  };
  std::vector<Place> places;
  std::array<int64_t, 2> pack_bytes{};
  friend auto operator<=>(const Placement&, const Placement&) = default;
};

/// `bytes` has the padded size of each input and output. If it is empty, they count as small.
Placement place(const Checked& checked, std::span<const int64_t> bytes = {});

/// Throws if the device has too few bindings even so.
std::vector<Shader> emit(const Checked& checked, const Placement& placement);

int64_t scratch_bytes(const Kernel& kernel);

/// What one stage's launch passes. A fault sets word number `fault` of the last buffer.
std::vector<uint32_t> uniform_words(const Kernel& kernel, const Stage& stage,
                                    std::span<const int64_t> arguments,
                                    std::span<const Bits> scalars, uint32_t fault);

/// The workgroups along x and y for at least that many blocks.
std::array<uint32_t, 2> folded_grid(int64_t blocks);

}  // namespace samebits::wgsl
