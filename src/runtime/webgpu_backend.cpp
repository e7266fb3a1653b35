#include <fmt/core.h>
#include <samebits/runtime.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"
#include "emit/wgsl/wgsl.h"
#include "runtime/backend.h"
#include "runtime/targets.h"
#include "runtime/webgpu_traits.h"

namespace samebits {
namespace {

using webgpu::Gpu;

/// A GPU's pointer is to one of these.
const webgpu::Buffer& buffer_at(const void* memory) {
  return *static_cast<const webgpu::Buffer*>(memory);
}

std::unique_ptr<webgpu::Buffer> working_buffer(Gpu& gpu, uint64_t bytes) {
  if (std::unique_ptr<webgpu::Buffer> buffer = gpu.allocate(bytes)) return buffer;
  throw Error(ErrorKind::memory,
              fmt::format("webgpu: there is no room for {} bytes that a kernel works in.", bytes),
              "drop arrays that are no longer needed.");
}

/// Kernels cannot write the host's memory, so each block of fault words has a twin on the device.
class FaultWords {
 public:
  explicit FaultWords(Gpu& gpu) : gpu_(gpu) {}

  uint32_t* allocate(size_t count) {
    Twins twins{std::vector<uint32_t>(count), working_buffer(gpu_, count * sizeof(uint32_t))};
    const std::scoped_lock lock(mutex_);
    uint32_t* const words = twins.host.data();
    blocks_.emplace(words, std::move(twins));
    return words;
  }

  /// Calls `launch` with the word's buffer and its position there.
  template <typename Start>
  void lend(const uint32_t* word, Start launch) {
    const std::scoped_lock lock(mutex_);
    Twins& twins = std::prev(blocks_.upper_bound(word))->second;
    twins.is_behind = true;
    launch(twins.device.get(), static_cast<uint32_t>(word - twins.host.data()));
  }

  /// Moves the words that kernels have set to the host.
  void collect() {
    const std::scoped_lock lock(mutex_);
    for (auto& [start, twins] : blocks_) {
      if (!twins.is_behind) continue;
      std::vector<uint32_t> words(twins.host.size());
      gpu_.download(std::as_writable_bytes(std::span(words)), *twins.device);
      twins.is_behind = false;
      bool any = false;
      for (size_t i = 0; i < words.size(); ++i) {
        if (std::exchange(words[i], 0) == 0) continue;
        twins.host[i] = 1;
        any = true;
      }
      if (any) gpu_.upload(*twins.device, std::as_bytes(std::span(words)));
    }
  }

 private:
  struct Twins {
    std::vector<uint32_t> host;
    std::unique_ptr<webgpu::Buffer> device;
    bool is_behind = false;
  };

  Gpu& gpu_;
  std::mutex mutex_;
  std::map<const uint32_t*, Twins> blocks_;
};

/// A launch's packs, if its Placement has any.
class Packs {
 public:
  Packs(Gpu& gpu, const wgsl::Placement& placement, const Launch& launch)
      : gpu_(gpu), places_(placement.places), arrays_(launch.buffers) {
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (placement.pack_bytes.at(i) > 0)
        buffers.at(i) = working_buffer(gpu, placement.pack_bytes.at(i));
    }
  }

  /// Copies those of the buffers in that range that are packed, to the first pack or from the
  /// second.
  void copy(size_t first, size_t end, bool inward) const {
    for (size_t i = first; i < end; ++i) {
      if (places_[i].windows > 0) continue;
      const webgpu::Buffer& array = buffer_at(arrays_[i]);
      const webgpu::Window own{&array, 0, array.bytes};
      const webgpu::Window packed{buffers.at(inward ? 0 : 1).get(),
                                  static_cast<uint64_t>(places_[i].offset), array.bytes};
      gpu_.copy(inward ? own : packed, inward ? packed : own);
    }
  }

  std::array<std::unique_ptr<webgpu::Buffer>, 2> buffers;

