#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <unordered_map>

#include "runtime/backend.h"

namespace samebits {

/// The size of the block that serves a request: under 2% more from 1 MiB on.
size_t size_class(size_t bytes);

/// Keeps one device's dead blocks for reuse. A block may be reused as soon as its last launch has
/// started, because a back end runs its work in order.
class Pool {
 public:
  /// Idle blocks may add up to `allowance` plus twice the bytes in use; the oldest go back first.
  Pool(Backend& backend, std::string device_name, size_t allowance);
  ~Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  /// `bytes` is a size class. Throws an Error of kind `memory` if the device has no room even
  /// without the idle blocks.
  void* acquire(size_t bytes);
  void release(void* memory, size_t bytes) noexcept;

  /// Caps the blocks in use and the idle ones together.
  void set_limit(size_t bytes);

 private:
  struct Idle {
    void* memory = nullptr;
    uint64_t since = 0;
  };

  void* reuse(size_t bytes);
  bool keep(void* memory, size_t bytes) noexcept;
  /// Gives back idle blocks: those over the bound, or all.
  void trim(bool all) noexcept;
  void count(int64_t bytes);
  [[nodiscard]] bool is_over_bound() const {
    return idle_bytes_ > allowance_ + (2 * used_bytes_) ||
           idle_bytes_ + used_bytes_ + promised_bytes_ > limit_;
  }
  /// Makes room under the limit for a new block.
  void promise(size_t bytes);

  Backend& backend_;
  std::string device_name_;
  size_t allowance_;
  // Guarded by Table::memory.
  std::unordered_map<size_t, std::deque<Idle>> idle_;  ///< By size, the oldest first.
  size_t idle_bytes_ = 0;
  size_t used_bytes_ = 0;
  size_t promised_bytes_ = 0;  ///< Of allocations under way.
  size_t limit_ = INT64_MAX;
  uint64_t clock_ = 0;
};

/// Memory on loan from a pool.
class Block {
 public:
  /// Null for zero bytes.
  Block(Pool& pool, size_t bytes)
      : pool_(pool),
        bytes_(size_class(bytes)),
        memory_(bytes == 0 ? nullptr : pool.acquire(bytes_)) {}
  ~Block() {
    if (memory_ != nullptr) pool_.release(memory_, bytes_);
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  [[nodiscard]] void* memory() const { return memory_; }

 private:
  Pool& pool_;
  size_t bytes_;
  void* memory_;
};

/// Over all pools. `reset_peak_bytes` restarts the peak.
struct MemoryUse {
  int64_t bytes = 0;
  int64_t peak = 0;
};
MemoryUse memory_use();

}  // namespace samebits
