#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "check/checked.h"

namespace samebits {

struct Launch {
  std::span<void* const> buffers;  ///< The inputs, then the outputs.
  std::span<const int64_t> arguments;
  std::span<const Bits> scalars;
  void* scratch = nullptr;    ///< `scratch_bytes()` of device memory, with any content.
  uint32_t* fault = nullptr;  ///< From `allocate_fault_words`; null if the Nest has no `bound`.
};

/// A compiled kernel. Destroying it releases its code, once the launches under way have ended.
class Executable {
 public:
  virtual ~Executable() = default;
  /// Starts all the stages. Work on one back end runs in the order in which it was started.
  virtual void launch(const Launch& launch) const = 0;
  [[nodiscard]] virtual int64_t scratch_bytes() const = 0;
};

/// One device. Every member may be called from any thread, and reports failure by throwing Error.
class Backend {
 public:
  virtual ~Backend() = default;
  [[nodiscard]] virtual const Profile& profile() const = 0;
  [[nodiscard]] virtual std::string description() const = 0;

  /// A handle, or an address that is aligned to 64 bytes. Null if there is no room.
  virtual void* allocate(size_t bytes) = 0;
  /// Takes effect after the work under way.
  virtual void free(void* memory, size_t bytes) noexcept = 0;
  /// Zeroed words that kernels set and the host reads after `synchronize`. They are never freed.
  virtual uint32_t* allocate_fault_words(size_t count) = 0;
  /// Both copies are ordered with launches, and are done with the host's memory when they return.
  virtual void upload(void* memory, std::span<const std::byte> bytes) = 0;
  virtual void download(std::span<std::byte> bytes, const void* memory) = 0;

  virtual std::unique_ptr<Executable> compile(const std::shared_ptr<const Checked>& checked) = 0;
  /// The text of what `compile` makes.
  [[nodiscard]] virtual std::string source(const Checked& checked) const = 0;

  /// Starts the launches that a back end has gathered into a batch.
  virtual void flush() {}
  virtual void synchronize() = 0;
  /// Whether a launch has ended by the time that it returns.
  [[nodiscard]] virtual bool is_synchronous() const = 0;
};

/// `vector_bits` is 256, 512, or 0 for SAMEBITS_CPU, else the widest that this machine has.
/// `threads` is 0 for SAMEBITS_THREADS, else all the cores that the process may use.
std::unique_ptr<Backend> make_cpu_backend(int vector_bits, int threads);

/// Zero if there is no driver.
int cuda_device_count();
std::unique_ptr<Backend> make_cuda_backend(int ordinal);

/// Zero without wgpu-native or a driver.
int webgpu_device_count();
/// `mode` is "soft-float", "portable", or empty for SAMEBITS_WEBGPU.
std::unique_ptr<Backend> make_webgpu_backend(int ordinal, std::string_view mode = {});

/// Runs the schedules of any profile on the host, in the race-detecting Tile interpreter.
std::unique_ptr<Backend> make_simulator_backend(const Profile& profile);

}  // namespace samebits
