#include <fmt/core.h>
#include <samebits/error.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"
#include "device/cuda/gpu.h"
#include "emit/ptx/layout.h"
#include "emit/ptx/overlap.h"
#include "emit/ptx/ptx.h"
#include "runtime/backend.h"
#include "runtime/cuda_loader.h"

namespace samebits {
namespace {

using cuda::Gpu;

uint64_t address_of(const void* memory) { return std::bit_cast<uint64_t>(memory); }

/// The counter and cells of ticketed stages. Their size follows the grid, which is known only at
/// launch, and stages run one after another, so all the kernels of a GPU share one buffer.
class TicketMemory {
 public:
  explicit TicketMemory(std::shared_ptr<const Gpu> gpu) : gpu_(std::move(gpu)) {}
  ~TicketMemory() { gpu_->free(memory_); }
  TicketMemory(const TicketMemory&) = delete;
  TicketMemory& operator=(const TicketMemory&) = delete;

  /// Calls `launch` with `bytes` of zeros, which stay its own until its work has ended.
  template <typename Start>
  void lend(size_t bytes, Start launch) {
    cuda::driver();  // Throws after a fork, which may have left the mutex locked.
    const std::scoped_lock lock(mutex_);
    if (bytes > capacity_) grow(bytes);
    gpu_->fill_with_zeros(memory_, bytes);
    launch(memory_);
  }

 private:
  void grow(size_t bytes) {
    constexpr size_t kLeastCapacity = size_t{1} << 20;
    const size_t capacity = std::bit_ceil(std::max(bytes, kLeastCapacity));
    void* larger = gpu_->allocate(capacity);
    if (larger == nullptr) cuda::require(cuda::kOutOfMemory, "allocate the cells of a scan");
    gpu_->free(std::exchange(memory_, larger));
    capacity_ = capacity;
  }

  std::shared_ptr<const Gpu> gpu_;
  std::mutex mutex_;
  void* memory_ = nullptr;
  size_t capacity_ = 0;
};

class CudaExecutable final : public LateExecutable {
 public:
  CudaExecutable(std::shared_ptr<const Gpu> gpu, std::shared_ptr<TicketMemory> tickets,
                 std::shared_ptr<CudaLoader> loader, std::shared_ptr<const Checked> checked)
      : gpu_(std::move(gpu)),
        tickets_(std::move(tickets)),
        loader_(std::move(loader)),
        checked_(std::move(checked)),
        layout_(ptx::lay_out(checked_->kernel())),
        code_(loader_->add(emit_ptx(*checked_))) {}

  void load() const override {
    if (is_loaded_) return;
    const auto lock = loading_.enter();
    if (is_loaded_) return;
    const cuda::Module& module = loader_->load(*code_);
    functions_.clear();
    const Kernel& kernel = checked_->kernel();
    for (size_t i = 0; i < kernel.stages.size(); ++i) {
      const ptx::StageLayout& stage = layout_.stages[i];
      const bool is_early =
          ptx::starts_early(kernel, kernel.stages[i], checked_->profile().architecture);
      functions_.push_back(
          module.function(stage.entry, stage.threads, stage.shared_bytes, is_early));
    }
    is_loaded_ = true;
  }

  /// One stage of a launch. If it has tickets, their address is still to be filled in.
  struct Start {
    const cuda::Function& function;
    int64_t blocks;
    uint64_t* slots;
    size_t ticket_bytes;
    uint64_t& tickets;
  };

  template <typename Visit>
  void for_each_start(const Launch& launch, Visit visit) const {
    load();
    std::vector<uint64_t> slots;
    fill_slots(launch, slots);
    const Kernel& kernel = checked_->kernel();
    for (size_t i = 0; i < kernel.stages.size(); ++i) {
      const ptx::StageLayout& stage = layout_.stages[i];
      const int64_t blocks = block_count(kernel.stages[i], stage.cluster, launch);
      if (blocks == 0) continue;
      slots.resize(stage.parameter_bytes / sizeof(uint64_t));
      for (const ptx::TensorMap& map : stage.maps) {
        const Expression& load =
            kernel.nest.expressions[kernel.stages[i].instructions[map.fetch].expression];
        gpu_->describe(tiled_array(load, map, launch), &slots[map.offset / sizeof(uint64_t)]);
      }
      const int64_t ticket_bytes = kernel.stages[i].ticketed ? ptx::ticket_bytes(stage, blocks) : 0;
      visit(Start{functions_[i], blocks, slots.data(), static_cast<size_t>(ticket_bytes),
                  slots[layout_.slots.tickets]});
    }
  }

  void launch(const Launch& launch) const override {
    for_each_start(launch, [&](const Start& stage) {
      const auto start = [&](const void* tickets) {
        stage.tickets = address_of(tickets);
        gpu_->launch(stage.function, stage.blocks, stage.slots);
      };
      stage.ticket_bytes > 0 ? tickets_->lend(stage.ticket_bytes, start) : start(nullptr);
    });
  }

