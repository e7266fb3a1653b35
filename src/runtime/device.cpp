#include <fmt/core.h>
#include <samebits/runtime.h>

#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/locks.h"
#include "graph/store.h"
#include "runtime/context.h"
#include "runtime/evaluate.h"

namespace samebits {
namespace {

constexpr size_t kMaxDevices = 256;
constexpr int kMaxThreads = 1024;
constexpr int kUnset = -1;

// Entries below `device_count` never change, so they are read without a lock.
constinit std::array<Context*, kMaxDevices> contexts{};
constinit std::atomic<size_t> device_count = 0;
constinit Gate opening;
constinit std::atomic<int> process_default = kUnset;
constinit thread_local int thread_default = kUnset;

/// The number that follows `prefix`, if the name is nothing else.
std::optional<int> number_after(std::string_view prefix, std::string_view name) {
  if (!name.starts_with(prefix)) return std::nullopt;
  int number = 0;
  const char* const end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + prefix.size(), end, number);
  if (error != std::errc() || number < 0 || stop != end) return std::nullopt;
  return number;
}

std::string canonical_name(std::string_view name) {
  for (const std::string kind : {"cuda", "webgpu"}) {
    const std::optional<int> ordinal = number_after(kind + ':', name);
    if (ordinal) return *ordinal == 0 ? kind : fmt::format("{}:{}", kind, *ordinal);
  }
  return std::string(name);
}

std::unique_ptr<Backend> make_private_backend(std::string_view name) {
  constexpr int64_t kKibibyte = 1024;
  constexpr int kSimulatedThreads = 4;
  if (name == "_sim:sm_80") return make_simulator_backend(cuda_profile(80, 108, 163 * kKibibyte));
  if (name == "_sim:sm_90") return make_simulator_backend(cuda_profile(90, 132, 227 * kKibibyte));
  // With one multiprocessor, small arrays get the schedules of large ones.
  if (name == "_sim:sm_90:1") return make_simulator_backend(cuda_profile(90, 1, 227 * kKibibyte));
  if (name == "_sim:webgpu") return make_simulator_backend(webgpu_profile({}));
  if (name == "_sim:webgpu:32") {
    return make_simulator_backend(webgpu_profile(
        {.lanes = 32, .caps_loops = false, .invocations = 1024, .shared_bytes = 32 * kKibibyte}));
  }
  if (name.starts_with("_webgpu:")) return make_webgpu_backend(0, name.substr(name.find(':') + 1));
  for (const auto& [vectors, bits] : {std::pair("avx2", 256), std::pair("avx512", 512)}) {
    if (name == fmt::format("_sim:{}", vectors)) {
      return make_simulator_backend(cpu_profile(bits, kSimulatedThreads));
    }
    const int threads = number_after(fmt::format("_cpu:{}:", vectors), name).value_or(0);
    if (threads >= 1 && threads <= kMaxThreads) return make_cpu_backend(bits, threads);
  }
  return nullptr;
}

bool is_built_in(std::string_view name) {
  const std::string_view kind = name.substr(0, name.find(':'));
  return kind == "cpu" || kind == "cuda" || kind == "webgpu" || kind == "reference";
}

std::optional<uint8_t> find_device(std::string_view name) {
  for (size_t id = 0; id < device_count; ++id) {
    if (contexts[id]->name == name) return static_cast<uint8_t>(id);
  }
  return std::nullopt;
}

/// Needs the gate.
uint8_t register_device(std::string name, std::unique_ptr<Backend> backend) {
  const size_t id = device_count;
  if (id == kMaxDevices) {
    throw Error(ErrorKind::device, fmt::format("a process may open {} devices.", kMaxDevices),
                "use one that is open already.");
  }
  lazy::set_evaluator([](const Array& array) { evaluate(std::span(&array, 1)); });
  if (backend->profile().target == Target::webgpu) lazy::refuse_float64(DeviceAccess::from_id(id));
  contexts[id] = new Context(std::move(name), std::move(backend));
  device_count = id + 1;
  return static_cast<uint8_t>(id);
}

uint8_t open_device(std::string_view spelling) {
  const std::string name = canonical_name(spelling);
  if (const std::optional<uint8_t> id = find_device(name)) return *id;
  const auto lock = opening.enter();
  if (const std::optional<uint8_t> id = find_device(name)) return *id;
  return register_device(name, make_backend(name));
}

uint8_t default_device() {
  if (thread_default != kUnset) return static_cast<uint8_t>(thread_default);
  if (process_default == kUnset) {
    const char* const name = std::getenv("SAMEBITS_DEVICE");
    const bool is_set = name != nullptr && *name != '\0';
    try {
      process_default = open_device(is_set ? name : "cpu");
    } catch (const Error& error) {
      if (!is_set) throw;
      const std::string_view text = error.what();
      throw Error(error.kind(),
                  fmt::format("SAMEBITS_DEVICE: {}", text.substr(0, text.rfind("\nFix: "))),
                  "unset it, or set it to a name that `samebits devices` lists.");
    }
  }
  return static_cast<uint8_t>(process_default);
}

/// A GPU's allocations are slow and wait for its work, so it keeps more idle memory than the host.
size_t idle_allowance(const Backend& backend) {
  return backend.is_synchronous() ? size_t{256} << 20 : size_t{2} << 30;
}

}  // namespace

