#pragma once

#include <samebits/device.h>

#include <cstddef>
#include <memory>
#include <string>

#include "base/locks.h"
#include "graph/structure.h"
#include "runtime/backend.h"
#include "runtime/faults.h"
#include "runtime/kernel_cache.h"
#include "runtime/lru_cache.h"
#include "runtime/pool.h"

namespace samebits {

class Program;
using ProgramCache = LruCache<Structure, std::shared_ptr<const Program>, HashStructure>;

// What one device's caches hold at most.
inline constexpr size_t kCachedPrograms = 1024;
inline constexpr size_t kCachedNodes = size_t{1} << 20;  ///< In the keys of all its programs.
inline constexpr size_t kCachedKernels = 2048;

/// All that the runtime keeps for one device. It lives until the process ends.
struct Context {
  Context(std::string device_name, std::unique_ptr<Backend> device_backend);

  std::string name;
  std::unique_ptr<Backend> backend;
  bool is_reference;
  uint32_t opened_at_fork = fork_count();
  Pool pool;
  FaultLog faults;
  KernelCache kernels;
  ProgramCache programs;  ///< Guarded by Table::caches.
};

Context& context_of(Device device);

}  // namespace samebits
