#include "device/cuda/driver.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>
#include <samebits/error.h>

#include <atomic>

namespace samebits::cuda {
namespace {

constexpr Status kNoDevice = 100;
constexpr Status kUnsupportedPtxVersion = 222;

std::atomic<bool>& is_forked_child() {
  static std::atomic<bool> forked = false;
  return forked;
}

struct Loaded {
  Driver driver{};
  std::string failure;  ///< Empty if the driver works.
};

std::string describe(const Driver& driver, Status status) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (driver.error_name(status, &name) != kSuccess ||
      driver.error_text(status, &text) != kSuccess) {
    return fmt::format("error {}", status);
  }
  return fmt::format("{} ({})", text, name);
}

/// Returns the name of a function that the library lacks, or null.
const char* find_functions(void* library, Driver& driver) {
  const char* missing = nullptr;
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    if (function == nullptr) missing = name;
  };
  find(driver.initialize, "cuInit");
  find(driver.error_name, "cuGetErrorName");
  find(driver.error_text, "cuGetErrorString");
  find(driver.device_count, "cuDeviceGetCount");
  find(driver.device, "cuDeviceGet");
  find(driver.device_name, "cuDeviceGetName");
  find(driver.device_attribute, "cuDeviceGetAttribute");
  find(driver.retain_primary_context, "cuDevicePrimaryCtxRetain");
  find(driver.release_primary_context, "cuDevicePrimaryCtxRelease_v2");
  find(driver.push_context, "cuCtxPushCurrent_v2");
  find(driver.pop_context, "cuCtxPopCurrent_v2");
  find(driver.create_stream, "cuStreamCreate");
  find(driver.destroy_stream, "cuStreamDestroy_v2");
  find(driver.synchronize_stream, "cuStreamSynchronize");
  find(driver.synchronize_context, "cuCtxSynchronize");
  find(driver.allocate, "cuMemAlloc_v2");
  find(driver.free, "cuMemFree_v2");
  find(driver.allocate_host, "cuMemHostAlloc");
  find(driver.upload, "cuMemcpyHtoDAsync_v2");
  find(driver.download, "cuMemcpyDtoHAsync_v2");
  find(driver.fill, "cuMemsetD8Async");
  find(driver.load_library, "cuLibraryLoadData");
  find(driver.unload_library, "cuLibraryUnload");
  find(driver.find_module, "cuLibraryGetModule");
  find(driver.find_function, "cuModuleGetFunction");
  find(driver.set_function_attribute, "cuFuncSetAttribute");
  find(driver.encode_tensor_map, "cuTensorMapEncodeTiled");
  find(driver.encode_window_map, "cuTensorMapEncodeIm2col");
  find(driver.launch, "cuLaunchKernelEx");
  find(driver.create_event, "cuEventCreate");
  find(driver.record_event, "cuEventRecord");
  find(driver.wait_for_event, "cuStreamWaitEvent");
  find(driver.destroy_event, "cuEventDestroy_v2");
  find(driver.create_graph, "cuGraphCreate");
  find(driver.add_kernel_node, "cuGraphAddKernelNode");
  find(driver.add_fill_node, "cuGraphAddMemsetNode");
  find(driver.instantiate, "cuGraphInstantiateWithFlags");
  find(driver.set_kernel_node, "cuGraphExecKernelNodeSetParams");
  find(driver.launch_instance, "cuGraphLaunch");
  find(driver.destroy_instance, "cuGraphExecDestroy");
  find(driver.destroy_graph, "cuGraphDestroy");
  const char* const required = missing;  // What follows is optional.
  find(driver.add_edges, "cuGraphAddDependencies_v2");
  return required;
}

Loaded load() {
  Loaded loaded;
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {.failure = "libcuda.so.1 could not be loaded"};
  if (const char* missing = find_functions(library, loaded.driver)) {
    return {.failure = fmt::format("libcuda.so.1 is too old to have {}", missing)};
  }
  pthread_atfork(nullptr, nullptr, [] { is_forked_child() = true; });
  if (const Status status = loaded.driver.initialize(0); status != kSuccess) {
    loaded.failure = status == kNoDevice ? "it sees no GPU" : describe(loaded.driver, status);
  }
  return loaded;
}

const Loaded& loaded() {
  static const auto* const instance = new Loaded(load());  // Outlives static arrays.
  return *instance;
}

const char* fix_for(Status status) {
  switch (status) {
    case kOutOfMemory: return "drop arrays that are no longer needed, or work in smaller batches.";
    case kUnsupportedPtxVersion: return "install NVIDIA driver 525 or later.";
    default:
      return "check the GPU with nvidia-smi and restart the process; if the GPU is healthy, report "
             "this as a bug in samebits.";
  }
}

}  // namespace

const Driver* driver_if_usable() {
  return !is_forked_child() && loaded().failure.empty() ? &loaded().driver : nullptr;
}

const Driver& driver() {
  if (const Driver* usable = driver_if_usable()) return *usable;
  if (is_forked_child()) {
    throw Error(ErrorKind::device,
                "cuda: this process was forked after its parent had started CUDA, and the driver "
                "does not survive a fork.",
                "start worker processes with \"spawn\", or fork before the first use of CUDA.");
  }
  throw Error(
      ErrorKind::device,
      fmt::format("cuda: the NVIDIA driver is not available: {}.", loaded().failure),
      "install NVIDIA driver 525 or later and check CUDA_VISIBLE_DEVICES, or use the device "
      "\"cpu\".");
}

void require(Status status, std::string_view action, std::string_view detail) {
  if (status == kSuccess) return;
  throw Error(status == kOutOfMemory ? ErrorKind::memory : ErrorKind::device,
              fmt::format("cuda: could not {}: {}.{}{}", action, describe(driver(), status),
                          detail.empty() ? "" : "\n", detail),
              fix_for(status));
}

}  // namespace samebits::cuda
