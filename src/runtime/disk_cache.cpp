// An entry is a file, named by the digest of its key. It holds the digest of its text, and the
// text.

#include "runtime/disk_cache.h"

#include <fmt/core.h>
#include <samebits/error.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "runtime/digest.h"

namespace samebits::disk_cache {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDefaultBytes = int64_t{256} << 20;
constexpr size_t kLargestEntry = size_t{16} << 20;
constexpr size_t kDigestLength = 32;
constexpr std::string_view kEnding = ".tile";

/// How much this process may still write before it looks at the folder's size again.
constinit std::atomic<int64_t> unseen_room = 0;

std::string_view setting(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

fs::path folder() { return fs::path(setting("SAMEBITS_CACHE_DIR")) / "kernels"; }
fs::path path_of(std::string_view key) { return folder() / digest_of_text(key).append(kEnding); }

int64_t most_bytes() {
  const std::string_view text = setting("SAMEBITS_CACHE_BYTES");
  int64_t bytes = kDefaultBytes;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), bytes);
  if (text.empty() || (error == std::errc() && end == text.end() && bytes >= 0)) return bytes;
  throw Error(ErrorKind::value,
              fmt::format("SAMEBITS_CACHE_BYTES is \"{}\", which is no number of bytes.", text),
              "set it to a whole number, such as 100000000, or unset it.");
}

/// Drafts that a killed process has left count as entries, and so go in their turn.
void trim(int64_t most) {
  struct Entry {
    fs::file_time_type used;
    int64_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator each(folder(), error), end; !error && each != end;
       each.increment(error)) {
    std::error_code gone;
    Entry entry{each->last_write_time(gone), static_cast<int64_t>(each->file_size(gone)), *each};
    const bool is_ours = entry.path.filename().native().find(kEnding) == kDigestLength;
    if (is_ours && !gone) entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  for (const Entry& entry : entries) {
    most -= entry.bytes;
    if (most < 0) fs::remove(entry.path, error);
  }
}

}  // namespace

bool is_enabled() { return !setting("SAMEBITS_CACHE_DIR").empty() && most_bytes() > 0; }

std::optional<std::string> find(std::string_view key) {
  const fs::path path = path_of(key);
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || size < kDigestLength || size > kLargestEntry) return std::nullopt;
  std::string content(size, '\0');
  std::ifstream(path, std::ios::binary).read(content.data(), std::ssize(content));
  std::string text = content.substr(kDigestLength);
  if (!content.starts_with(digest_of_text(text))) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return text;
}

void store(std::string_view key, std::string_view text) {
  const int64_t most = most_bytes();
  const int64_t slack = most / 8;
  const std::string content = digest_of_text(text).append(text);
  if (content.size() > kLargestEntry) return;
  replace_file(path_of(key), content);
  if (unseen_room.fetch_sub(std::ssize(content)) >= std::ssize(content)) return;
  unseen_room = slack;
  trim(most - slack);
}

void replace_file(const fs::path& path, std::string_view content) {
  static std::atomic<uint64_t> serial = 0;
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  const std::string draft = fmt::format("{}.{}-{}", path.string(), getpid(), serial++);
  std::ofstream file(draft, std::ios::binary);
  file << content;
  file.close();
  if (file) fs::rename(draft, path, error);
  if (!file || error) fs::remove(draft, error);
}

}  // namespace samebits::disk_cache