 private:
  Gpu& gpu_;
  std::span<const wgsl::Placement::Place> places_;
  std::span<void* const> arrays_;
};

/// The shaders for buffers that take several windows or a pack are made when such buffers come.
class WebGpuExecutable final : public Executable {
 public:
  WebGpuExecutable(Gpu& gpu, FaultWords& faults, std::shared_ptr<const Checked> checked)
      : gpu_(gpu),
        faults_(faults),
        checked_(std::move(checked)),
        scratch_bytes_(wgsl::scratch_bytes(checked_->kernel())) {
    const wgsl::Placement usual = wgsl::place(*checked_);
    if (usual.pack_bytes == wgsl::Placement().pack_bytes) stages_for(usual);
  }

  ~WebGpuExecutable() override {
    // A forked child must not call the driver.
    if (webgpu::library_if_usable() == nullptr) std::ignore = variants_.release();
  }
  WebGpuExecutable(const WebGpuExecutable&) = delete;
  WebGpuExecutable& operator=(const WebGpuExecutable&) = delete;

  void launch(const Launch& launch) const override {
    webgpu::library();  // Throws after a fork, which may have left a mutex locked.
    std::vector<int64_t> sizes(launch.buffers.size());
    std::ranges::transform(launch.buffers, sizes.begin(), [](const void* memory) {
      return static_cast<int64_t>(buffer_at(memory).bytes);
    });
    const wgsl::Placement placement = wgsl::place(*checked_, sizes);
    const std::vector<Compiled>& stages = stages_for(placement);
    const Packs packs(gpu_, placement, launch);
    const size_t inputs = checked_->kernel().nest.input_count;
    packs.copy(0, inputs, true);
    const auto start = [&](const webgpu::Buffer* faults, uint32_t word) {
      std::vector<const void*> buffers(launch.buffers.begin(), launch.buffers.end());
      buffers.insert(buffers.end(),
                     {launch.scratch, faults, packs.buffers[0].get(), packs.buffers[1].get()});
      for (size_t i = 0; i < stages.size(); ++i)
        dispatch(stages[i], checked_->kernel().stages[i], launch, buffers, word);
    };
    if (launch.fault == nullptr) {
      start(nullptr, 0);
    } else {
      faults_.lend(launch.fault, start);
    }
    packs.copy(inputs, sizes.size(), false);
  }

  [[nodiscard]] int64_t scratch_bytes() const override { return scratch_bytes_; }

 private:
  struct Compiled {
    std::vector<wgsl::Binding> bindings;
    webgpu::Pipeline pipeline;
  };
  using Variants = std::map<wgsl::Placement, std::vector<Compiled>>;

  const std::vector<Compiled>& stages_for(const wgsl::Placement& placement) const {
    const std::scoped_lock lock(mutex_);
    if (const auto known = variants_->find(placement); known != variants_->end())
      return known->second;
    std::vector<Compiled> stages;
    for (wgsl::Shader& shader : wgsl::emit(*checked_, placement)) {
      std::vector<bool> is_written;
      is_written.reserve(shader.bindings.size());
      for (const wgsl::Binding& binding : shader.bindings) is_written.push_back(binding.is_written);
      stages.push_back({std::move(shader.bindings), gpu_.compile(shader.source, is_written)});
    }
    return variants_->emplace(placement, std::move(stages)).first->second;
  }

  void dispatch(const Compiled& compiled, const Stage& stage, const Launch& launch,
                std::span<const void* const> buffers, uint32_t fault) const {
    const Kernel& kernel = checked_->kernel();
    const int64_t blocks = grid_size(kernel.nest, stage, launch.arguments);
    if (blocks == 0) return;
    const auto window_bytes = static_cast<uint64_t>(checked_->profile().window_bytes);
    std::vector<webgpu::Window> windows;
    for (const wgsl::Binding& binding : compiled.bindings) {
      const webgpu::Buffer& buffer = buffer_at(buffers[binding.buffer]);
      const uint64_t offset = binding.window * window_bytes;
      windows.push_back({&buffer, offset, std::min(buffer.bytes - offset, window_bytes)});
    }
    gpu_.dispatch(compiled.pipeline,
                  wgsl::uniform_words(kernel, stage, launch.arguments, launch.scalars, fault),
                  windows, wgsl::folded_grid(blocks + launch.surplus_blocks));
  }

