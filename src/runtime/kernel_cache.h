#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/locks.h"
#include "runtime/backend.h"
#include "runtime/family.h"
#include "runtime/lru_cache.h"
#include "schedule/schedule.h"

namespace samebits {

struct CompiledKernel {
  std::shared_ptr<const Checked> checked;
  std::unique_ptr<Executable> executable;
};

/// The kernels of one device, by family. A kernel that is evicted lives on in the plans that use
/// it.
class KernelCache {
 public:
  using Scheduler = Kernel (*)(const Nest&, const Profile&, ScheduleOptions);

  /// Holds up to `capacity` kernels.
  KernelCache(Backend& backend, size_t capacity, Scheduler scheduler = schedule);

  /// A kernel for each Fusion's Nest. Those that are missing are scheduled, checked and compiled,
  /// in parallel. A kernel that several threads need at once is compiled by one of them.
  std::vector<std::shared_ptr<const CompiledKernel>> kernels_for(std::span<const Fusion> fusions);

  /// The device's profile, after a probe of its tensor cores if the Nest needs to know.
  const Profile& profile_for(const Nest& nest);

 private:
  struct Member;
  struct Job;
  struct Family {
    SizeHistory history;
    std::vector<std::shared_ptr<Member>> members;  ///< The most recently used last.
  };

  std::shared_ptr<Member> member_for(const Nest& nest);
  void run(Job& job) const noexcept;

  Backend& backend_;
  Scheduler scheduler_;
  Gate probing_;
  std::optional<Profile> probed_;
  LruCache<Nest, Family, HashNest> families_;  ///< Guarded by Table::caches.
};

/// Turns a checked kernel into a target's code.
using Lowering = std::function<void(const std::shared_ptr<const Checked>&)>;

/// Schedules a Nest, checks the kernel and lowers it. If samebits fails at one of these, it falls
/// back to the plain schedule, and then fills in `warning`.
std::shared_ptr<const Checked> compile_nest(const Nest& nest, const Profile& profile,
                                            KernelCache::Scheduler scheduler, const Lowering& lower,
                                            std::string& warning);

/// How many kernels the process has compiled.
int64_t compiled_count();

}  // namespace samebits
