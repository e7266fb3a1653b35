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
  explicit Storage(void* memory, std::shared_ptr<void> owner = nullptr, bool is_constant = false)
      : memory_(memory), owner_(std::move(owner)), is_constant_(is_constant) {}

  [[nodiscard]] void* memory() const { return memory_; }
  /// Whether it must not change even for a sole owner.
  [[nodiscard]] bool is_constant() const { return is_constant_; }
  [[nodiscard]] const Faults& faults() const { return faults_; }
  /// For the step that fills it.
  void include_faults(const Faults& faults) const { faults_.include(faults); }

 private:
  std::optional<Block> block_;
  void* memory_;
  std::shared_ptr<void> owner_;
  bool is_constant_ = false;
  mutable Faults faults_;
};

}  // namespace samebits
