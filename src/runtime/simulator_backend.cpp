#include <atomic>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "emit/ptx/ptx.h"
#include "interp/tile_interpreter.h"
#include "runtime/backend.h"
#include "tile/text.h"

namespace samebits {
namespace {

constexpr size_t kAlignment = 64;

/// Host memory that remembers its sizes, so that the interpreter can tell where a buffer ends.
class Heap {
 public:
  std::byte* allocate(size_t bytes) {
    if (bytes > SIZE_MAX / 2) return nullptr;
    const size_t rounded = ((bytes / kAlignment) + 1) * kAlignment;
    auto* const memory = static_cast<std::byte*>(std::aligned_alloc(kAlignment, rounded));
    const std::scoped_lock lock(mutex_);
    if (memory != nullptr) sizes_[memory] = bytes;
    return memory;
  }

  void free(std::byte* memory) {
    const std::scoped_lock lock(mutex_);
    sizes_.erase(memory);
    std::free(memory);
  }

  /// From `memory` to the end of its allocation.
  std::span<std::byte> rest_of(std::byte* memory) {
    const std::scoped_lock lock(mutex_);
    auto allocation = sizes_.upper_bound(memory);
    expect(allocation != sizes_.begin(), "a buffer is this device's memory");
    --allocation;
    std::byte* const end = allocation->first + allocation->second;
    expect(std::less_equal{}(memory, end), "a buffer is this device's memory");
    return {memory, end};
  }

 private:
  std::mutex mutex_;
  std::map<std::byte*, size_t> sizes_;
};

class SimulatedKernel final : public Executable {
 public:
  SimulatedKernel(std::shared_ptr<const Checked> checked, std::shared_ptr<Heap> heap)
      : checked_(std::move(checked)), heap_(std::move(heap)) {}

  void launch(const Launch& launch) const override {
    std::vector<std::span<std::byte>> buffers;
    for (void* const buffer : launch.buffers) {
      expect(reinterpret_cast<uintptr_t>(buffer) % kAlignment == 0, "a buffer is aligned");
      buffers.push_back(heap_->rest_of(static_cast<std::byte*>(buffer)));
    }
    if (simulate(checked_->kernel(), checked_->profile(),
                 {buffers, launch.arguments, launch.scalars})) {
      expect(launch.fault != nullptr, "a kernel with a bound has a fault word");
      std::atomic_ref(*launch.fault).store(1);
    }
  }

  /// The interpreter keeps its own, with each cell's history.
  [[nodiscard]] int64_t scratch_bytes() const override { return 0; }

 private:
  std::shared_ptr<const Checked> checked_;
  std::shared_ptr<Heap> heap_;
};

class SimulatorBackend final : public Backend {
 public:
  explicit SimulatorBackend(Profile profile) : profile_(std::move(profile)) {}

  [[nodiscard]] const Profile& profile() const override { return profile_; }
  [[nodiscard]] std::string description() const override {
    return profile_.name + " in the Tile interpreter";
  }

  void* allocate(size_t bytes) override { return heap_->allocate(bytes); }
  void free(void* memory, size_t /*bytes*/) noexcept override {
    heap_->free(static_cast<std::byte*>(memory));
  }

  uint32_t* allocate_fault_words(size_t count) override {
    const std::scoped_lock lock(mutex_);
    return fault_words_.emplace_back(count).data();
  }

  void upload(void* memory, std::span<const std::byte> bytes) override {
    if (!bytes.empty()) std::memcpy(memory, bytes.data(), bytes.size());
  }
  void download(std::span<std::byte> bytes, const void* memory) override {
    if (!bytes.empty()) std::memcpy(bytes.data(), memory, bytes.size());
  }

  std::unique_ptr<Executable> compile(const std::shared_ptr<const Checked>& checked) override {
    return std::make_unique<SimulatedKernel>(checked, heap_);
  }
  [[nodiscard]] std::string source(const Checked& checked) const override {
    return profile_.target == Target::cuda ? emit_ptx(checked) : to_text(checked.kernel());
  }

  void synchronize() override {}
  [[nodiscard]] bool is_synchronous() const override { return true; }
  [[nodiscard]] bool has_addresses() const override { return true; }

 private:
  Profile profile_;
  std::shared_ptr<Heap> heap_ = std::make_shared<Heap>();
  std::mutex mutex_;
  std::deque<std::vector<uint32_t>> fault_words_;
};

}  // namespace

std::unique_ptr<Backend> make_simulator_backend(const Profile& profile) {
  return std::make_unique<SimulatorBackend>(profile);
}

}  // namespace samebits
