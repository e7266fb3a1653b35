#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "device/webgpu/library.h"

namespace samebits::webgpu {

struct Adapter {
  Handle handle = nullptr;
  std::string name;
  std::string driver;
  uint32_t vendor = 0;
  uint32_t model = 0;
  bool is_cpu = false;
  bool has_subgroups = false;
  Limits limits;
};

/// Those on Vulkan: discrete GPUs first and CPUs last. Throws as `library` does.
const std::vector<Adapter>& adapters();

struct Buffer {
  Owned handle;
  uint64_t bytes = 0;
};

struct Window {
  const Buffer* buffer = nullptr;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

struct Pipeline {
  Owned layout;
  Owned handle;
};

/// One device and its queue. It must live until the process ends. Every member may be called from
/// any thread.
///
/// Dispatches gather in a batch until something needs them started. A batch that fails may have
/// left any of its outputs unwritten, so from then on every call throws, as after the device is
/// lost.
class Gpu {
 public:
  explicit Gpu(const Adapter& adapter);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  /// Null if there is no room. The size is a multiple of 16.
  std::unique_ptr<Buffer> allocate(uint64_t bytes);
  void upload(const Buffer& buffer, std::span<const std::byte> bytes);
  void download(std::span<std::byte> bytes, const Buffer& buffer);

  /// Both windows have one size.
  void copy(Window from, Window to);

  /// Binding 0 is uniform, and `is_written` has an entry for each that follows.
  Pipeline compile(const std::string& source, const std::vector<bool>& is_written);
  void dispatch(const Pipeline& pipeline, std::span<const uint32_t> uniforms,
                std::span<const Window> windows, std::array<uint32_t, 2> grid);

  /// Starts the batch if the device is idle. Otherwise it may as well grow, since each costs a
  /// pause.
  void flush();
  void synchronize();
  /// Loses the device.
  void destroy();

 private:
  using Batches = std::deque<uint64_t>;

  std::unique_lock<std::mutex> enter();
  std::unique_ptr<Buffer> create_buffer(uint64_t bytes, uint64_t usage);
  Handle encoder();
  void end_pass();
  void submit();
  void poll(bool waits, const uint64_t* batch = nullptr);
  std::byte* map(const Buffer& staging, uint64_t mode, size_t bytes);

  /// Throws if the calls since the last one failed.
  void require(std::string_view action, bool is_fatal);

  const Library& library_;

  Handle device_ = nullptr;
  Handle queue_ = nullptr;
  std::mutex mutex_;
  std::string failure_;
  std::unique_ptr<Buffer> uniform_buffer_;
  std::unique_ptr<Buffer> inbound_;
  std::unique_ptr<Buffer> outbound_;
  std::vector<uint32_t> uniforms_;
  Owned encoder_;
  Owned pass_;
  // Callbacks change these, from within calls that hold the mutex.
  Batches under_way_;
  uint32_t map_status_ = 0;
};

}  // namespace samebits::webgpu
