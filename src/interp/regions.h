#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

#include "tile/tile.h"

namespace samebits::interp {

/// Who makes an access. On a CPU a task is one thread.
struct Thread {
  int32_t rank = 0;    ///< Of its block in the cluster.
  int32_t number = 0;  ///< In the block.
};

/// A kernel's regions, with the history that tells whether an access races with an earlier one.
///
/// Threads run in lockstep, and a clock ticks at each barrier. An access is ordered after an
/// earlier one of the same thread, or one from before a barrier that both threads took part in.
class Regions {
 public:
  static constexpr int32_t kWarpThreads = 32;

  explicit Regions(const std::vector<Region>& regions) : regions_(regions) {}

  void start_stage(int64_t cluster_size, int64_t warps);
  /// Starts the next cluster or lone block, whose shared and cluster regions hold poison.
  void start_cluster();

  void block_barrier(int32_t rank) { block_barriers_[rank] = ++now_; }
  void cluster_barrier() { cluster_barrier_ = ++now_; }
  /// These two act for the whole warp of `thread`.
  void commit(Thread thread);
  void wait(Thread thread, int64_t groups);

  /// `offset` is in elements, and within the region. With `others`, more threads of the same block
  /// read the cell at once.
  Bits read(uint32_t region, int64_t offset, Thread thread, bool others);
  void write(uint32_t region, int64_t offset, Thread thread, Bits bits, bool asynchronous);

 private:
  struct Access {
    int64_t time;  ///< Zero for never.
    Thread thread;
  };
  /// All zero at first.
  struct Cell {
    Bits bits;
    Access write;
    Access read;
    int64_t group;  ///< For a copy, the one-based number of its group in its warp.
  };
  struct Free {
    void operator()(Cell* cells) const { std::free(cells); }
  };
  struct Storage {
    std::unique_ptr<Cell[], Free> cells;
    int64_t count = 0;  ///< In each block's copy.
  };
  struct Groups {
    int64_t committed = 0;
    std::vector<int64_t> landed;  ///< When each was retired.
  };

  Cell& cell_of(uint32_t region, int32_t rank, int64_t offset);
  Groups& groups_of(Thread thread);
  [[nodiscard]] bool is_ordered(Space space, Access earlier, Thread thread) const;
  void require_write_visible(uint32_t region, int64_t offset, const Cell& cell, Thread thread);

  const std::vector<Region>& regions_;
  std::vector<Storage> storage_;
  int64_t now_ = 0;
  int64_t stage_start_ = 0;
  int64_t cluster_start_ = 0;
  int64_t cluster_barrier_ = 0;
  std::vector<int64_t> block_barriers_;
  int64_t warps_ = 1;
  std::vector<Groups> groups_;
};

}  // namespace samebits::interp
