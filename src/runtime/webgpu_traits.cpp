#include "runtime/webgpu_traits.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <optional>
#include <utility>

#include "runtime/disk_cache.h"
#include "runtime/probe.h"

namespace samebits {
namespace {

/// Changes with the probe or with the lowering that it tries.
constexpr int kProbeVersion = 1;

constexpr std::array<std::pair<std::string_view, Native FloatSupport::*>, 5> kOperations{
    {{"add", &FloatSupport::add},
     {"multiply", &FloatSupport::multiply},
     {"fma", &FloatSupport::fma},
     {"divide", &FloatSupport::divide},
     {"sqrt", &FloatSupport::sqrt}}};
constexpr std::array<std::string_view, 3> kLevels{"soft-float", "guarded", "native"};

/// The most lanes that every subgroup is sure to have. Some drivers choose a size for each shader,
/// which no probe can show.
int sure_lanes(const webgpu::Adapter& adapter) {
  constexpr std::array<uint32_t, 3> kAtLeast32{0x10DE, 0x1002, 0x106B};  // NVIDIA, AMD, Apple.
  constexpr std::array<uint32_t, 2> kUpTo8{0x8086, 0x10005};             // Intel, Mesa's CPUs.
  if (!adapter.has_subgroups) return 1;
  if (std::ranges::count(kAtLeast32, adapter.vendor) != 0) return 32;
  return std::ranges::count(kUpTo8, adapter.vendor) != 0 ? 8 : 1;
}

/// Empty if there is no folder for it.
std::filesystem::path cache_file(const std::string& key) {
  const std::string name = fmt::format("webgpu-{:016x}.txt", std::hash<std::string>()(key));
  for (const auto& [variable, below] : {std::pair("SAMEBITS_CACHE_DIR", ""),
                                        {"XDG_CACHE_HOME", "samebits"},
                                        {"HOME", ".cache/samebits"}}) {
    const char* const folder = std::getenv(variable);
    if (folder != nullptr && *folder != '\0') return std::filesystem::path(folder) / below / name;
  }
  return {};
}

/// The file is the key and the description. Anything but what `describe` gives is ignored.
std::optional<WebGpuTraits> recall(const std::string& key, WebGpuTraits traits) {
  std::array<char, 1024> buffer{};
  std::ifstream(cache_file(key)).read(buffer.data(), buffer.size() - 1);
  const std::string_view text = buffer.data();
  const auto has = [&](const std::string& words) {
    return text.find(words, key.size()) != std::string_view::npos;
  };
  for (const auto& [name, level] : kOperations) {
    for (size_t i = 0; i < kLevels.size(); ++i) {
      if (has(fmt::format("{} {}", name, kLevels.at(i))))
        traits.floats.*level = static_cast<Native>(i);
    }
  }
  while (traits.lanes > 1 && !has(fmt::format("subgroups of {}", traits.lanes))) traits.lanes /= 2;
  traits.caps_loops = !has("loops of any length");
  if (text != key + describe(traits) + '\n') return std::nullopt;
  return traits;
}

/// A cache that cannot be written costs only time.
void remember(const std::string& key, const WebGpuTraits& traits) {
  const std::filesystem::path file = cache_file(key);
  if (!file.empty()) disk_cache::replace_file(file, key + describe(traits) + '\n');
}

}  // namespace

std::string describe(const WebGpuTraits& traits) {
  std::string text;
  for (const auto& [name, level] : kOperations) {
    text += fmt::format("{} {}, ", name, kLevels.at(static_cast<size_t>(traits.floats.*level)));
  }
  text += traits.lanes > 1 ? fmt::format("subgroups of {}, ", traits.lanes) : "no subgroups, ";
  return text + (traits.caps_loops ? "loops capped" : "loops of any length");
}

WebGpuTraits traits_of(const webgpu::Adapter& adapter, Backend& backend) {
  const webgpu::Limits& limits = adapter.limits;
  const WebGpuTraits reported{
      .lanes = sure_lanes(adapter),
      .is_cpu = adapter.is_cpu,
      .invocations =
          static_cast<int>(std::bit_floor(std::min(limits.invocations, limits.workgroup_width))),
      .shared_bytes = limits.workgroup_bytes,
      .bindings = static_cast<int>(std::min(limits.storage_buffers, 128U)),
      .window_bytes = static_cast<int64_t>(
          std::bit_floor(std::min<uint64_t>(limits.storage_binding_bytes, UINT32_MAX)))};
  const std::string key = fmt::format("probe {}, wgpu-native {}\n{} ({:x}:{:x})\n{}\n",
                                      kProbeVersion, webgpu::kLibraryVersion, adapter.name,
                                      adapter.vendor, adapter.model, adapter.driver);
  if (const std::optional<WebGpuTraits> known = recall(key, reported)) return *known;
  const WebGpuTraits found = probe_webgpu(backend, reported);
  remember(key, found);
  return found;
}

}  // namespace samebits
