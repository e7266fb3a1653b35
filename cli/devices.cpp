#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "commands.h"

namespace samebits::cli {

ExitStatus list_devices(bool json) {
  auto list = nlohmann::ordered_json::array();
  for (const Device device : devices()) {
    if (json) {
      list.push_back({{"name", device.name()}, {"description", device.description()}});
    } else {
      fmt::print("{:<10} {}\n", device.name(), device.description());
    }
  }
  if (json) fmt::print("{}\n", nlohmann::ordered_json{{"devices", list}}.dump(2));
  return kSuccess;
}

}  // namespace samebits::cli
