#include "device/cpu/thread_pool.h"

#include <fmt/core.h>
#include <pthread.h>
#include <xmmintrin.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/error.h"
#include "device/cpu/host.h"

namespace samebits::cpu {
namespace {

constexpr size_t kCacheLine = 64;

/// Round to nearest, subnormals kept, exceptions masked, until the end of the scope.
class DefaultFloatModes {
 public:
  DefaultFloatModes() : saved_(_mm_getcsr()) { _mm_setcsr(kDefault); }
  ~DefaultFloatModes() { _mm_setcsr(saved_); }
  DefaultFloatModes(const DefaultFloatModes&) = delete;
  DefaultFloatModes& operator=(const DefaultFloatModes&) = delete;

 private:
  static constexpr unsigned kDefault = 0x1F80;
  unsigned saved_;
};

class Scratch {
 public:
  Scratch() = default;
  ~Scratch() { free_memory(memory_, bytes_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Null if there is no room.
  std::byte* at_least(size_t bytes) {
    if (memory_ == nullptr || bytes > bytes_) {
      free_memory(memory_, bytes_);
      bytes_ = bytes;
      memory_ = allocate_memory(bytes);
    }
    return static_cast<std::byte*>(memory_);
  }

 private:
  void* memory_ = nullptr;
  size_t bytes_ = 0;
};

std::byte* thread_scratch(size_t bytes) {
  thread_local Scratch scratch;
  return scratch.at_least(bytes);
}

/// Tells a process from those that it was forked from.
int fork_generation() {
  static std::atomic<int> generation = 0;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation;
}

/// Waits a moment for something that usually comes soon. False if it did not.
template <typename Condition>
bool spin_until(Condition condition) {
  constexpr auto kPatience = std::chrono::microseconds(200);
  constexpr int kSpinsPerYield = 128;
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  do {
    for (int spin = 0; spin < kSpinsPerYield; ++spin) {
      if (condition()) return true;
      _mm_pause();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

/// Lets threads wait for a condition on atomics: they spin, then sleep.
class Signal {
 public:
  template <typename Condition>
  void wait(Condition condition) {
    if (spin_until(condition)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, condition);
    --sleepers_;
  }

  /// Follows each change to what a condition reads.
  void notify() {
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(mutex_);
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int> sleepers_ = 0;
};

}  // namespace

/// The threads of one process.
class ThreadPool::Crew {
 public:
  explicit Crew(int threads) : slices_(static_cast<size_t>(threads)) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  ~Crew() {
    stopping_ = true;
    posted_.notify();
    for (std::thread& helper : helpers_) helper.join();
  }

  [[nodiscard]] bool is_in_this_process() const { return generation_ == fork_generation(); }

  /// False, with nothing done, if the crew is busy.
  bool try_run(const Job& job, std::byte* scratch) {
    const std::unique_lock turn(turn_, std::try_to_lock);
    if (!turn.owns_lock()) return false;
    if (round_ == 0) start_helpers();
    cut_slices(job);
    job_ = &job;
    ++round_;
    posted_.notify();
    work(job, 0, scratch);
    // A helper announces itself before it looks for the job, so none can find it after this wait.
    job_ = nullptr;
    left_.wait([&] { return working_ == 0; });
    return true;
  }

 private:
  /// The tasks that a thread starts with. They are the same in every launch of a size, so that it
  /// finds their data in its own caches.
  struct alignas(kCacheLine) Slice {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void cut_slices(const Job& job) {
    const int64_t count = std::min(std::ssize(slices_), job.tasks / job.grain);
    used_slices_ = static_cast<size_t>(count);
    int64_t first = 0;
    for (int64_t number = 0; number < count; ++number) {
      Slice& slice = slices_[static_cast<size_t>(number)];
      slice.next.store(first, std::memory_order_relaxed);  // Posting the job publishes it.
      slice.end = first += (job.tasks - first) / (count - number);
    }
  }

  void start_helpers() {
    helpers_.reserve(slices_.size());
    try {
      for (size_t thread = 1; thread < slices_.size(); ++thread)
        helpers_.emplace_back([this, thread] { help(thread); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
  }

  void help(size_t thread) {
    const DefaultFloatModes modes;
    for (uint64_t seen = 0;;) {
      posted_.wait([&] { return round_ != seen || stopping_; });
      if (stopping_) return;
      seen = round_;
      ++working_;
      if (const Job* job = job_) {
        if (std::byte* scratch = thread_scratch(job->scratch_bytes)) work(*job, thread, scratch);
      }
      if (--working_ == 0) left_.notify();
    }
  }

  /// Empties the thread's own slice, and then the others. It takes shares of what is left, so that
  /// runs are long at first and all end at about one time.
  void work(const Job& job, size_t thread, std::byte* scratch) {
    constexpr int64_t kShares = 3;
    for (size_t passed = 0; passed < used_slices_; ++passed) {
      Slice& slice = slices_[(thread + passed) % used_slices_];
      for (int64_t first = slice.next; first < slice.end;) {
        const int64_t left = slice.end - first;
        const int64_t count = std::min(left, std::max(job.grain, left / kShares));
        if (!slice.next.compare_exchange_weak(first, first + count)) continue;
        job.run(first, count, scratch);
        first = slice.next;
      }
    }
  }

  std::vector<Slice> slices_;  ///< One for each thread.
  size_t used_slices_ = 0;
  const int generation_ = fork_generation();
  std::mutex turn_;
  std::vector<std::thread> helpers_;
  Signal posted_;
  Signal left_;
  std::atomic<bool> stopping_ = false;
  std::atomic<uint64_t> round_ = 0;
  std::atomic<const Job*> job_ = nullptr;
  alignas(kCacheLine) std::atomic<int> working_ = 0;
};

ThreadPool::~ThreadPool() {
  const Crew* crew = crew_;
  if (crew != nullptr && crew->is_in_this_process()) delete crew;
}

/// A parent's crew is abandoned: its threads do not exist here, and its locks may be held.
ThreadPool::Crew& ThreadPool::crew() {
  Crew* current = crew_;
  if (current != nullptr && current->is_in_this_process()) return *current;
  auto fresh = std::make_unique<Crew>(threads_);
  return crew_.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

void ThreadPool::run(const Job& job) {
  if (job.tasks == 0) return;
  std::byte* scratch = thread_scratch(job.scratch_bytes);
  if (scratch == nullptr) {
    throw Error(ErrorKind::memory,
                fmt::format("cpu: there is no room for {} bytes of scratch.", job.scratch_bytes),
                "free some arrays, or raise the process's memory limit.");
  }
  const DefaultFloatModes modes;
  const bool worth_sharing = threads_ > 1 && job.tasks / 2 >= job.grain;
  if (!worth_sharing || !crew().try_run(job, scratch)) job.run(0, job.tasks, scratch);
}

}  // namespace samebits::cpu
