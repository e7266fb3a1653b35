#include <fmt/core.h>
#include <samebits/target.h>

#include <nlohmann/json.hpp>

#include "commands.h"

namespace samebits::cli {

using Json = nlohmann::ordered_json;

ExitStatus list_devices(bool json) {
  auto list = Json::array();
  for (const Device device : devices()) {
    if (json) {
      list.push_back({{"name", device.name()},
                      {"description", device.description()},
                      {"profile", Json::parse(TargetProfile::of(device).json())}});
    } else {
      fmt::print("{:<10} {}\n", device.name(), device.description());
    }
  }
  if (json) fmt::print("{}\n", Json{{"devices", list}}.dump(2));
  return kSuccess;
}

ExitStatus list_targets(bool json) {
  std::vector<Device> machines = devices();
  std::erase_if(machines, [](Device device) { return device.name() == "reference"; });
  auto list = Json::array();
  for (const std::string& name : target_names()) {
    const TargetProfile profile = TargetProfile::named(name);
    Json entry = {
        {"name", name}, {"profile", Json::parse(profile.json())}, {"lacking", Json::object()}};
    std::string verdicts;
    for (const Device device : machines) {
      const std::vector<std::string> lacking = profile.lacking_on(device);
      entry["lacking"][device.name()] = lacking;
      if (TargetProfile::of(device).backend != profile.backend) continue;
      verdicts += fmt::format("{}{} {}", verdicts.empty() ? "" : "; ", device.name(),
                              lacking.empty() ? "supports it" : "lacks " + lacking[0]);
    }
    list.push_back(entry);
    if (!json)
      fmt::print("{:<12} {:<7} {}\n", name, profile.format,
                 verdicts.empty() ? "no such device here" : verdicts);
  }
  if (json) fmt::print("{}\n", Json{{"targets", list}}.dump(2));
  return kSuccess;
}

}  // namespace samebits::cli
