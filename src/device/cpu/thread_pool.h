#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace samebits::cpu {

/// Tasks that may run in any order.
struct Job {
  int64_t tasks = 0;
  /// The fewest tasks that repay handing them to another thread: at least 1.
  int64_t grain = 1;
  size_t scratch_bytes = 0;
  /// Runs `count` tasks, with scratch that no other thread uses. It must not throw.
  std::function<void(int64_t first, int64_t count, std::byte* scratch)> run;
};

/// Threads that start when they are first needed, and again in the child of a `fork`.
class ThreadPool {
 public:
  /// The caller of `run` is one of the `threads`.
  explicit ThreadPool(int threads) : threads_(threads) {}
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// Returns when each task has run once, with the default floating-point modes. The caller's modes
  /// and flags stay as they are. While the threads help one caller, any other works alone.
  void run(const Job& job);

 private:
  class Crew;
  Crew& crew();

  int threads_;
  std::atomic<Crew*> crew_ = nullptr;
};

}  // namespace samebits::cpu
