#pragma once

#include <cstdint>
#include <string>

namespace samebits {

enum class Target : uint8_t { cpu, cuda };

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
  bool async_copy = false;
  bool blocks_progress = false;  ///< A block that has started keeps running while others wait.
  bool tensor_cores = false;
  bool warpgroups = false;    ///< It has queues, a copy engine, and multiplications by four warps.
  bool tensor_model = false;  ///< A probe has found that its tensor cores follow the model.

  // The shapes that the generators aim for. Items are elements for each lane.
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

}  // namespace samebits