  void fill_slots(const Launch& launch, std::vector<uint64_t>& slots) const {
    const ptx::Slots& at = layout_.slots;
    expect(launch.buffers.size() == at.arguments &&
               launch.arguments.size() == at.scalars - at.arguments &&
               launch.scalars.size() == at.scratch - at.scalars,
           "a launch has its kernel's buffers, sizes and scalars");
    slots.resize(at.count);
    std::ranges::transform(launch.buffers, slots.begin(), address_of);
    std::ranges::copy(launch.arguments, slots.begin() + at.arguments);
    std::ranges::copy(launch.scalars, slots.begin() + at.scalars);
    slots[at.scratch] = address_of(launch.scratch);
    slots[at.fault] = address_of(launch.fault);
  }

  [[nodiscard]] int64_t scratch_bytes() const override { return layout_.scratch_bytes; }

 private:
  [[nodiscard]] int64_t block_count(const Stage& stage, int64_t cluster,
                                    const Launch& launch) const {
    const int64_t all = grid_size(checked_->kernel().nest, stage, launch.arguments);
    const int64_t resident =
        int64_t{gpu_->properties().multiprocessors} * std::max(stage.resident_blocks, 1);
    return cluster * (stage.persistent ? std::min(all, std::max<int64_t>(resident / cluster, 1))
                                       : all + launch.surplus_blocks);
  }

  static cuda::TiledArray tiled_array(const Expression& load, const ptx::TensorMap& map,
                                      const Launch& launch) {
    const auto number = [&](Size size) {
      return static_cast<uint64_t>(value_of(size, launch.arguments));
    };
    const size_t size = size_of(load.dtype);
    cuda::TiledArray array{
        static_cast<const std::byte*>(launch.buffers[load.slot]) + (number(map.array.start) * size),
        size};
    for (const FetchedArray::Side& side : map.array.sides) {
      array.extents.at(array.rank) =
          std::max<int64_t>(value_of(side.extent, launch.arguments) + side.beyond, 1);
      array.strides.at(array.rank) = number(side.stride) * size;
      array.box.at(array.rank) = map.box[array.rank];
      ++array.rank;
    }
    for (const FetchedArray::Slide& slide : map.array.slides) {
      array.first.at(array.slides) = static_cast<int>(slide.first);
      array.overhang.at(array.slides) = static_cast<int>(slide.overhang);
      array.steps.at(++array.slides) = slide.step;
    }
    return array;
  }

  std::shared_ptr<const Gpu> gpu_;
  std::shared_ptr<TicketMemory> tickets_;
  std::shared_ptr<CudaLoader> loader_;
  std::shared_ptr<const Checked> checked_;
  ptx::Layout layout_;
  std::shared_ptr<CudaLoader::Unit> code_;
  mutable Gate loading_;
  mutable std::atomic<bool> is_loaded_ = false;  ///< From then on `functions_` does not change.
  mutable std::vector<cuda::Function> functions_;
};

/// A CUDA graph. Only the nodes whose addresses or scalars have changed are told again.
class CudaSequence final : public Sequence {
 public:
  CudaSequence(std::shared_ptr<const Gpu> gpu, std::span<const Executable* const> kernels)
      : gpu_(std::move(gpu)), tickets_(gpu_) {
    for (const Executable* kernel : kernels) {
      steps_.push_back({&dynamic_cast<const CudaExecutable&>(*kernel)});
    }
  }

  void launch(std::span<const Launch> launches) override try {
    const bool is_new = !graph_;
    if (is_new) start_graph(launches);
    std::vector<uint64_t> slots;
    for (size_t i = 0; i < steps_.size(); ++i) {
      Step& step = steps_[i];
      step.kernel->fill_slots(launches[i], slots);
      if (!is_new && slots == step.slots) continue;
      step.slots = slots;
      if (is_new) step.nodes.clear();
      size_t stage = 0;
      step.kernel->for_each_start(launches[i], [&](const CudaExecutable::Start& start) {
        start.tickets = address_of(ticket_memory_);
        if (!is_new) {
          graph_->update(step.nodes[stage++], start.function, start.blocks, start.slots);
          return;
        }
        if (start.ticket_bytes > 0) graph_->add_zero_fill(ticket_memory_, start.ticket_bytes);
        step.nodes.push_back(graph_->add_launch(start.function, start.blocks, start.slots));
      });
    }
    graph_->launch();
  } catch (...) {
    graph_.reset();
    throw;
  }

 private:
  struct Step {
    const CudaExecutable* kernel;
    std::vector<uint64_t> slots;  ///< Those that its nodes have.
    std::vector<cuda::NodeHandle> nodes;
  };

