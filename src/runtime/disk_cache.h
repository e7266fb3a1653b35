#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

/// Texts by key, in the folder SAMEBITS_CACHE_DIR. Any number of processes may share it, and
/// whatever goes wrong there is a miss.
namespace samebits::disk_cache {

bool is_enabled();

std::optional<std::string> find(std::string_view key);

/// Then removes the least recently used entries beyond SAMEBITS_CACHE_BYTES.
void store(std::string_view key, std::string_view text);

/// Puts a whole file in the place of `path`, or nothing.
void replace_file(const std::filesystem::path& path, std::string_view content);

}  // namespace samebits::disk_cache
