#pragma once

#include <cstddef>
#include <memory>

#include "graph/store.h"
#include "runtime/faults.h"
#include "runtime/pool.h"

namespace samebits {

/// The elements of one or more arrays. It does not change once the launch that fills it has
/// started.
class Storage {
 public:
  Storage(Pool& pool, size_t bytes) : block_(pool, bytes) {}

  [[nodiscard]] void* memory() const { return block_.memory(); }
  [[nodiscard]] const Faults& faults() const { return faults_; }
  void include_faults(const Faults& faults) { faults_.include(faults); }

 private:
  Block block_;
  Faults faults_;
};

}  // namespace samebits
