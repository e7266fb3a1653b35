#include "device/cuda/gpu.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace samebits::cuda {
namespace {

// Values of the driver's enumerations.
constexpr int kMultiprocessorCount = 16;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;
constexpr int kMostSharedBytesPerBlock = 97;
constexpr int kFunctionDynamicSharedBytes = 8;
constexpr int kFunctionSharedPercent = 9;
constexpr int kJitErrorLog = 5;
constexpr int kJitErrorLogBytes = 6;
constexpr unsigned kNonBlockingStream = 1;
constexpr unsigned kPortableAndMapped = 3;

Properties properties_of(int device) {
  const auto attribute = [&](int which) {
    int value = 0;
    require(driver().device_attribute(&value, which, device), "query the GPU");
    return value;
  };
  std::array<char, 256> name{};
  require(driver().device_name(name.data(), name.size() - 1, device), "query the GPU");
  return {.name = name.data(),
          .capability = (10 * attribute(kCapabilityMajor)) + attribute(kCapabilityMinor),
          .multiprocessors = attribute(kMultiprocessorCount),
          .shared_bytes = attribute(kMostSharedBytesPerBlock)};
}

KernelNode node_for(const Function& function, int64_t blocks, void** parameters) {
  expect(blocks > 0 && blocks <= INT32_MAX, "a launch fits the hardware's grid");
  return {function.handle,
          {static_cast<unsigned>(blocks), 1, 1},
          {function.threads, 1, 1},
          function.shared_bytes,
          parameters};
}

}  // namespace

