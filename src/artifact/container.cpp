#include "artifact/container.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include <array>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/version.h"

namespace samebits::artifact {
namespace {

constexpr std::string_view kMagic = "\x89SBP\r\n\x1a\n";
constexpr size_t kWidth = 8;
constexpr size_t kHeaderBytes = 64;
constexpr size_t kChecksumBytes = sizeof(XXH128_canonical_t);

std::string checksum_text(XXH128_hash_t hash) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, hash);
  return {std::begin(canonical.digest), std::end(canonical.digest)};
}

}  // namespace

void write_container(const std::string& path, std::string_view manifest,
                     std::span<const Constant> constants) {
  if (manifest.size() > kLongestManifest) {
    throw Error(ErrorKind::memory, "export: the program's records take over 1 GiB.",
                "export a part of it at a time.");
  }
  uint64_t total = kHeaderBytes + padded(manifest.size()) + kChecksumBytes;
  for (const Constant& constant : constants) total += padded(constant.bytes.size());
  io::OutputFile file(path, "export");
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  const auto write = [&](std::string_view bytes) {
    const std::string padding(padded(bytes.size()) - bytes.size(), '\0');
    for (const std::string_view part : {bytes, std::string_view(padding)}) {
      file.write(part);
      if (!part.empty()) XXH3_128bits_update(&state, part.data(), part.size());
    }
  };
  const std::array<uint64_t, 3> fields{kFormat, total, manifest.size()};
  write(std::string(kMagic).append(reinterpret_cast<const char*>(fields.data()), sizeof fields));
  write(manifest);
  for (const Constant& constant : constants)
    write({reinterpret_cast<const char*>(constant.bytes.data()), constant.bytes.size()});
  file.write(checksum_text(XXH3_128bits_digest(&state)));
  file.commit();
}

Container read_container(const io::InputFile& file) {
  const std::string_view content = file.content();
  if (!content.starts_with(kMagic) && !kMagic.starts_with(content)) {
    if (content.find("SBP") < 4)
      file.damaged("it has been copied as text, which changed its bytes");
    file.foreign();
  }
  const uint64_t format = file.integer_at(kWidth, kWidth);
  if (format > kFormat) {
    file.refuse(fmt::format("it has the newer format {}, and samebits {} reads up to format {}",
                            format, compiler_fingerprint(), kFormat),
                "upgrade samebits, or export the program again with this version.");
  }
  const uint64_t total = file.integer_at(2 * kWidth, kWidth);
  const uint64_t length = file.integer_at(3 * kWidth, kWidth);
  std::ignore = file.range(0, total, "the artifact");
  if (total < content.size())
    file.damaged(fmt::format("{} bytes follow its end", content.size() - total));
  if (format == 0 || length > kLongestManifest ||
      kHeaderBytes + padded(length) + kChecksumBytes > total)
    file.damaged("its header is not valid");
  const std::string_view body = content.substr(0, total - kChecksumBytes);
  if (!content.ends_with(checksum_text(XXH3_128bits(body.data(), body.size()))))
    file.damaged("its checksum does not match, so it has been altered");
  return {body.substr(kHeaderBytes, length), body.substr(kHeaderBytes + padded(length))};
}

}  // namespace samebits::artifact
