#pragma once

#include <samebits/device.h>
#include <samebits/dtype.h>

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace samebits {

/// What code for a target may use, or what a device offers.
struct TargetProfile {
  std::string name;     ///< "cuda:sm_90a".
  std::string backend;  ///< "cpu", "cuda" or "webgpu".
  std::string format;   ///< Of a kernel's code: "x86-64", "ptx" or "wgsl".
  std::vector<Tier> tiers;
  std::vector<DType> dtypes;
  /// Every profile has the same keys in these two, which docs/artifacts.md lists.
  std::map<std::string, bool> features;
  std::map<std::string, int64_t> limits;
  std::vector<int> subgroup_sizes;
  int vector_bits = 0;  ///< Of a CPU.

  /// One of `target_names()`, which needs no device. "cpu" is "cpu:avx2".
  static TargetProfile named(std::string_view name);
  static TargetProfile of(Device device);

  /// What the device lacks of this profile, as phrases such as "the feature clusters".
  [[nodiscard]] std::vector<std::string> lacking_on(Device device) const;
  [[nodiscard]] bool is_supported_by(Device device) const { return lacking_on(device).empty(); }

  [[nodiscard]] std::string json() const;
};

std::vector<std::string> target_names();

}  // namespace samebits
