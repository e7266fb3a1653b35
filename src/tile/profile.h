#pragma once

#include <cstdint>
#include <string>

#include "base/operation.h"

namespace samebits {

enum class Target : uint8_t { cpu, cuda, webgpu };

/// For which operands and results a WebGPU driver's own float32 operation has IEEE's bits.
enum class Native : uint8_t { never, normal, always };

struct FloatSupport {
  Native add = Native::never;
  Native multiply = Native::never;
  Native fma = Native::never;
  Native divide = Native::never;
  Native sqrt = Native::never;

  /// For a primitive that rounds. Subtraction goes with addition.
  [[nodiscard]] Native of(Operation operation) const;
  friend bool operator==(const FloatSupport&, const FloatSupport&) = default;
};

/// Some WebGPU drivers silently end an invocation's loops after 65,535 iterations in all. This
/// leaves them room for loops of their own, such as the one that clears workgroup memory.
inline constexpr int64_t kCappedIterations = 60000;

/// A stage for a CPU has so many lanes, or as many as its profile.
inline constexpr int kLeastCpuLanes = 8;

/// All that the compiler knows about a device. No result depends on it.
struct Profile {
  std::string name;  ///< "cpu:avx2", "cuda:sm_90".
  Target target = Target::cpu;
  int architecture = 0;  ///< 80 or 90 for sm_80 or sm_90; a CPU's vector width in bits.
  int units = 1;         ///< Multiprocessors, or a CPU's threads.
  int lanes = 1;
  int max_warps = 1;
  int max_cluster = 1;
  int vector_registers = 0;  ///< Of a CPU thread.
  int64_t shared_bytes = 0;  ///< The most for one block's shared and cluster regions together.
  int64_t max_grid = 0;      ///< The most blocks in one launch.
  int64_t max_iterations = INT64_MAX;  ///< Of one thread, as `iteration_count` counts them.
  int max_bindings = INT32_MAX;        ///< Each window of each of a kernel's buffers takes one.
  int64_t window_bytes = INT64_MAX;
  FloatSupport floats;  ///< On WebGPU.
  bool async_copy = false;
  bool blocks_progress = false;  ///< A block that has started keeps running while others wait.
  bool tensor_cores = false;
  bool warpgroups = false;    ///< It has queues, a copy engine, and multiplications by four warps.
  bool tensor_model = false;  ///< A probe has found that its tensor cores follow the model.

  // The shapes that the generators aim for. Items are elements for each lane.
  int unrolling = 384;  ///< About how many operations a loop's body may have.
  int busy_warps = 1;   ///< The most in a block, unless more are needed.
  int map_warps = 1;
  int map_items = 1;
  int row_warps = 1;  ///< The fewest in a block; a long row takes more.
  int row_items = 1;
  int scan_warps = 1;
  int scan_items = 1;

  friend bool operator==(const Profile&, const Profile&) = default;
};

/// `vector_bits` is 256 for AVX2 or 512 for AVX-512.
Profile cpu_profile(int vector_bits, int threads);
Profile cuda_profile(int architecture, int multiprocessors, int64_t shared_bytes);

/// What an adapter offers. The defaults are what every browser promises.
struct WebGpuTraits {
  FloatSupport floats;
  int lanes = 1;  ///< More with subgroups.
  bool caps_loops = true;
  bool is_cpu = false;
  int invocations = 256;
  int64_t shared_bytes = 16 << 10;
  int bindings = 8;
  int64_t window_bytes = 128 << 20;
};

Profile webgpu_profile(const WebGpuTraits& traits);

}  // namespace samebits
