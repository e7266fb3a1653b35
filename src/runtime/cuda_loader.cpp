#include "runtime/cuda_loader.h"

#include <algorithm>
#include <exception>
#include <functional>
#include <utility>

#include "base/parallel.h"

namespace samebits {

std::shared_ptr<CudaLoader::Unit> CudaLoader::add(std::string ptx) {
  auto unit = std::make_shared<Unit>();
  unit->ptx = std::move(ptx);
  const auto lock = gate_.enter();
  waiting_.push_back(unit);
  return unit;
}

const cuda::Module& CudaLoader::load(Unit& unit) {
  const auto lock = gate_.enter();
  if (unit.module) return *unit.module;
  std::vector<std::shared_ptr<Unit>> units;
  for (const std::weak_ptr<Unit>& each : std::exchange(waiting_, {})) {
    if (std::shared_ptr<Unit> other = each.lock()) units.push_back(std::move(other));
  }
  std::ranges::sort(units, std::greater(), [](const auto& each) { return each->ptx.size(); });
  in_parallel(units.size(), [&](size_t i) {
    try {
      compile(*units[i]);
    } catch (const std::exception&) {
      return;  // Whoever needs that unit tries again, and gets the error.
    }
  });
  return compile(unit);
}

const cuda::Module& CudaLoader::compile(Unit& unit) const {
  if (unit.module) return *unit.module;
  const cuda::Module& module = unit.module.emplace(gpu_, unit.ptx);
  std::string().swap(unit.ptx);
  return module;
}

}  // namespace samebits
