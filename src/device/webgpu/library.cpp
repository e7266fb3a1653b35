#include "device/webgpu/library.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <glob.h>
#include <samebits/error.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/locks.h"

namespace samebits::webgpu {
namespace {

struct Loaded {
  Library library{};
  std::string failure;  ///< Empty if the library works.
  uint32_t at_fork = fork_count();
};

std::string& suggestion() {
  static auto* const path = new std::string;  // Guarded by Table::gates.
  return *path;
}

/// The `wgpu` package is found from a program in the `bin` of its Python environment too.
std::vector<std::string> candidates() {
  if (const char* const path = std::getenv("SAMEBITS_WGPU"); path != nullptr && *path != '\0')
    return {path};
  std::vector<std::string> paths;
  if (const auto lock = lock_table(Table::gates); !suggestion().empty())
    paths.push_back(suggestion());
  std::error_code ignored;
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  paths.push_back(folder / "libwgpu_native.so");
  glob_t found{};
  const std::string pattern =
      folder / "../lib/python3*/site-packages/wgpu/resources/libwgpu_native-release.so";
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0) paths.emplace_back(*found.gl_pathv);
  globfree(&found);
  paths.emplace_back("libwgpu_native.so");
  return paths;
}

/// Returns what is wrong with the library, or nothing.
std::string find_functions(void* file, Library& library) {
  const char* missing = nullptr;
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(file, name));
    if (function == nullptr) missing = name;
  };
  uint32_t (*version)() = nullptr;
  find(version, "wgpuGetVersion");
  if (version != nullptr && version() >> 24 != kLibraryVersion) {
    return fmt::format("is version {}, not {}", version() >> 24, kLibraryVersion);
  }
  find(library.create_instance, "wgpuCreateInstance");
  find(library.list_adapters, "wgpuInstanceEnumerateAdapters");
  find(library.adapter_info, "wgpuAdapterGetInfo");
  find(library.adapter_limits, "wgpuAdapterGetLimits");
  find(library.has_feature, "wgpuAdapterHasFeature");
  find(library.request_device, "wgpuAdapterRequestDevice");
  find(library.queue_of, "wgpuDeviceGetQueue");
  find(library.poll, "wgpuDevicePoll");
  find(library.create_buffer, "wgpuDeviceCreateBuffer");
  find(library.create_shader, "wgpuDeviceCreateShaderModuleTrusted");
  find(library.create_group_layout, "wgpuDeviceCreateBindGroupLayout");
  find(library.create_pipeline_layout, "wgpuDeviceCreatePipelineLayout");
  find(library.create_pipeline, "wgpuDeviceCreateComputePipeline");
  find(library.create_group, "wgpuDeviceCreateBindGroup");
  find(library.create_encoder, "wgpuDeviceCreateCommandEncoder");
  find(library.begin_pass, "wgpuCommandEncoderBeginComputePass");
  find(library.set_pipeline, "wgpuComputePassEncoderSetPipeline");
  find(library.set_group, "wgpuComputePassEncoderSetBindGroup");
  find(library.dispatch, "wgpuComputePassEncoderDispatchWorkgroups");
  find(library.end_pass, "wgpuComputePassEncoderEnd");
  find(library.copy, "wgpuCommandEncoderCopyBufferToBuffer");
  find(library.finish, "wgpuCommandEncoderFinish");
  find(library.submit, "wgpuQueueSubmitForIndex");
  find(library.when_done, "wgpuQueueOnSubmittedWorkDone");
  find(library.write, "wgpuQueueWriteBuffer");
  find(library.map, "wgpuBufferMapAsync");
  find(library.mapped_range, "wgpuBufferGetMappedRange");
  find(library.unmap, "wgpuBufferUnmap");
  find(library.destroy_device, "wgpuDeviceDestroy");
  find(library.release_buffer, "wgpuBufferRelease");
  find(library.release_shader, "wgpuShaderModuleRelease");
  find(library.release_group_layout, "wgpuBindGroupLayoutRelease");
  find(library.release_pipeline_layout, "wgpuPipelineLayoutRelease");
  find(library.release_pipeline, "wgpuComputePipelineRelease");
  find(library.release_group, "wgpuBindGroupRelease");
  find(library.release_encoder, "wgpuCommandEncoderRelease");
  find(library.release_pass, "wgpuComputePassEncoderRelease");
  find(library.release_commands, "wgpuCommandBufferRelease");
  return missing == nullptr ? "" : fmt::format("has no {}", missing);
}

Loaded load() {
  Loaded loaded;
  const std::vector<std::string> paths = candidates();
  for (const std::string& path : paths) {
    void* const file = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (file == nullptr) continue;
    const std::string fault = find_functions(file, loaded.library);
    if (fault.empty()) return {loaded.library};
    loaded.failure = fmt::format("{} {}", path, fault);
  }
  if (loaded.failure.empty()) loaded.failure = fmt::format("{} could not be loaded", paths.back());
  return loaded;
}

const Loaded& loaded() {
  static const auto* const instance = new Loaded(load());  // Outlives static arrays.
  return *instance;
}

}  // namespace

void suggest_library(std::string path) {
  const auto lock = lock_table(Table::gates);
  suggestion() = std::move(path);
}

const Library* library_if_usable() {
  return loaded().failure.empty() && loaded().at_fork == fork_count() ? &loaded().library : nullptr;
}

const Library& library() {
  if (const Library* usable = library_if_usable()) return *usable;
  if (loaded().failure.empty()) {
    throw Error(ErrorKind::device,
                "webgpu: this process was forked after its parent had started WebGPU, and drivers "
                "do not survive a fork.",
                "start worker processes with \"spawn\", or fork before the first use of WebGPU.");
  }
  throw Error(ErrorKind::device,
              fmt::format("webgpu: wgpu-native is not available: {}.", loaded().failure),
              fmt::format("run `pip install \"samebits[webgpu]\"`, or set SAMEBITS_WGPU to the "
                          "shared library of wgpu-native {}.",
                          kLibraryVersion));
}

}  // namespace samebits::webgpu
