#pragma once

#include <samebits/device.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

/// What a device must do. Only the authors of back ends need this.
namespace samebits {

/// All that the compiler knows about a device. A back end takes that of a built-in one.
struct Profile;
/// A kernel that has passed the checker.
class Checked;

/// The kernel's Tile program. Its form may change with any version.
std::string tile_text(const Checked& checked);

struct Launch {
  std::span<void* const> buffers;  ///< The inputs, then the outputs.
  std::span<const int64_t> arguments;
  std::span<const uint64_t> scalars;
  void* scratch = nullptr;    ///< `scratch_bytes()` of device memory, with any content.
  uint32_t* fault = nullptr;  ///< From `allocate_fault_words`; null if no index comes from data.
  /// How many blocks a GPU starts in each stage beyond those that have work.
  int64_t surplus_blocks = 0;
};

/// A compiled kernel. Destroying it releases its code, once the launches under way have ended.
class Executable {
 public:
  virtual ~Executable() = default;
  /// Starts all the stages. Work on one back end runs in the order in which it was started.
  virtual void launch(const Launch& launch) const = 0;
  [[nodiscard]] virtual int64_t scratch_bytes() const = 0;
};

/// Kernels that are launched in one order again and again, with the same `arguments`.
class Sequence {
 public:
  virtual ~Sequence() = default;
  /// One for each kernel. Calls do not overlap.
  virtual void launch(std::span<const Launch> launches) = 0;
};

/// The queues of other libraries, as embed.h describes them.
class Streams {
 public:
  virtual ~Streams() = default;
  /// Nothing stands for the back end's own.
  virtual void use(std::optional<void*> stream) = 0;
  virtual void wait_for(void* stream) = 0;
  virtual void make_wait(void* stream) = 0;
  virtual void wait_for_all() = 0;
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
  /// Whether `allocate` gives addresses, so that a buffer may start within a block of memory.
  [[nodiscard]] virtual bool has_addresses() const { return false; }
  /// Null unless a Sequence starts faster than its kernels one by one. They outlive it.
  virtual std::unique_ptr<Sequence> make_sequence(std::span<const Executable* const> /*kernels*/) {
    return nullptr;
  }
  virtual Streams* streams() { return nullptr; }
};

/// A new back end of the kind that a Device of that name has. That of "reference" runs kernels in
/// the Tile interpreter, in host memory.
std::unique_ptr<Backend> make_backend(std::string_view name);

/// Makes a device of a back end, under a name that is not taken. It lives until the process ends.
Device add_device(std::string name, std::unique_ptr<Backend> backend);

}  // namespace samebits
