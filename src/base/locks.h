#pragma once

#include <cstdint>
#include <mutex>

/// Locks that a child process finds open after `fork`, and that static destructors may take.
namespace samebits {

/// The process's shared tables. Each is held for a few steps: never together with another, and
/// never while compiling, launching or waiting.
enum class Table : uint8_t { nodes, caches, choices, memory, faults, gates };

/// `fork` waits for these locks, so the child's tables are whole.
[[nodiscard]] std::unique_lock<std::mutex> lock_table(Table table);

/// How many forks lie between the first process and this one.
uint32_t fork_count();

/// A lock around long work that should be done once. `fork` does not wait for it, so the work must
/// publish nothing before its end.
class Gate {
 public:
  [[nodiscard]] std::unique_lock<std::mutex> enter();

 private:
  std::mutex mutex_;
  uint32_t forks_ = 0;
};

}  // namespace samebits
