#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "graph/store.h"
#include "runtime/faults.h"
#include "runtime/pool.h"

namespace samebits {

/// The elements of one or more arrays. Once the launch that fills it has started, it changes only
/// for a sole owner that has given it up.
class Storage {
 public:
  Storage(Pool& pool, size_t bytes)
      : block_(std::in_place, pool, bytes), memory_(block_->memory()) {}
  /// Memory that is not the pool's, and that `owner` keeps.
  explicit Storage(void* memory, std::shared_ptr<void> owner = nullptr)
      : memory_(memory), owner_(std::move(owner)) {}

  [[nodiscard]] void* memory() const { return memory_; }
  [[nodiscard]] const Faults& faults() const { return faults_; }
  /// For the step that fills it.
  void include_faults(const Faults& faults) const { faults_.include(faults); }

 private:
  std::optional<Block> block_;
  void* memory_;
  std::shared_ptr<void> owner_;
  mutable Faults faults_;
};

}  // namespace samebits
