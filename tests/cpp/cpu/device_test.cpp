// Memory, threads and settings of the CPU back end.

#include <gtest/gtest.h>
#include <samebits/error.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <thread>
#include <vector>

#include "check/check.h"
#include "device/cpu/host.h"
#include "device/cpu/thread_pool.h"
#include "runtime/backend.h"
#include "schedule/schedule.h"

namespace samebits {
namespace {

/// Bytes that touch an inaccessible page at one end.
class Fenced {
 public:
  Fenced(size_t bytes, bool fence_after)
      : page_(static_cast<size_t>(sysconf(_SC_PAGESIZE))),
        open_((bytes + page_ - 1) / page_ * page_),
        mapped_(static_cast<uint8_t*>(
            mmap(nullptr, open_ + (2 * page_), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
        bytes_(mapped_ + page_ + (fence_after ? open_ - bytes : 0), bytes) {
    mprotect(mapped_ + page_, open_, PROT_READ | PROT_WRITE);
  }
  ~Fenced() { munmap(mapped_, open_ + (2 * page_)); }
  Fenced(const Fenced&) = delete;
  Fenced& operator=(const Fenced&) = delete;

  [[nodiscard]] std::span<uint8_t> bytes() const { return bytes_; }

 private:
  size_t page_;
  size_t open_;
  uint8_t* mapped_;
  std::span<uint8_t> bytes_;
};

/// Output element (i, j) is input element `start` + i * `down` + j * `across`.
struct Copy {
  int64_t rows;
  int64_t columns;
  int64_t start;
  int64_t down;
  int64_t across;

  [[nodiscard]] Nest nest(DType dtype, bool wide) const {
    const auto formula = [](int64_t constant, int64_t first, int64_t second) {
      return Formula{{constant}, {{{first}, AtomKind::axis, 0}, {{second}, AtomKind::axis, 1}}};
    };
    return {.axes = {{{rows}}, {{columns}}},
            .expressions = {{.kind = ExpressionKind::load,
                             .dtype = dtype,
                             .slot = 0,
                             .formula = formula(start, down, across)}},
            .outputs = {{0, 3, formula(0, columns, 1)}},
            .input_count = 1,
            .wide = wide};
  }
};

void expect_copy_within_fences(Backend& backend, const Copy& copy, DType dtype, bool wide) {
  const auto checked = std::make_shared<const Checked>(
      check(schedule(copy.nest(dtype, wide), backend.profile()), backend.profile()));
  const std::unique_ptr<Executable> kernel = backend.compile(checked);
  const size_t size = size_of(dtype);
  const auto count = static_cast<size_t>(copy.rows * copy.columns);
  for (const bool fence_after : {false, true}) {
    const Fenced input(count * size, fence_after);
    const Fenced output(count * size, fence_after);
    for (size_t i = 0; i < count * size; ++i)
      input.bytes()[i] = dtype == DType::bool_ ? i % 3 % 2 : i % 251;
    const std::array<void*, 2> buffers = {input.bytes().data(), output.bytes().data()};
    kernel->launch({.buffers = buffers});
    for (int64_t i = 0; i < copy.rows * copy.columns; ++i) {
      const int64_t from =
          copy.start + (i / copy.columns * copy.down) + (i % copy.columns * copy.across);
      ASSERT_EQ(std::memcmp(&output.bytes()[i * size], &input.bytes()[from * size], size), 0)
          << name_of(dtype) << " element " << i << " of " << copy.rows << " x " << copy.columns;
    }
  }
}

TEST(CpuKernels, TouchNothingBeyondTheirBuffers) {
  for (int bits = 256; bits <= cpu::widest_vector_bits(); bits *= 2) {
    const std::unique_ptr<Backend> backend = make_cpu_backend(bits, 2);
    for (const DType dtype :
         {DType::bool_, DType::uint8, DType::float16, DType::float32, DType::int64}) {
      for (const int64_t n : {3, 4, 7, 17, 24, 36, 259}) {
        for (const Copy copy : {Copy{35, n, 0, n, 1}, Copy{35, n, n - 1, n, -1},
                                Copy{35, n, 0, 1, 35}, Copy{n, 35, 0, 1, n}}) {
          expect_copy_within_fences(*backend, copy, dtype, false);
          expect_copy_within_fences(*backend, copy, dtype, true);
        }
      }
    }
  }
}

/// Whether each of some tasks ran once, with scratch to itself.
bool runs_each_task_once(cpu::ThreadPool& pool, int64_t tasks) {
  std::vector<std::atomic<int>> runs(static_cast<size_t>(tasks));
  pool.run({.tasks = tasks,
            .scratch_bytes = 4096,
            .run = [&](int64_t first, int64_t count, std::byte* scratch) {
              std::memset(scratch, static_cast<int>(first), 4096);
              std::this_thread::yield();
              if (scratch[4095] != static_cast<std::byte>(first)) return;
              for (int64_t task = first; task < first + count; ++task) ++runs[task];
            }});
  return std::ranges::all_of(runs, [](const std::atomic<int>& count) { return count == 1; });
}

TEST(ThreadPool, RunsEachTaskOnceForConcurrentCallers) {
  cpu::ThreadPool pool(4);
  std::atomic<int> failures = 0;
  {
    std::vector<std::jthread> callers(3);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int64_t tasks = 0; tasks < 60; ++tasks) failures += !runs_each_task_once(pool, tasks);
      });
    }
  }
  EXPECT_EQ(failures, 0);
}

/// Returns only if two threads work at once.
void meet(cpu::ThreadPool& pool) {
  std::atomic<int> arrived = 0;
  pool.run({.tasks = 2, .run = [&](int64_t, int64_t, std::byte*) {
              ++arrived;
              while (arrived < 2) std::this_thread::yield();
            }});
}

TEST(ThreadPool, HasHelpersAgainAfterFork) {
  std::optional<cpu::ThreadPool> pool(2);
  meet(*pool);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    meet(*pool);
    const bool right = runs_each_task_once(*pool, 100);
    pool.reset();
    _exit(right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  meet(*pool);
}

TEST(ThreadPool, KeepsASmallJobOnItsCaller) {
  cpu::ThreadPool pool(4);
  std::vector<std::thread::id> runners;
  pool.run({.tasks = 100, .grain = 60, .run = [&](int64_t, int64_t, std::byte*) {
              runners.push_back(std::this_thread::get_id());
            }});
  EXPECT_EQ(runners, std::vector{std::this_thread::get_id()});
}

TEST(CpuMemory, IsAlignedOrAbsent) {
  for (const size_t bytes : {size_t{0}, size_t{1}, size_t{2} << 20, (size_t{5} << 20) + 3}) {
    void* memory = cpu::allocate_memory(bytes);
    ASSERT_NE(memory, nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % 64, 0);
    std::memset(memory, 1, bytes);
    cpu::free_memory(memory, bytes);
  }
  EXPECT_EQ(cpu::allocate_memory(size_t{1} << 60), nullptr);
  EXPECT_EQ(cpu::allocate_memory(SIZE_MAX), nullptr);
}

/// The profile's name and thread count under one setting, or the error.
std::string backend_with(const char* name, const char* value) {
  const char* old = std::getenv(name);
  const std::string saved = old == nullptr ? "" : old;
  setenv(name, value, 1);
  std::string result;
  try {
    const Profile profile = make_cpu_backend(0, 0)->profile();
    result = profile.name + " x" + std::to_string(profile.units);
  } catch (const Error& error) {
    result = error.what();
  }
  setenv(name, saved.c_str(), 1);
  return result;
}

TEST(CpuSettings, AreFollowedOrRefusedByName) {
  EXPECT_TRUE(backend_with("SAMEBITS_CPU", "avx2").starts_with("cpu:avx2 x"));
  EXPECT_TRUE(backend_with("SAMEBITS_THREADS", "7").ends_with(" x7"));
  EXPECT_TRUE(backend_with("SAMEBITS_CPU", "sse").starts_with("cpu: SAMEBITS_CPU is \"sse\""));
  for (const char* bad : {"0", "-1", "two", "3x", "1025", "99999999999999999999"}) {
    EXPECT_TRUE(backend_with("SAMEBITS_THREADS", bad).starts_with("cpu: SAMEBITS_THREADS is"))
        << bad;
  }
}

}  // namespace
}  // namespace samebits
