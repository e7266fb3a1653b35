#include "device/cpu/host.h"

#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <system_error>
#include <thread>

#include "base/error.h"

namespace samebits::cpu {
namespace {

constexpr size_t kAlignment = 64;
constexpr size_t kHugePage = size_t{2} << 20;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

size_t whole_pages(size_t bytes) {
  return round_up(bytes, static_cast<size_t>(sysconf(_SC_PAGESIZE)));
}

std::byte* map_pages(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

/// The cores' worth of time that the control group allows, or 0 for no limit.
int quota_cores() {
  std::ifstream file("/sys/fs/cgroup/cpu.max");
  int64_t quota = 0;
  int64_t period = 0;
  if (!(file >> quota >> period) || period <= 0) return 0;
  return static_cast<int>((quota + period - 1) / period);
}

}  // namespace

int widest_vector_bits() {
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("f16c") && __builtin_cpu_supports("bmi") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512cd");
  if (!avx2) return 0;
  return avx512 ? 512 : 256;
}

int usable_cores() {
  cpu_set_t allowed;
  int cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                  ? CPU_COUNT(&allowed)
                  : static_cast<int>(std::thread::hardware_concurrency());
  if (const int quota = quota_cores(); quota > 0) cores = std::min(cores, quota);
  return std::max(cores, 1);
}

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "x86-64";
}

void* allocate_memory(size_t bytes) {
  if (bytes < kHugePage) {
    return std::aligned_alloc(kAlignment, round_up(std::max<size_t>(bytes, 1), kAlignment));
  }
  if (bytes > SIZE_MAX / 2) return nullptr;
  const size_t length = whole_pages(bytes);
  std::byte* mapped = map_pages(length + kHugePage);
  if (mapped == nullptr) return nullptr;
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t before = round_up(address, kHugePage) - address;
  if (before != 0) munmap(mapped, before);
  munmap(mapped + before + length, kHugePage - before);
  madvise(mapped + before, length, MADV_HUGEPAGE);  // Only advice: small pages work too.
  return mapped + before;
}

void free_memory(void* memory, size_t bytes) noexcept {
  if (bytes < kHugePage) {
    std::free(memory);
  } else if (memory != nullptr) {
    munmap(memory, bytes);
  }
}

CodePages::CodePages(std::span<const std::byte> code)
    : start_(map_pages(code.size())), bytes_(code.size()) {
  if (start_ == nullptr) {
    throw Error(ErrorKind::memory, "cpu: there is no room for a kernel's code.",
                "free some arrays, or raise the process's memory limit.");
  }
  std::memcpy(start_, code.data(), bytes_);
  if (mprotect(start_, bytes_, PROT_READ | PROT_EXEC) != 0) {
    const std::string reason = std::generic_category().message(errno);
    munmap(start_, bytes_);
    throw Error(ErrorKind::device,
                "cpu: the system refuses to run generated code (" + reason + ").",
                "let the process map executable memory, or use the device \"reference\".");
  }
}

CodePages::~CodePages() { munmap(start_, bytes_); }

}  // namespace samebits::cpu
