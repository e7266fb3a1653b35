#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/locks.h"
#include "device/cuda/gpu.h"

namespace samebits {

/// Hands PTX to the driver as late as possible, so that all cores have kernels to compile, and the
/// longest can start first.
class CudaLoader {
 public:
  /// A kernel's code: text at first, and then a module.
  struct Unit {
    std::string ptx;
    std::optional<cuda::Module> module;
  };

  explicit CudaLoader(std::shared_ptr<const cuda::Gpu> gpu) : gpu_(std::move(gpu)) {}

  std::shared_ptr<Unit> add(std::string ptx);
  /// Gives the unit its module, and all others that wait theirs.
  const cuda::Module& load(Unit& unit);

 private:
  const cuda::Module& compile(Unit& unit) const;

  std::shared_ptr<const cuda::Gpu> gpu_;
  Gate gate_;
  std::vector<std::weak_ptr<Unit>> waiting_;
};

}  // namespace samebits
