#include "runtime/digest.h"

#include <fmt/core.h>
#include <samebits/runtime.h>

#include <bit>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"
#include "runtime/transfer.h"

namespace samebits {

static_assert(std::endian::native == std::endian::little, "digests are of little-endian elements");

// XXH3-128 of a line such as "float32 (2, 3)\n" and then the elements. Users keep digests, so this
// never changes.
std::string digest_of(DType dtype, const Shape& shape, std::span<const std::byte> elements) {
  const std::string header = fmt::format("{} {}\n", name_of(dtype), shape_text(shape));
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  XXH3_128bits_update(&state, header.data(), header.size());
  if (!elements.empty()) XXH3_128bits_update(&state, elements.data(), elements.size());
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string digest(const Array& x) { return digest_of(x.dtype(), x.shape(), HostBytes(x).bytes()); }

}  // namespace samebits
