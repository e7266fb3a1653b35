#pragma once

#include <samebits/runtime.h>

#include <functional>
#include <string>
#include <vector>

#include "conform/values.h"

namespace samebits::conformance {

/// A seeded chain of operations. Each step takes the value before it, and perhaps earlier ones or
/// an argument.
class RandomProgram {
 public:
  /// With `only_maps` it has no reduction, scan or product, and so becomes map kernels.
  RandomProgram(uint64_t seed, Types types, bool only_maps);

  [[nodiscard]] size_t length() const { return steps_.size(); }
  [[nodiscard]] std::vector<Array> arguments(Device device) const;
  /// The value after so many steps.
  [[nodiscard]] Array run(const std::vector<Array>& arguments, size_t steps) const;
  /// "v0 = int8(3, 5); v1 = abs(v0)".
  [[nodiscard]] std::string text(size_t steps) const;

  struct State {
    const std::vector<Array>& arguments;
    std::vector<Array> values;
  };
  struct Step {
    std::string text;
    std::function<Array(const State&)> apply;
  };
  struct Argument {
    Shape shape;
    Column column;
  };

 private:
  std::vector<Argument> arguments_;
  std::vector<Step> steps_;
};

}  // namespace samebits::conformance
