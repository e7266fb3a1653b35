#include "runtime/pool.h"

#include <fmt/core.h>
#include <samebits/error.h>
#include <samebits/runtime.h>

#include <algorithm>
#include <bit>
#include <exception>
#include <new>
#include <utility>

#include "base/locks.h"

namespace samebits {
namespace {

constinit MemoryUse total_use;  // Guarded by Table::memory.

}  // namespace

// Small blocks have few classes, so that an array that grows a little finds its old block.
size_t size_class(size_t bytes) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kLarge = size_t{1} << 20;
  const size_t classes_per_doubling = bytes < kLarge ? 8 : 64;
  const size_t step = std::max(kAlignment, std::bit_floor(bytes) / classes_per_doubling);
  return (bytes + step - 1) & ~(step - 1);
}

Pool::Pool(Backend& backend, std::string device_name, size_t allowance)
    : backend_(backend), device_name_(std::move(device_name)), allowance_(allowance) {}

Pool::~Pool() { trim(true); }

void* Pool::acquire(size_t bytes) {
  if (void* const memory = reuse(bytes)) return memory;
  promise(bytes);
  void* memory = nullptr;
  std::exception_ptr failure;
  try {
    memory = backend_.allocate(bytes);
    if (memory == nullptr) {
      trim(true);
      backend_.synchronize();  // A free takes effect after the work under way.
      memory = backend_.allocate(bytes);
    }
  } catch (...) {
    failure = std::current_exception();
  }
  const auto lock = lock_table(Table::memory);
  promised_bytes_ -= bytes;
  if (failure) std::rethrow_exception(failure);
  if (memory == nullptr) {
    throw Error(ErrorKind::memory,
                fmt::format("out of memory on {}: no room for {} bytes beside the {} in use.",
                            device_name_, bytes, used_bytes_),
                "drop arrays that are no longer needed, or work on smaller ones.");
  }
  count(static_cast<int64_t>(bytes));
  return memory;
}

void Pool::promise(size_t bytes) {
  auto lock = lock_table(Table::memory);
  if (used_bytes_ + promised_bytes_ + bytes > limit_) {
    throw Error(ErrorKind::memory,
                fmt::format("out of memory on {}: {} bytes beside the {} in use would pass the "
                            "limit of {}.",
                            device_name_, bytes, used_bytes_, limit_),
                "drop arrays that are no longer needed, or raise it with set_memory_limit.");
  }
  promised_bytes_ += bytes;
  lock.unlock();
  trim(false);
}

void Pool::set_limit(size_t bytes) {
  auto lock = lock_table(Table::memory);
  limit_ = bytes;
  lock.unlock();
  trim(false);
}

void Pool::release(void* memory, size_t bytes) noexcept {
  auto lock = lock_table(Table::memory);
  count(-static_cast<int64_t>(bytes));
  const bool is_kept = bytes <= allowance_ + (2 * used_bytes_) && keep(memory, bytes);
  const bool must_trim = is_over_bound();
  lock.unlock();
  if (!is_kept) backend_.free(memory, bytes);
  if (must_trim) trim(false);
}

void* Pool::reuse(size_t bytes) {
  const auto lock = lock_table(Table::memory);
  const auto found = idle_.find(bytes);
  if (found == idle_.end() || found->second.empty()) return nullptr;
  void* const memory = found->second.back().memory;
  found->second.pop_back();
  idle_bytes_ -= bytes;
  count(static_cast<int64_t>(bytes));
  return memory;
}

bool Pool::keep(void* memory, size_t bytes) noexcept {
  try {
    idle_[bytes].push_back({memory, ++clock_});
  } catch (const std::bad_alloc&) {
    return false;
  }
  idle_bytes_ += bytes;
  return true;
}

void Pool::trim(bool all) noexcept {
  while (true) {
    auto lock = lock_table(Table::memory);
    if (idle_bytes_ == 0 || !(all || is_over_bound())) return;
    std::erase_if(idle_, [](const auto& entry) { return entry.second.empty(); });
    const auto oldest = std::ranges::min_element(
        idle_, {}, [](const auto& entry) { return entry.second.front().since; });
    const size_t bytes = oldest->first;
    void* const memory = oldest->second.front().memory;
    oldest->second.pop_front();
    idle_bytes_ -= bytes;
    lock.unlock();
    backend_.free(memory, bytes);
  }
}

void Pool::count(int64_t bytes) {
  used_bytes_ += static_cast<size_t>(bytes);
  total_use.bytes += bytes;
  total_use.peak = std::max(total_use.peak, total_use.bytes);
}

MemoryUse memory_use() {
  const auto lock = lock_table(Table::memory);
  return total_use;
}

void reset_peak_bytes() {
  const auto lock = lock_table(Table::memory);
  total_use.peak = total_use.bytes;
}

}  // namespace samebits