  Gpu& gpu_;
  FaultWords& faults_;
  std::shared_ptr<const Checked> checked_;
  int64_t scratch_bytes_;
  mutable std::mutex mutex_;
  std::unique_ptr<Variants> variants_ = std::make_unique<Variants>();
};

const webgpu::Adapter& adapter_at(int ordinal) {
  const std::vector<webgpu::Adapter>& adapters = webgpu::adapters();
  if (std::cmp_less(ordinal, adapters.size())) return adapters[ordinal];
  if (adapters.empty()) {
    throw Error(ErrorKind::device,
                "webgpu: there is no adapter, since no Vulkan driver works on this machine.",
                "install the GPU's Vulkan driver, or without a GPU: sudo apt-get install "
                "mesa-vulkan-drivers");
  }
  throw Error(
      ErrorKind::device,
      fmt::format("webgpu: there is no adapter {}; this machine has {}.", ordinal, adapters.size()),
      "use a name that `samebits devices` lists.");
}

class WebGpuBackend final : public Backend {
 public:
  WebGpuBackend(int ordinal, std::string_view mode)
      : adapter_(adapter_at(ordinal)), gpu_(*new Gpu(adapter_)), faults_(gpu_) {
    if (mode != "portable") traits_ = traits_of(adapter_, *this);
    if (mode == "soft-float") traits_.floats = {};
    profile_ = webgpu_profile(traits_);
  }

  [[nodiscard]] const Profile& profile() const override { return profile_; }
  [[nodiscard]] std::string description() const override {
    return fmt::format("{}, {}: {}", adapter_.name, adapter_.driver, describe(traits_));
  }

  void* allocate(size_t bytes) override {
    // Shaders count a buffer's elements in 32 bits.
    const uint64_t most = std::min(adapter_.limits.buffer_bytes, uint64_t{1} << 32);
    if (bytes <= most) return gpu_.allocate(bytes).release();
    throw Error(ErrorKind::memory,
                fmt::format("webgpu: an array of about {} bytes is too large for the adapter, "
                            "whose buffers hold {}.",
                            bytes, most),
                R"(work on smaller pieces, or use the device "cpu" or "cuda".)");
  }
  void free(void* memory, size_t /*bytes*/) noexcept override {
    if (webgpu::library_if_usable() != nullptr) delete static_cast<webgpu::Buffer*>(memory);
  }
  uint32_t* allocate_fault_words(size_t count) override { return faults_.allocate(count); }
  void upload(void* memory, std::span<const std::byte> bytes) override {
    gpu_.upload(buffer_at(memory), bytes);
  }
  void download(std::span<std::byte> bytes, const void* memory) override {
    gpu_.download(bytes, buffer_at(memory));
  }

  std::unique_ptr<Executable> compile(const std::shared_ptr<const Checked>& checked) override {
    return std::make_unique<WebGpuExecutable>(gpu_, faults_, checked);
  }
  [[nodiscard]] std::string source(const Checked& checked) const override {
    return code_of(checked);
  }

  void flush() override { gpu_.flush(); }
  void synchronize() override {
    gpu_.synchronize();
    faults_.collect();
  }
  [[nodiscard]] bool is_synchronous() const override { return false; }

 private:
  const webgpu::Adapter& adapter_;
  Gpu& gpu_;
  FaultWords faults_;
  WebGpuTraits traits_;
  Profile profile_;
};

}  // namespace

void detail::suggest_wgpu_library(std::string path) { webgpu::suggest_library(std::move(path)); }

int webgpu_device_count() {
  return webgpu::library_if_usable() == nullptr ? 0 : static_cast<int>(webgpu::adapters().size());
}

std::unique_ptr<Backend> make_webgpu_backend(int ordinal, std::string_view mode) {
  if (const char* const chosen = std::getenv("SAMEBITS_WEBGPU"); mode.empty() && chosen != nullptr)
    mode = chosen;
  if (!mode.empty() && mode != "soft-float" && mode != "portable") {
    throw Error(ErrorKind::value,
                fmt::format("SAMEBITS_WEBGPU: there is no mode called \"{}\".", mode),
                R"(unset it, or set it to "soft-float" or "portable".)");
  }
  return std::make_unique<WebGpuBackend>(ordinal, mode);
}

}  // namespace samebits