Context::Context(std::string device_name, std::unique_ptr<Backend> device_backend)
    : name(std::move(device_name)),
      backend(std::move(device_backend)),
      is_reference(name == "reference"),
      pool(*backend, name, idle_allowance(*backend)),
      faults(*backend),
      kernels(*backend, kCachedKernels),
      programs(kCachedNodes) {}

Context& context_of(Device device) { return *contexts[DeviceAccess::id(device)]; }

std::unique_ptr<Backend> make_backend(std::string_view name) {
  if (name == "cpu") return make_cpu_backend(0, 0);
  // The interpreter needs only host memory, which a simulator has on any machine.
  if (name == "reference") return make_simulator_backend(cpu_profile(256, 1));
  if (name == "cuda") return make_cuda_backend(0);
  if (const std::optional<int> ordinal = number_after("cuda:", name)) {
    return make_cuda_backend(*ordinal);
  }
  if (name == "webgpu") return make_webgpu_backend(0);
  if (const std::optional<int> ordinal = number_after("webgpu:", name))
    return make_webgpu_backend(*ordinal);
  if (std::unique_ptr<Backend> backend = make_private_backend(name)) return backend;
  throw Error(ErrorKind::device, fmt::format("there is no device called \"{}\".", name),
              R"(use "cpu", "cuda", "cuda:<number>", "webgpu", "webgpu:<number>" or "reference".)");
}

Device add_device(std::string name, std::unique_ptr<Backend> backend) {
  const auto lock = opening.enter();
  if (backend == nullptr) {
    throw Error(ErrorKind::value, "add_device: the back end is null.", "pass one.");
  }
  if (find_device(name) || is_built_in(name)) {
    throw Error(ErrorKind::value, fmt::format("add_device: the name \"{}\" is taken.", name),
                "choose another name.");
  }
  return DeviceAccess::from_id(register_device(std::move(name), std::move(backend)));
}

Device::Device() : id_(default_device()) {}

Device::Device(std::string_view name) : id_(open_device(name)) {}

std::string Device::name() const { return context_of(*this).name; }

std::string Device::description() const {
  const Context& context = context_of(*this);
  return context.is_reference ? "the interpreter that defines every bit"
                              : context.backend->description();
}

std::vector<Device> devices() {
  std::vector<std::string> names = {"cpu"};
  const int gpus = cuda_device_count();
  for (int ordinal = 0; ordinal < gpus; ++ordinal) names.push_back(fmt::format("cuda:{}", ordinal));
  const int adapters = webgpu_device_count();
  for (int ordinal = 0; ordinal < adapters; ++ordinal)
    names.push_back(fmt::format("webgpu:{}", ordinal));
  names.emplace_back("reference");
  std::vector<Device> found;
  for (const std::string& name : names) {
    try {
      found.emplace_back(name);
    } catch (const Error& error) {
      warn(fmt::format("device {} does not work: {}", name, error.what()));
    }
  }
  return found;
}

DefaultDevice::DefaultDevice(Device device)
    : previous_(std::exchange(thread_default, DeviceAccess::id(device))) {}

DefaultDevice::~DefaultDevice() { thread_default = previous_; }

void synchronize() {
  for (size_t id = 0; id < device_count; ++id) {
    // A GPU that a parent process opened runs no work of this one.
    if (contexts[id]->opened_at_fork == fork_count()) contexts[id]->backend->synchronize();
  }
}

}  // namespace samebits
