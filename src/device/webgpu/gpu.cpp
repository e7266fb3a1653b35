#include "device/webgpu/gpu.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <set>
#include <utility>

#include "device/webgpu/panics.h"

namespace samebits::webgpu {
namespace {

constexpr uint32_t kSubgroupFeature = 0x30021;
constexpr uint32_t kSuccess = 1;
constexpr uint64_t kMapRead = 0x1;
constexpr uint64_t kMapWrite = 0x2;
constexpr uint64_t kCopySource = 0x4;
constexpr uint64_t kCopyDestination = 0x8;
constexpr uint64_t kUniform = 0x40;
constexpr uint64_t kStorage = 0x80;

/// A batch's uniform words. Each dispatch's start at a multiple of 256 bytes.
constexpr size_t kBatchWords = 4096;
constexpr size_t kAlignedWords = 64;
constexpr size_t kBatchesUnderWay = 16;
constexpr size_t kTransferBytes = size_t{16} << 20;

size_t in_whole_words(size_t bytes) { return (bytes + 3) & ~size_t{3}; }

/// The library reports from within the call that fails.
struct Report {
  enum class Kind : uint8_t { none, invalid, memory, lost };
  Kind kind = Kind::none;
  std::array<char, 1024> message{};
};
constinit thread_local Report report;

void note(Report::Kind kind, Text message) {
  // The library calls both of these invalid use.
  if (message.view().find("Not enough memory") != std::string_view::npos)
    kind = Report::Kind::memory;
  if (message.view().find("device is lost") != std::string_view::npos) kind = Report::Kind::lost;
  if (report.kind != Report::Kind::none && kind != Report::Kind::lost) return;
  report = {kind};
  message.view().copy(report.message.data(), report.message.size() - 1);
}

/// A driver on the CPU crashes if its static destructors run while it works. A thread's own
/// destructors come before those, so a thread that has started work waits for it there.
struct WaitAtExit {
  std::set<Gpu*> gpus;

  WaitAtExit() = default;
  WaitAtExit(const WaitAtExit&) = delete;
  WaitAtExit& operator=(const WaitAtExit&) = delete;
  ~WaitAtExit() {
    has_waited = true;
    for (Gpu* const gpu : gpus) {
      try {
        gpu->synchronize();
      } catch (const Error&) {
        continue;  // It has failed, or belongs to a parent process, so no work is under way.
      }
    }
  }

