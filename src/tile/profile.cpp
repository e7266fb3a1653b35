#include "tile/profile.h"

namespace samebits {

Native FloatSupport::of(Operation operation) const {
  switch (operation) {
    case Operation::multiply: return multiply;
    case Operation::fma: return fma;
    case Operation::divide: return divide;
    case Operation::sqrt: return sqrt;
    default: return add;
  }
}

Profile cpu_profile(int vector_bits, int threads) {
  const bool avx512 = vector_bits == 512;
  return {.name = avx512 ? "cpu:avx512" : "cpu:avx2",
          .target = Target::cpu,
          .architecture = vector_bits,
          .units = threads,
          .lanes = vector_bits / 32,
          .vector_registers = avx512 ? 32 : 16,
          .shared_bytes = int64_t{4} << 20,
          .max_grid = int64_t{1} << 62,
          .map_items = 4,
          .row_items = avx512 ? 8 : 16,
          .scan_items = 4};
}

Profile cuda_profile(int architecture, int multiprocessors, int64_t shared_bytes) {
  return {.name = "cuda:sm_" + std::to_string(architecture) + (architecture == 90 ? "a" : ""),
          .target = Target::cuda,
          .architecture = architecture,
          .units = multiprocessors,
          .lanes = 32,
          .max_warps = 32,
          .max_cluster = architecture >= 90 ? 8 : 1,
          .shared_bytes = shared_bytes,
          .max_grid = (int64_t{1} << 31) - 1,
          .async_copy = true,
          .blocks_progress = true,
          .tensor_cores = true,
          .warpgroups = architecture == 90,
          .unrolling = 2048,
          .busy_warps = 32,
          .map_warps = 4,
          .map_items = 8,
          .row_warps = 4,
          .row_items = 32,
          .scan_warps = 4,
          .scan_items = 64};
}

Profile webgpu_profile(const WebGpuTraits& traits) {
  // No adapter tells its size. Small blocks and tiles suit the rest, whose compilers are slow.
  const bool is_large = traits.lanes >= 32 && !traits.is_cpu;
  const int warps = (is_large ? 128 : 64) / traits.lanes;
  return {.name = "webgpu",
          .target = Target::webgpu,
          .units = traits.is_cpu ? 2 : (is_large ? 128 : 16),
          .lanes = traits.lanes,
          .max_warps = traits.invocations / traits.lanes,
          .shared_bytes = traits.shared_bytes,
          .max_grid = (int64_t{1} << 31) - 1,
          .max_iterations = traits.caps_loops ? kCappedIterations : UINT32_MAX,
          .max_bindings = traits.bindings,
          .window_bytes = traits.window_bytes,
          .floats = traits.floats,
          .unrolling = is_large ? 2048 : 192,
          .busy_warps = is_large ? traits.invocations / traits.lanes : warps,
          .map_warps = warps,
          .map_items = is_large ? 8 : 4,
          .row_warps = warps,
          .row_items = is_large ? 32 : 4,
          .scan_warps = is_large ? 4 : 8,
          .scan_items = is_large ? 32 : 4};
}

}  // namespace samebits
