#include "interp/regions.h"

#include <fmt/core.h>

#include <new>

#include "interp/finding.h"

namespace samebits::interp {
namespace {

/// A NaN in every float dtype, and far from any index.
constexpr Bits kPoison = 0x7FFD'7FFD'7FFD'7FFD;

/// Stands for several threads, and so is the same as none of them.
constexpr int32_t kSeveral = -1;

std::string thread_text(Thread thread) {
  const std::string rank = thread.rank > 0 ? fmt::format(" of rank {}", thread.rank) : "";
  return thread.number == kSeveral ? "several threads" + rank
                                   : fmt::format("thread {}{}", thread.number, rank);
}

[[noreturn]] void report(std::string_view kind, uint32_t region, int64_t offset, Thread thread,
                         std::string_view history, Thread earlier) {
  throw Finding(kind, fmt::format("element {} of region {} is accessed by {} {} {}", offset, region,
                                  thread_text(thread), history, thread_text(earlier)));
}

}  // namespace

void Regions::start_stage(int64_t cluster_size, int64_t warps) {
  stage_start_ = ++now_;
  block_barriers_.assign(cluster_size, 0);
  warps_ = warps;
  storage_.resize(regions_.size());
  for (size_t id = 0; id < regions_.size(); ++id) {
    if (regions_[id].space != Space::scratch) storage_[id] = {};
  }
}

void Regions::start_cluster() {
  cluster_start_ = cluster_barrier_ = ++now_;
  groups_.assign(block_barriers_.size() * warps_, {});
}

Regions::Groups& Regions::groups_of(Thread thread) {
  return groups_[(thread.rank * warps_) + (thread.number / kWarpThreads)];
}

void Regions::commit(Thread thread) { ++groups_of(thread).committed; }

void Regions::wait(Thread thread, int64_t groups) {
  auto& [committed, landed] = groups_of(thread);
  while (std::ssize(landed) < committed - groups) landed.push_back(now_);
}

Regions::Cell& Regions::cell_of(uint32_t region, int32_t rank, int64_t offset) {
  const bool is_scratch = regions_[region].space == Space::scratch;
  auto& [cells, count] = storage_[region];
  if (!cells) {
    // Regions are sized for the largest launch; calloc leaves untouched pages unmapped.
    count = region_bytes(regions_[region]) / static_cast<int64_t>(size_of(regions_[region].dtype));
    const size_t copies = is_scratch ? 1 : block_barriers_.size();
    cells.reset(static_cast<Cell*>(std::calloc(count * copies, sizeof(Cell))));
    if (!cells) throw std::bad_alloc();
  }
  if (is_scratch) return cells[offset];
  Cell& cell = cells[(rank * count) + offset];
  if (cell.write.time != 0 && cell.write.time < cluster_start_) cell = {};
  return cell;
}

bool Regions::is_ordered(Space space, Access earlier, Thread thread) const {
  const bool same_block = earlier.time >= cluster_start_ && earlier.thread.rank == thread.rank;
  if (same_block && earlier.thread.number == thread.number && thread.number != kSeveral)
    return true;
  if (space == Space::scratch) return earlier.time < stage_start_;
  return earlier.time < cluster_barrier_ ||
         (same_block && earlier.time < block_barriers_[thread.rank]);
}

void Regions::require_write_visible(uint32_t region, int64_t offset, const Cell& cell,
                                    Thread thread) {
  Access write = cell.write;
  if (cell.group != 0) {
    const std::vector<int64_t>& landed = groups_of(write.thread).landed;
    if (cell.group > std::ssize(landed)) {
      report("asynchronous", region, offset, thread, "before the wait for a copy by", write.thread);
    }
    write.time = landed[cell.group - 1];
  }
  if (is_ordered(regions_[region].space, write, thread)) return;
  if (cell.group != 0) {
    report("asynchronous", region, offset, thread, "with no barrier since the wait of",
           write.thread);
  }
  report("race", region, offset, thread, "with nothing to order it after the write by",
         write.thread);
}

Bits Regions::read(uint32_t region, int64_t offset, Thread thread, bool others) {
  Cell& cell = cell_of(region, thread.rank, offset);
  if (others) thread.number = kSeveral;
  require_write_visible(region, offset, cell, thread);
  if (!is_ordered(regions_[region].space, cell.read, thread)) thread.number = kSeveral;
  cell.read = {now_, thread};
  return cell.write.time == 0 ? kPoison : cell.bits;
}

void Regions::write(uint32_t region, int64_t offset, Thread thread, Bits bits, bool asynchronous) {
  const Space space = regions_[region].space;
  const auto write_copy = [&](int32_t rank) {
    Cell& cell = cell_of(region, rank, offset);
    require_write_visible(region, offset, cell, thread);
    if (!is_ordered(space, cell.read, thread)) {
      report("race", region, offset, thread, "with nothing to order it after the read by",
             cell.read.thread);
    }
    cell.bits = bits;
    cell.write = {now_, thread};
    cell.group = asynchronous ? groups_of(thread).committed + 1 : 0;
  };
  if (space == Space::cluster) {
    for (int32_t rank = 0; rank < std::ssize(block_barriers_); ++rank) write_copy(rank);
  } else {
    write_copy(thread.rank);
  }
}

}  // namespace samebits::interp
