#include "tile/profile.h"

namespace samebits {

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
  return {.name = "cuda:sm_" + std::to_string(architecture),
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
          .map_warps = 4,
          .map_items = 8,
          .row_warps = 4,
          .row_items = 32,
          .scan_warps = 4,
          .scan_items = 64};
}

}  // namespace samebits
