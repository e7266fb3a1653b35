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

using Kernels = std::vector<std::shared_ptr<const CompiledKernel>>;

std::vector<const Checked*> checked_of(const Kernels& kernels);

/// The kernels of one device, by family. A kernel that is evicted lives on in the plans that use
/// it.
class KernelCache {
 public:
  using Scheduler = Kernel (*)(const Nest&, const Profile&, ScheduleOptions);

  /// Holds up to `capacity` kernels.
  KernelCache(Backend& backend, size_t capacity, Scheduler scheduler = schedule);

  /// A kernel for each Fusion's Nest. Those that are missing are scheduled, checked and compiled,
  /// in parallel. A kernel that several threads need at once is compiled by one of them.
  Kernels kernels_for(std::span<const Fusion> fusions);

  /// Checks a kernel from a file for this device, and compiles it. It then serves each Nest that it
  /// can. One that the device cannot run is left out.
  void adopt(Kernel kernel);

  /// The device's profile, after a probe of its tensor cores if the Nest needs to know.
  const Profile& profile_for(const Nest& nest);

 private:
  struct Member;
  struct Job;
  struct Family {
    SizeHistory history;
    int fitted =
        0;  ///< How many kernels it has had for one size only, because they were wanted so.
    std::vector<std::shared_ptr<Member>> members;  ///< The most recently used last.
  };

  using Families = LruCache<Nest, Family, HashNest>;

  std::shared_ptr<Member> member_for(const Nest& nest, bool wants_fit);
  // These two need Table::caches.
  Family& family_of(Nest key, Families::Entries& evicted);
  /// Returns the member that made room, if any.
  std::shared_ptr<Member> add_member(Family& family, std::shared_ptr<Member> member,
                                     Families::Entries& evicted);
  void run(Job& job) const noexcept;

  Backend& backend_;
  Scheduler scheduler_;
  Gate probing_;
  std::optional<Profile> probed_;
  Families families_;  ///< Guarded by Table::caches.
};

/// Turns a checked kernel into a target's code.
using Lowering = std::function<void(const std::shared_ptr<const Checked>&)>;

/// Schedules a Nest, checks the kernel and lowers it. If samebits fails at one of these, it falls
/// back to the plain schedule, and then fills in `warning`.
std::shared_ptr<const Checked> compile_nest(const Nest& nest, const Profile& profile,
                                            KernelCache::Scheduler scheduler, const Lowering& lower,
                                            std::string& warning, Knobs knobs = {});

/// How many kernels the process has compiled.
int64_t compiled_count();

}  // namespace samebits
