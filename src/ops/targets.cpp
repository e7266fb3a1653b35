#include "ops/targets.h"

#include <string>

#include "graph/exporting.h"

namespace samebits::ops {
namespace {

std::string target_of(Device device) {
  const std::string_view target = lazy::Exporting::target();
  return target.empty() ? device.name() : std::string(target);
}

}  // namespace

bool is_cpu(Device device) {
  const std::string name = target_of(device);
  return name.starts_with("cpu") || name.starts_with("_cpu");
}

bool is_cuda(Device device) {
  const std::string name = target_of(device);
  return name.starts_with("cuda") || name.starts_with("_sim:sm_");
}

bool is_webgpu(Device device) { return target_of(device).find("webgpu") != std::string::npos; }

}  // namespace samebits::ops
