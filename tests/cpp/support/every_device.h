#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <samebits/samebits.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace samebits {

/// Runs a test with each device as the default. A device that the machine lacks is skipped.
class EveryDevice : public testing::TestWithParam<const char*> {
 public:
  static auto names() {
    return testing::Values("reference", "_cpu:avx2:2", "_cpu:avx512:3", "_sim:sm_90", "cuda");
  }
  static std::string label(const testing::TestParamInfo<const char*>& info) {
    std::string name = info.param;
    std::erase(name, '_');
    std::ranges::replace(name, ':', '_');
    return name;
  }

 protected:
  void SetUp() override {
    setenv("SAMEBITS_DEBUG", "strict", 1);
    try {
      device_.emplace(Device(GetParam()));
    } catch (const Error& error) {
      const std::string name = GetParam();
      if (name != "cuda" && name != "_cpu:avx512:3") throw;
      GTEST_SKIP() << error.what();
    }
    launched_before_ = stats().launched;
  }

  /// Whether the device runs kernels, as opposed to interpreting the Graph.
  static bool runs_kernels() { return std::string(GetParam()) != "reference"; }
  /// Whether the device is hardware, and so fast enough for millions of elements.
  static bool is_hardware() {
    return runs_kernels() && !std::string(GetParam()).starts_with("_sim");
  }
  [[nodiscard]] int64_t kernels_launched() const { return stats().launched - launched_before_; }

 private:
  std::optional<DefaultDevice> device_;
  int64_t launched_before_ = 0;
};

/// Once in each test program that uses the fixture.
#define SAMEBITS_INSTANTIATE_EVERY_DEVICE() \
  INSTANTIATE_TEST_SUITE_P(On, EveryDevice, EveryDevice::names(), EveryDevice::label)

/// A vector in a buffer of the default device.
template <typename T>
Array array(std::initializer_list<T> values) {
  return asarray(std::vector<T>(values));
}

/// Each element's bits, in row-major order.
inline std::vector<uint64_t> element_bits(const Array& x) {
  const size_t size = size_of(x.dtype());
  std::vector<std::byte> bytes(x.size() * size);
  x.copy_to(bytes, x.dtype());
  std::vector<uint64_t> bits(x.size());
  for (size_t i = 0; i < bytes.size(); ++i) {
    bits[i / size] |= std::to_integer<uint64_t>(bytes[i]) << (8 * (i % size));
  }
  return bits;
}

inline void PrintTo(const Array& x, std::ostream* out) {
  *out << name_of(x.dtype()) << " " << testing::PrintToString(x.shape());
}

/// Matches an array with the dtype and the elements of `expected`, whatever its shape.
MATCHER_P(HasElementsOf, expected, "") {
  if (arg.dtype() != expected.dtype() || arg.size() != expected.size()) return false;
  const std::vector<uint64_t> got = element_bits(arg);
  const std::vector<uint64_t> wanted = element_bits(expected);
  const auto [at, other] = std::ranges::mismatch(got, wanted);
  if (at == got.end()) return true;
  *result_listener << "element " << at - got.begin() << " has the bits 0x" << std::hex << *at
                   << ", not 0x" << *other;
  return false;
}

/// Matches an array whose dtype is T's and whose elements have exactly these bits.
template <typename T>
auto HasBitsOf(const std::vector<T>& values) {
  return HasElementsOf(asarray(values));
}
template <typename T>
auto HasBitsOf(std::initializer_list<T> values) {
  return HasElementsOf(array(values));
}

}  // namespace samebits
