#include <fmt/core.h>
#include <samebits/samebits.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "commands.h"

namespace samebits::cli {
namespace {

using Arrays = std::map<std::string, Array>;

[[noreturn]] void refuse(const std::string& cause, std::string_view fix) {
  throw Error(ErrorKind::value, fmt::format("run: {}.", cause), fix);
}

/// "'x', 'y'", cut short.
std::string names_text(const std::vector<Port>& ports) {
  constexpr size_t kMostShown = 8;
  std::string text;
  for (const Port& port : std::span(ports).first(std::min(ports.size(), kMostShown)))
    text += fmt::format("{}'{}'", text.empty() ? "" : ", ", port.name);
  return ports.size() > kMostShown ? fmt::format("{} and {} more", text, ports.size() - kMostShown)
                                   : text;
}

/// A flag's NAME=FILE, or FILE.
struct Binding {
  std::string name;
  std::string path;
  bool is_npy = false;

  Binding(const std::string& flag, const std::vector<Port>& ports, std::string_view kind)
      : path(flag) {
    // Names and paths may both hold an equals sign.
    for (size_t end = flag.find('='); end != std::string::npos && name.empty();
         end = flag.find('=', end + 1)) {
      const std::string first = flag.substr(0, end);
      const auto is_named = [&](const Port& port) {
        return port.name == first || port.name.starts_with(first + '.');
      };
      if (std::ranges::none_of(ports, is_named)) continue;
      name = first;
      path = flag.substr(end + 1);
    }
    std::error_code ignored;
    if (name.empty() && flag.find('=') < flag.find('/') &&
        !std::filesystem::exists(flag, ignored)) {
      refuse(fmt::format("the program has no {} '{}'", kind, flag.substr(0, flag.find('='))),
             fmt::format("use one of {}.", names_text(ports)));
    }
    std::string ending = std::filesystem::path(path).extension();
    std::ranges::transform(ending, ending.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    is_npy = ending == ".npy";
    if (!is_npy && ending != ".safetensors")
      refuse(fmt::format("'{}' is not in a known format", path),
             "use a name that ends in .npy or .safetensors.");
    if (is_npy && name.empty() && ports.size() == 1) name = ports[0].name;
    if (is_npy && std::ranges::count(ports, name, &Port::name) == 0) {
      refuse(fmt::format("'{}' holds one array, and it is not clear which {} that is", path, kind),
             fmt::format("write NAME={}, with one of {}.", path, names_text(ports)));
    }
  }
};

/// The arrays of a .safetensors file have their own names, after the binding's name if it has one.
/// A later flag replaces what an earlier one gave.
std::vector<Array> read_inputs(const RunRequest& request, const std::vector<Port>& ports,
                               Device device) {
  Arrays given;
  for (const std::string& flag : request.inputs) {
    const Binding binding(flag, ports, "input");
    if (binding.is_npy) {
      given[binding.name] = load_npy(binding.path, device);
      continue;
    }
    const Arrays arrays = load_safetensors(binding.path, device);
    for (const auto& [key, array] : arrays) {
      if (binding.name.empty() || key == binding.name) given[key] = array;
      if (!binding.name.empty()) given[binding.name + '.' + key] = array;
      if (!binding.name.empty() && arrays.size() == 1) given[binding.name] = array;
    }
  }
  std::vector<Array> arguments;
  std::vector<Port> missing;
  for (const Port& port : ports) {
    given.contains(port.name) ? arguments.push_back(given[port.name]) : missing.push_back(port);
  }
  if (missing.empty()) return arguments;
  refuse(fmt::format("no array was given for {}", names_text(missing)),
         "add --input NAME=FILE.npy, or a .safetensors file; `samebits explain` lists the inputs.");
}

void write_output(const Binding& binding, const Arrays& results) {
  if (binding.is_npy) {
    save(binding.path, results.at(binding.name));
    return;
  }
  Arrays chosen = results;
  std::erase_if(chosen, [&](const auto& entry) {
    return !binding.name.empty() && entry.first != binding.name &&
           !entry.first.starts_with(binding.name + '.');
  });
  save(binding.path, chosen);
}

}  // namespace

ExitStatus run(const RunRequest& request, bool json) {
  const Artifact artifact(request.path);
  std::vector<Binding> outputs;
  outputs.reserve(request.outputs.size());
  for (const std::string& flag : request.outputs)
    outputs.emplace_back(flag, artifact.outputs(), "output");
  const Device device = request.device.empty() ? artifact.find_device() : Device(request.device);
  const Function program = artifact.load(device);
  const std::vector<Array> arguments = read_inputs(request, artifact.inputs(), device);

  const auto start = std::chrono::steady_clock::now();
  const std::vector<Array> arrays = program(arguments);
  synchronize();
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  Arrays results;
  nlohmann::ordered_json report = {{"device", device.name()}, {"seconds", time.count()}};
  for (size_t i = 0; i < arrays.size(); ++i) {
    const std::string& name = artifact.outputs()[i].name;
    const Array& result = results[name] = arrays[i];
    const auto& entry = report["outputs"][i] = {{"name", name},
                                                {"dtype", name_of(result.dtype())},
                                                {"shape", result.shape()},
                                                {"digest", digest(result)}};
    if (!json) {
      fmt::print("{}  {}: {} {}\n", entry["digest"].get<std::string>(), name,
                 name_of(result.dtype()), entry["shape"].dump());
    }
  }
  for (const Binding& binding : outputs) write_output(binding, results);
  if (json) {
    fmt::print("{}\n", report.dump(2));
  } else {
    fmt::print("{:.3f} ms on {}, as a first call.\n", 1000 * time.count(), device.name());
  }
  return kSuccess;
}

}  // namespace samebits::cli