  /// The graph has tickets of its own, since the shared ones move when they grow.
  void start_graph(std::span<const Launch> launches) {
    size_t bytes = 0;
    for (size_t i = 0; i < steps_.size(); ++i) {
      steps_[i].kernel->for_each_start(launches[i], [&](const CudaExecutable::Start& start) {
        bytes = std::max(bytes, start.ticket_bytes);
      });
    }
    if (bytes > 0) tickets_.lend(bytes, [&](void* memory) { ticket_memory_ = memory; });
    graph_ = std::make_unique<cuda::LaunchGraph>(gpu_);
  }

  std::shared_ptr<const Gpu> gpu_;
  TicketMemory tickets_;
  void* ticket_memory_ = nullptr;
  std::vector<Step> steps_;
  std::unique_ptr<cuda::LaunchGraph> graph_;
};

/// Later GPUs run the PTX of the nearest earlier profile.
Profile profile_of(const cuda::Properties& gpu) {
  if (gpu.capability < 80) {
    throw Error(ErrorKind::device,
                fmt::format("cuda: {} has compute capability {}.{}, and samebits needs 8.0.",
                            gpu.name, gpu.capability / 10, gpu.capability % 10),
                "use an Ampere or later GPU, or the device \"cpu\".");
  }
  Profile profile = cuda_profile(gpu.capability >= 90 ? 90 : 80, gpu.multiprocessors,
                                 gpu.shared_bytes - ptx::kExchangeBytes);
  if (gpu.capability > 90) {  // No later GPU has Hopper's instructions.
    profile.warpgroups = false;
    profile.name = "cuda:sm_90";
  }
  return profile;
}

class CudaBackend final : public Backend, public Streams {
 public:
  explicit CudaBackend(int ordinal)
      : gpu_(std::make_shared<Gpu>(ordinal)),
        tickets_(std::make_shared<TicketMemory>(gpu_)),
        loader_(std::make_shared<CudaLoader>(gpu_)),
        profile_(profile_of(gpu_->properties())) {
    // The driver loads its compiler on first use: a cost of opening the device, not of a kernel.
    const cuda::Module empty(
        gpu_, ".version 7.0\n.target sm_80\n.address_size 64\n.visible .entry empty() { ret; }\n");
  }

  [[nodiscard]] const Profile& profile() const override { return profile_; }
  [[nodiscard]] std::string description() const override {
    const cuda::Properties& gpu = gpu_->properties();
    return fmt::format("{}, sm_{}, {} multiprocessors", gpu.name, gpu.capability,
                       gpu.multiprocessors);
  }

  void* allocate(size_t bytes) override { return gpu_->allocate(bytes); }
  void free(void* memory, size_t /*bytes*/) noexcept override { gpu_->free(memory); }
  uint32_t* allocate_fault_words(size_t count) override {
    return static_cast<uint32_t*>(gpu_->allocate_mapped(count * sizeof(uint32_t)));
  }
  void upload(void* memory, std::span<const std::byte> bytes) override {
    gpu_->upload(memory, bytes);
  }
  void download(std::span<std::byte> bytes, const void* memory) override {
    gpu_->download(bytes, memory);
  }

  std::unique_ptr<Executable> compile(const std::shared_ptr<const Checked>& checked) override {
    return std::make_unique<CudaExecutable>(gpu_, tickets_, loader_, checked);
  }
  [[nodiscard]] std::string source(const Checked& checked) const override {
    return emit_ptx(checked);
  }

  void synchronize() override { gpu_->synchronize(); }
  [[nodiscard]] bool is_synchronous() const override { return false; }
  [[nodiscard]] bool has_addresses() const override { return true; }
  std::unique_ptr<Sequence> make_sequence(std::span<const Executable* const> kernels) override {
    return std::make_unique<CudaSequence>(gpu_, kernels);
  }

  Streams* streams() override { return this; }
  void use(std::optional<void*> stream) override {
    gpu_->use_stream(stream ? std::optional(handle_of(*stream)) : std::nullopt);
  }
  void wait_for(void* stream) override { gpu_->order(handle_of(stream), gpu_->stream()); }
  void make_wait(void* stream) override { gpu_->order(gpu_->stream(), handle_of(stream)); }
  void wait_for_all() override { gpu_->synchronize_all_streams(); }

 private:
  static cuda::StreamHandle handle_of(void* stream) {
    return static_cast<cuda::StreamHandle>(stream);
  }

  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<TicketMemory> tickets_;
  std::shared_ptr<CudaLoader> loader_;
  Profile profile_;
};

}  // namespace

int cuda_device_count() { return cuda::gpu_count(); }

std::unique_ptr<Backend> make_cuda_backend(int ordinal) {
  return std::make_unique<CudaBackend>(ordinal);
}

}  // namespace samebits