  static constinit inline thread_local bool has_waited = false;
};

std::vector<Adapter> find_adapters() {
  constexpr uint64_t kVulkan = 1;
  constexpr uint64_t kNoDebugging = 1 << 2;  // Drops labels; zero would mean the defaults.
  constexpr uint32_t kCpu = 3;
  // Mesa's layer that looks for a display prints an error where there is none.
  if (std::getenv("XDG_RUNTIME_DIR") == nullptr) setenv("NODEVICE_SELECT", "1", 0);
  const Library& functions = library();
  const InstanceExtras extras{.back_ends = kVulkan, .flags = kNoDebugging};
  const InstanceDescriptor descriptor{.next = &extras};
  Handle instance = functions.create_instance(&descriptor);
  std::vector<Handle> handles(
      instance == nullptr ? 0 : functions.list_adapters(instance, nullptr, nullptr));
  if (!handles.empty()) functions.list_adapters(instance, nullptr, handles.data());
  std::vector<std::pair<uint32_t, Adapter>> ranked;
  for (Handle handle : handles) {
    AdapterInfo info;
    functions.adapter_info(handle, &info);
    Adapter adapter{handle,
                    std::string(info.device.view()),
                    std::string(info.driver_version.view()),
                    info.vendor,
                    info.model,
                    info.kind == kCpu,
                    functions.has_feature(handle, kSubgroupFeature) != 0};
    functions.adapter_limits(handle, &adapter.limits);
    ranked.emplace_back(adapter.is_cpu ? UINT32_MAX : info.kind, std::move(adapter));
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<uint32_t, Adapter>::first);
  std::vector<Adapter> found;
  found.reserve(ranked.size());
  for (auto& [rank, adapter] : ranked) found.push_back(std::move(adapter));
  return found;
}

}  // namespace

const std::vector<Adapter>& adapters() {
  library();
  static const auto* const found = new std::vector(find_adapters());
  return *found;
}

Gpu::Gpu(const Adapter& adapter)
    : library_(library()),
      encoder_(nullptr, library_.release_encoder),
      pass_(nullptr, library_.release_pass) {
  constexpr uint32_t kOutOfMemory = 3;
  const DeviceDescriptor descriptor{
      .feature_count = adapter.has_subgroups ? 1U : 0U,
      .features = &kSubgroupFeature,
      .limits = &adapter.limits,
      .on_loss = {.function = [](const Handle*, uint32_t, Text message, void*,
                                 void*) { note(Report::Kind::lost, message); }},
      .on_error = [](const Handle*, uint32_t type, Text message, void*, void*) {
        note(type == kOutOfMemory ? Report::Kind::memory : Report::Kind::invalid, message);
      }};
  const auto receive = [](uint32_t status, Handle device, Text message, void* state, void*) {
    *static_cast<Handle*>(state) = device;
    if (status != kSuccess) note(Report::Kind::lost, message);
  };
  library_.request_device(adapter.handle, &descriptor,
                          {.function = receive, .state = static_cast<void*>(&device_)});
  require("open the adapter", true);
  queue_ = library_.queue_of(device_);
  uniform_buffer_ = create_buffer(kBatchWords * sizeof(uint32_t), kUniform | kCopyDestination);
  inbound_ = create_buffer(kTransferBytes, kMapRead | kCopyDestination);
  outbound_ = create_buffer(kTransferBytes, kMapWrite | kCopySource);
  require("open the adapter", true);
}

void Gpu::require(std::string_view action, bool is_fatal) {
  const Report::Kind kind = std::exchange(report.kind, Report::Kind::none);
  if (kind == Report::Kind::none) return;
  std::string_view detail = report.message.data();
  detail = detail.substr(0, detail.find_last_not_of(" \n") + 1);
  const std::string cause =
      fmt::format("webgpu: could not {}: {}{}", action,
                  kind == Report::Kind::lost ? "the device is lost. " : "", detail);
  if (is_fatal || kind == Report::Kind::lost) failure_ = cause;
  if (kind == Report::Kind::memory) {
    throw Error(ErrorKind::memory, cause,
                "drop arrays that are no longer needed, or work in smaller batches.");
  }
  throw Error(
      ErrorKind::device, cause,
      kind == Report::Kind::lost
          ? "restart the process. If the system stops long GPU work, give it smaller pieces."
          : "update the Vulkan driver or use the device \"cpu\", and report this as a bug in "
            "samebits.");
}

std::unique_lock<std::mutex> Gpu::enter() {
  library();  // Throws after a fork, which may have left the mutex locked.
  std::unique_lock lock(mutex_);
  if (failure_.empty()) return lock;
  throw Error(ErrorKind::device,
              fmt::format("the device has failed, and its arrays are gone. {}", failure_),
              "restart the process, or go on with another device.");
}

std::unique_ptr<Buffer> Gpu::create_buffer(uint64_t bytes, uint64_t usage) {
  const BufferDescriptor descriptor{.usage = usage, .bytes = bytes};
  return std::make_unique<Buffer>(
      Owned(library_.create_buffer(device_, &descriptor), library_.release_buffer), bytes);
}

std::unique_ptr<Buffer> Gpu::allocate(uint64_t bytes) {
  const auto lock = enter();
  std::unique_ptr<Buffer> buffer = create_buffer(bytes, kStorage | kCopySource | kCopyDestination);
  if (report.kind == Report::Kind::memory) {
    report.kind = Report::Kind::none;
    return nullptr;
  }
  require("allocate an array", false);
  return buffer;
}

/// Returns once the device is done with the buffer.
std::byte* Gpu::map(const Buffer& staging, uint64_t mode, size_t bytes) {
  const auto receive = [](uint32_t status, Text, void* state, void*) {
    *static_cast<uint32_t*>(state) = status;
  };
  map_status_ = 0;
  library_.map(staging.handle.get(), mode, 0, bytes, {.function = receive, .state = &map_status_});
  require("copy an array", true);
  poll(true);
  if (map_status_ != kSuccess) note(Report::Kind::lost, {});
  require("copy an array", true);
  return static_cast<std::byte*>(library_.mapped_range(staging.handle.get(), 0, bytes));
}

void Gpu::upload(const Buffer& buffer, std::span<const std::byte> bytes) {
  // The library makes a copy of what it writes, and loses the device if it has no room for that.
  constexpr size_t kLongestWrite = size_t{64} << 10;
  const auto lock = enter();
  if (bytes.size() <= kLongestWrite) {
    // A write takes effect before the next batch, so the one that may use the buffer goes first.
    submit();
    std::vector<std::byte> words(bytes.begin(), bytes.end());
    words.resize(in_whole_words(words.size()));
    library_.write(queue_, buffer.handle.get(), 0, words.data(), words.size());
    require("copy an array", false);
    encoder();
    return;
  }
  for (size_t done = 0; done < bytes.size(); done += kTransferBytes) {
    const size_t length = std::min(bytes.size() - done, kTransferBytes);
    std::memcpy(map(*outbound_, kMapWrite, in_whole_words(length)), &bytes[done], length);
    library_.unmap(outbound_->handle.get());
    end_pass();
    library_.copy(encoder(), outbound_->handle.get(), 0, buffer.handle.get(), done,
                  in_whole_words(length));
    submit();
  }
}

void Gpu::download(std::span<std::byte> bytes, const Buffer& buffer) {
  const auto lock = enter();
  for (size_t done = 0; done < bytes.size(); done += kTransferBytes) {
    const size_t length = std::min(bytes.size() - done, kTransferBytes);
    end_pass();
    library_.copy(encoder(), buffer.handle.get(), done, inbound_->handle.get(), 0,
                  in_whole_words(length));
    submit();
    std::memcpy(&bytes[done], map(*inbound_, kMapRead, in_whole_words(length)), length);
    library_.unmap(inbound_->handle.get());
  }
}

void Gpu::copy(Window from, Window to) {
  const auto lock = enter();
  end_pass();
  library_.copy(encoder(), from.buffer->handle.get(), from.offset, to.buffer->handle.get(),
                to.offset, from.bytes);
  require("copy an array", true);
}

Pipeline Gpu::compile(const std::string& source, const std::vector<bool>& is_written) {
  enter().unlock();  // Shaders compile side by side.
  std::vector<LayoutEntry> entries{{.type = static_cast<uint32_t>(BindingType::uniform)}};
  for (const bool written : is_written) {
    entries.push_back(
        {.binding = static_cast<uint32_t>(entries.size()),
         .type = static_cast<uint32_t>(written ? BindingType::written : BindingType::read)});
  }
  const LayoutDescriptor of_group{.count = entries.size(), .entries = entries.data()};
  Owned layout(library_.create_group_layout(device_, &of_group), library_.release_group_layout);
  Handle group = layout.get();
  const LayoutDescriptor of_pipeline{.count = 1, .entries = static_cast<const void*>(&group)};
  const Owned whole(library_.create_pipeline_layout(device_, &of_pipeline),
                    library_.release_pipeline_layout);
  // The checker has shown that accesses are in bounds and loops end, so the library need not.
  const ShaderSource text{.code = {source.data(), source.size()}};
  const ShaderDescriptor of_shader{.source = &text};
  const Owned shader(library_.create_shader(device_, &of_shader, 0), library_.release_shader);
  const PipelineDescriptor descriptor{
      .layout = whole.get(), .shader = shader.get(), .entry = {"main", 4}};
  Owned pipeline(library_.create_pipeline(device_, &descriptor), library_.release_pipeline);
  const std::scoped_lock lock(mutex_);
  require("compile a kernel", false);
  return {std::move(layout), std::move(pipeline)};
}

Handle Gpu::encoder() {
  if (!encoder_) encoder_.reset(library_.create_encoder(device_, nullptr));
  return encoder_.get();
}

void Gpu::end_pass() {
  if (pass_) library_.end_pass(pass_.get());
  pass_.reset();
}

void Gpu::dispatch(const Pipeline& pipeline, std::span<const uint32_t> uniforms,
                   std::span<const Window> windows, std::array<uint32_t, 2> grid) {
  const auto lock = enter();
  if (uniforms_.size() + uniforms.size() > kBatchWords) submit();
  std::vector<GroupEntry> entries{{.buffer = uniform_buffer_->handle.get(),
                                   .offset = uniforms_.size() * sizeof(uint32_t),
                                   .bytes = uniforms.size_bytes()}};
  for (const auto& [buffer, offset, bytes] : windows) {
    entries.push_back(
        {nullptr, static_cast<uint32_t>(entries.size()), buffer->handle.get(), offset, bytes});
  }
  const GroupDescriptor descriptor{
      .layout = pipeline.layout.get(), .count = entries.size(), .entries = entries.data()};
  const Owned group(library_.create_group(device_, &descriptor), library_.release_group);
  require("bind a kernel's arrays", false);
  uniforms_.insert(uniforms_.end(), uniforms.begin(), uniforms.end());
  uniforms_.resize((uniforms_.size() + kAlignedWords - 1) / kAlignedWords * kAlignedWords);
  if (!pass_) pass_.reset(library_.begin_pass(encoder(), nullptr));
  library_.set_pipeline(pass_.get(), pipeline.handle.get());
  library_.set_group(pass_.get(), 0, group.get(), 0, nullptr);
  library_.dispatch(pass_.get(), grid[0], grid[1], 1);
  require("launch a kernel", true);
}

/// The library ends the process if it is given invalid commands, so each step is looked at first.
void Gpu::submit() {
  if (!encoder_) return;
  end_pass();
  const Owned commands(library_.finish(encoder_.get(), nullptr), library_.release_commands);
  encoder_.reset();
  if (!uniforms_.empty()) {
    library_.write(queue_, uniform_buffer_->handle.get(), 0, uniforms_.data(),
                   uniforms_.size() * sizeof(uint32_t));
    uniforms_.clear();
  }
  require("launch a batch of kernels", true);
  if (!WaitAtExit::has_waited) {
    thread_local WaitAtExit at_exit;
    at_exit.gpus.insert(this);
  }
  Handle batch = commands.get();
  uint64_t number = 0;
  if (!survives([&] { number = library_.submit(queue_, 1, &batch); })) note(Report::Kind::lost, {});
  require("launch a batch of kernels", true);
  under_way_.push_back(number);
  const auto on_end = [](uint32_t, Text, void* batches, void*) {
    static_cast<Batches*>(batches)->pop_front();
  };
  library_.when_done(queue_, {.function = on_end, .state = &under_way_});
  if (under_way_.size() > kBatchesUnderWay) {
    const uint64_t oldest = under_way_.front();
    poll(true, &oldest);
  }
}

void Gpu::poll(bool waits, const uint64_t* batch) {
  if (!survives([&] { library_.poll(device_, waits ? 1 : 0, batch); }))
    note(Report::Kind::lost, {});
  require("wait for the device", true);
}

void Gpu::flush() {
  const auto lock = enter();
  if (!under_way_.empty()) poll(false);
  if (under_way_.empty()) submit();
}

void Gpu::synchronize() {
  const auto lock = enter();
  submit();
  poll(true);
}

void Gpu::destroy() {
  const auto lock = enter();
  library_.destroy_device(device_);
}

}  // namespace samebits::webgpu
