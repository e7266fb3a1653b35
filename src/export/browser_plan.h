#pragma once

#include <samebits/runtime.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tile/plan.h"

/// A function compiled for WebGPU's default limits. Sizes are fixed, so all that a launcher would
/// work out is worked out here. docs/browser.md describes the fields.
namespace samebits::browser {

/// An input or an output. It has no buffer if it has no elements, or if nothing reads it.
struct Port {
  DType dtype = DType::float32;
  Shape shape;
  std::optional<BufferId> buffer;
};

struct Weight {
  Array array;
  BufferId buffer = 0;
};

struct Shader {
  std::string name;
  std::string source;
  std::vector<bool> is_written;  ///< For each binding after the uniform words.
};

struct Window {
  BufferId buffer = 0;
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct Dispatch {
  size_t shader = 0;
  std::array<uint32_t, 2> grid{};
  std::vector<uint32_t> uniforms;
  std::vector<Window> windows;
};

/// A whole buffer, and where it lies in a pack.
struct Packed {
  BufferId buffer = 0;
  BufferId pack = 0;
  int64_t offset = 0;
};

/// One kernel, with a dispatch for each stage.
struct Step {
  std::vector<BufferId> creates;
  std::vector<Packed> packs;  ///< Copied in first.
  std::vector<Dispatch> dispatches;
  std::vector<Packed> unpacks;  ///< Copied out last.
  std::vector<BufferId> frees;
};

struct Plan {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Weight> weights;
  std::vector<int64_t> buffers;  ///< The padded size of each.
  BufferId fault_buffer = 0;     ///< An index out of range sets its first word.
  std::vector<Shader> shaders;   ///< No two are equal.
  std::vector<Step> steps;
};

/// Traces, fuses, schedules and plans, with every check. The result does not depend on what the
/// process has compiled before.
Plan compile(const Function& function, const std::vector<Array>& arguments);

}  // namespace samebits::browser
