#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "artifact/source.h"
#include "io/file.h"

/// The bytes of an artifact: a header, the manifest, the constants and a checksum.
namespace samebits::artifact {

inline constexpr uint64_t kFormat = 1;
inline constexpr uint64_t kLongestManifest = uint64_t{1} << 30;

/// The room that so many bytes take in the file.
constexpr uint64_t padded(uint64_t bytes) { return (bytes + 63) / 64 * 64; }

void write_container(const std::string& path, std::string_view manifest,
                     std::span<const Constant> constants);

struct Container {
  std::string_view manifest;
  std::string_view constants;
};

/// Throws unless the file is whole, unaltered and of a format that this version reads.
Container read_container(const io::InputFile& file);

}  // namespace samebits::artifact