/// Makes the GPU's context this thread's current one until the end of the scope.
class Gpu::Current {
 public:
  explicit Current(const Gpu& gpu) : driver_(driver()) {
    require(driver_.push_context(gpu.context_.get()), "enter the GPU's context");
  }
  ~Current() {
    ContextHandle popped = nullptr;
    driver_.pop_context(&popped);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;

  const Driver* operator->() const { return &driver_; }

 private:
  const Driver& driver_;
};

template <typename Release>
void Gpu::release_when_idle(Release release) const noexcept {
  const Driver* usable = driver_if_usable();
  if (usable == nullptr || usable->push_context(context_.get()) != kSuccess) return;
  if (usable->synchronize_stream(stream_) == kSuccess) release(*usable);
  ContextHandle popped = nullptr;
  usable->pop_context(&popped);
}

int gpu_count() {
  const Driver* usable = driver_if_usable();
  int count = 0;
  return usable != nullptr && usable->device_count(&count) == kSuccess ? count : 0;
}

Gpu::Gpu(int ordinal) {
  const Driver& api = driver();
  if (ordinal < 0 || ordinal >= gpu_count()) {
    throw Error(ErrorKind::device,
                fmt::format("cuda: there is no GPU {}; the driver sees {}.", ordinal, gpu_count()),
                "name one of the devices that devices() lists.");
  }
  int device = 0;
  require(api.device(&device, ordinal), "find the GPU");
  properties_ = properties_of(device);

  ContextHandle context = nullptr;
  require(api.retain_primary_context(&context, device), "open the GPU");
  context_.reset(context, [device](ContextHandle) {
    if (const Driver* usable = driver_if_usable()) usable->release_primary_context(device);
  });
  StreamHandle stream = nullptr;
  require(Current(*this)->create_stream(&stream, kNonBlockingStream), "create a stream");
  stream_ = stream;
  own_stream_.reset(stream, [](StreamHandle handle) {
    if (const Driver* usable = driver_if_usable()) usable->destroy_stream(handle);
  });
}

void* Gpu::allocate(size_t bytes) const {
  void* memory = nullptr;
  const Status status = Current(*this)->allocate(&memory, std::max<size_t>(bytes, 1));
  if (status == kOutOfMemory) return nullptr;
  require(status, "allocate memory");
  return memory;
}

void Gpu::free(void* memory) const noexcept {
  if (memory != nullptr) release_when_idle([&](const Driver& api) { api.free(memory); });
}

void* Gpu::allocate_mapped(size_t bytes) const {
  void* memory = nullptr;
  require(Current(*this)->allocate_host(&memory, std::max<size_t>(bytes, 1), kPortableAndMapped),
          "pin host memory");
  return std::memset(memory, 0, bytes);
}

void Gpu::upload(void* memory, std::span<const std::byte> bytes) const {
  if (bytes.empty()) return;
  require(Current(*this)->upload(memory, bytes.data(), bytes.size(), stream_), "copy to the GPU");
  synchronize();
}

void Gpu::download(std::span<std::byte> bytes, const void* memory) const {
  if (!bytes.empty()) {
    require(Current(*this)->download(bytes.data(), memory, bytes.size(), stream_),
            "copy from the GPU");
  }
  synchronize();
}

void Gpu::fill_with_zeros(void* memory, size_t bytes) const {
  require(Current(*this)->fill(memory, 0, bytes, stream_), "clear memory");
}

void Gpu::describe(const TiledArray& array, void* map) const {
  constexpr int kSwizzle128 = 3;
  constexpr int kPromote256 = 3;
  const int unsigned_type = array.element_bytes == 2 ? 1 : 2;
  alignas(64) std::array<std::byte, 128> encoded{};
  const Current api(*this);
  require(array.slides == 0
              ? api->encode_tensor_map(encoded.data(), unsigned_type, array.rank, array.memory,
                                       array.extents.data(), &array.strides[1], array.box.data(),
                                       array.steps.data(), 0, kSwizzle128, kPromote256, 0)
              : api->encode_window_map(encoded.data(), unsigned_type, array.rank, array.memory,
                                       array.extents.data(), &array.strides[1], array.first.data(),
                                       array.overhang.data(), array.box[0], array.box[1],
                                       array.steps.data(), 0, kSwizzle128, kPromote256, 0),
          "describe an array to the copy engine");
  std::memcpy(map, encoded.data(), encoded.size());
}

void Gpu::launch(const Function& function, int64_t blocks, void* parameter) const {
  const KernelNode kernel = node_for(function, blocks, &parameter);
  const EarlyStart early;
  const LaunchConfiguration configuration{
      kernel.blocks, kernel.threads, kernel.shared_bytes,
      stream_,       &early,         function.starts_early ? 1U : 0U};
  require(Current(*this)->launch(&configuration, function.handle, &parameter, nullptr),
          "launch a kernel");
}

void Gpu::synchronize() const {
  require(Current(*this)->synchronize_stream(stream_), "finish the work under way");
}

void Gpu::synchronize_all_streams() const {
  require(Current(*this)->synchronize_context(), "finish the work of all streams");
}

void Gpu::use_stream(std::optional<StreamHandle> stream) {
  StreamHandle next = stream.value_or(own_stream_.get());
  order(stream_, next);
  stream_ = next;
}

void Gpu::order(StreamHandle ahead, StreamHandle waiting) const {
  constexpr unsigned kWithoutTiming = 2;
  if (ahead == waiting) return;
  const Current api(*this);
  EventHandle event = nullptr;
  require(api->create_event(&event, kWithoutTiming), "order two streams");
  Status status = api->record_event(event, ahead);
  if (status == kSuccess) status = api->wait_for_event(waiting, event, 0);
  api->destroy_event(event);
  require(status, "order two streams");
}

Module::Module(std::shared_ptr<const Gpu> gpu, const std::string& ptx) : gpu_(std::move(gpu)) {
  options_ = {kJitErrorLog, kJitErrorLogBytes};
  values_ = {log_.data(), std::bit_cast<void*>(log_.size() - 1)};
  const Gpu::Current api(*gpu_);
  Status status = api->load_library(&library_, ptx.c_str(), options_.data(), values_.data(),
                                    options_.size(), nullptr, nullptr, 0);
  if (status == kSuccess) {
    status = api->find_module(&handle_, library_);
    if (status != kSuccess) api->unload_library(library_);
  }
  require(status, "compile a kernel", log_.data());
}

Module::~Module() {
  gpu_->release_when_idle([&](const Driver& api) { api.unload_library(library_); });
}

Function Module::function(const std::string& name, int64_t threads, int64_t shared_bytes,
                          bool starts_early) const {
  const Gpu::Current api(*gpu_);
  Function function{.threads = static_cast<unsigned>(threads),
                    .shared_bytes = static_cast<unsigned>(shared_bytes),
                    .starts_early = starts_early};
  require(api->find_function(&function.handle, handle_, name.c_str()), "load a kernel");
  require(api->set_function_attribute(function.handle, kFunctionDynamicSharedBytes,
                                      static_cast<int>(shared_bytes)),
          "reserve a kernel's shared memory");
  // Kernels share a multiprocessor only if they divide its cache alike. Otherwise the blocks of
  // the later one crowd into the first few that fall idle.
  if (starts_early) {
    require(api->set_function_attribute(function.handle, kFunctionSharedPercent, 100),
            "reserve a kernel's shared memory");
  }
  return function;
}

LaunchGraph::LaunchGraph(std::shared_ptr<const Gpu> gpu) : gpu_(std::move(gpu)) {
  require(Gpu::Current(*gpu_)->create_graph(&graph_, 0), "create a graph");
}

LaunchGraph::~LaunchGraph() {
  gpu_->release_when_idle([&](const Driver& api) {
    if (instance_ != nullptr) api.destroy_instance(instance_);
    api.destroy_graph(graph_);
  });
}

void LaunchGraph::add_zero_fill(void* memory, size_t bytes) {
  const FillNode fill{.memory = memory, .width = bytes};
  NodeHandle before = last_;
  require(Gpu::Current(*gpu_)->add_fill_node(&last_, graph_, &before, before == nullptr ? 0 : 1,
                                             &fill, gpu_->context_.get()),
          "add to a graph");
  ends_in_launch_ = false;
}

NodeHandle LaunchGraph::add_launch(const Function& function, int64_t blocks, void* parameter) {
  const KernelNode kernel = node_for(function, blocks, &parameter);
  NodeHandle before = last_;
  const Gpu::Current api(*gpu_);
  const bool is_early = function.starts_early && ends_in_launch_ && api->add_edges != nullptr;
  require(
      api->add_kernel_node(&last_, graph_, &before, before == nullptr || is_early ? 0 : 1, &kernel),
      "add to a graph");
  const EarlyEdge edge;
  if (is_early) require(api->add_edges(graph_, &before, &last_, &edge, 1), "add to a graph");
  ends_in_launch_ = true;
  return last_;
}

void LaunchGraph::update(NodeHandle node, const Function& function, int64_t blocks,
                         void* parameter) {
  const KernelNode kernel = node_for(function, blocks, &parameter);
  require(Gpu::Current(*gpu_)->set_kernel_node(instance_, node, &kernel), "update a graph");
}

void LaunchGraph::launch() {
  const Gpu::Current api(*gpu_);
  if (instance_ == nullptr) require(api->instantiate(&instance_, graph_, 0), "prepare a graph");
  require(api->launch_instance(instance_, gpu_->stream_), "launch a graph");
}

}  // namespace samebits::cuda
