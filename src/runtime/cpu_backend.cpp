#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "device/cpu/host.h"
#include "device/cpu/thread_pool.h"
#include "emit/cpu/emit.h"
#include "emit/cpu/work.h"
#include "runtime/backend.h"

namespace samebits {
namespace {

constexpr int kMaxThreads = 1024;

/// The least work, in vector instructions, that repays the help of another thread.
constexpr double kLeastSharedWork = 8192;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set any.
  return value == nullptr ? "" : value;
}

int choose_vector_bits(int wanted) {
  const int widest = cpu::widest_vector_bits();
  if (widest == 0) {
    throw Error(ErrorKind::device, "cpu: this processor lacks AVX2, FMA, F16C or BMI2.",
                "use a newer processor, or the device \"reference\", which gives the same bits.");
  }
  const std::string_view setting = environment("SAMEBITS_CPU");
  if (wanted == 0 && !setting.empty()) {
    if (setting != "avx2" && setting != "avx512") {
      throw Error(ErrorKind::value,
                  fmt::format("cpu: SAMEBITS_CPU is \"{}\", which is no instruction set.", setting),
                  "set it to avx2 or avx512, or unset it.");
    }
    wanted = setting == "avx2" ? 256 : 512;
  }
  if (wanted > widest) {
    throw Error(ErrorKind::device, "cpu: AVX-512 was asked for, and this processor lacks it.",
                "unset SAMEBITS_CPU, or set it to avx2, which gives the same bits.");
  }
  return wanted == 0 ? widest : wanted;
}

int choose_threads(int wanted) {
  if (wanted != 0) return wanted;
  const std::string_view setting = environment("SAMEBITS_THREADS");
  if (setting.empty()) return std::min(cpu::usable_cores(), kMaxThreads);
  const auto [end, error] = std::from_chars(setting.begin(), setting.end(), wanted);
  if (error != std::errc() || end != setting.end() || wanted < 1 || wanted > kMaxThreads) {
    throw Error(ErrorKind::value,
                fmt::format("cpu: SAMEBITS_THREADS is \"{}\", which is no thread count.", setting),
                fmt::format("set it to a whole number from 1 to {}, or unset it.", kMaxThreads));
  }
  return wanted;
}

uint64_t word_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(std::shared_ptr<const Checked> checked, const cpu::Assembly& assembly,
                std::shared_ptr<cpu::ThreadPool> pool)
      : checked_(std::move(checked)), pool_(std::move(pool)), code_(assembly.bytes) {
    const Kernel& kernel = checked_->kernel();
    for (size_t stage = 0; stage < kernel.stages.size(); ++stage) {
      stages_.push_back({.function = reinterpret_cast<cpu::StageFunction>(code_.start() +
                                                                          assembly.entries[stage]),
                         .work = {kernel.nest, kernel.stages[stage]}});
    }
  }

  void launch(const Launch& launch) const override {
    const cpu::LaunchWords layout(checked_->kernel().nest);
    expect(launch.buffers.size() == layout.arguments - cpu::LaunchWords::kInputs &&
               launch.arguments.size() == layout.scalars - layout.arguments &&
               launch.scalars.size() == layout.count - layout.scalars,
           "a launch gives all that its kernel takes");
    std::vector<uint64_t> words(layout.count);
    words[cpu::LaunchWords::kScratch] = word_of(launch.scratch);
    words[cpu::LaunchWords::kFault] = word_of(launch.fault);
    std::ranges::transform(launch.buffers, words.data() + cpu::LaunchWords::kInputs, word_of);
    std::ranges::copy(launch.arguments, words.data() + layout.arguments);
    std::ranges::copy(launch.scalars, words.data() + layout.scalars);
    for (size_t stage = 0; stage < stages_.size(); ++stage) run(stage, launch.arguments, words);
  }

  [[nodiscard]] int64_t scratch_bytes() const override { return bytes_in(Space::scratch); }

 private:
  struct CompiledStage {
    cpu::StageFunction function;
    cpu::WorkEstimate work;
  };

  /// One stage of one launch.
  struct Blocks {
    cpu::StageFunction function;
    const uint64_t* launch;
    size_t grids = 0;
    std::array<int64_t, kMaxVariables> counts;

    void run(int64_t first, int64_t count, const std::byte* shared) const {
      using cpu::TaskWords;
      std::array<uint64_t, TaskWords::count(kMaxVariables)> task;
      task[TaskWords::kShared] = word_of(shared);
      task[TaskWords::kBlocks] = static_cast<uint64_t>(count);
      for (size_t grid = grids; grid-- > 0; first /= counts[grid]) {
        task[TaskWords::count(grid)] = static_cast<uint64_t>(counts[grid]);
        task[TaskWords::first(grid)] = static_cast<uint64_t>(first % counts[grid]);
      }
      function(launch, task.data());
    }
  };

  [[nodiscard]] int64_t bytes_in(Space space) const {
    return cpu::region_offset(checked_->kernel(), space, checked_->kernel().regions.size());
  }

  void run(size_t number, std::span<const int64_t> arguments,
           std::span<const uint64_t> words) const {
    const Kernel& kernel = checked_->kernel();
    const Stage& stage = kernel.stages[number];
    Blocks blocks;
    blocks.function = stages_[number].function;
    blocks.launch = words.data();
    int64_t tasks = 1;
    for (const Instruction& grid : stage.instructions) {
      if (grid.opcode != Opcode::grid) break;
      tasks *= blocks.counts[blocks.grids++] = grid_count(kernel.nest, stage, grid, arguments);
    }
    const double work = std::max(stages_[number].work.of_block(arguments), 1.0);
    pool_->run({.tasks = tasks,
                .grain = static_cast<int64_t>(std::ceil(kLeastSharedWork / work)),
                .scratch_bytes = static_cast<size_t>(bytes_in(Space::shared)),
                .run = [&blocks](int64_t first, int64_t count, std::byte* shared) {
                  blocks.run(first, count, shared);
                }});
  }

  std::shared_ptr<const Checked> checked_;
  std::shared_ptr<cpu::ThreadPool> pool_;
  cpu::CodePages code_;
  std::vector<CompiledStage> stages_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(int vector_bits, int threads)
      : profile_(cpu_profile(vector_bits, threads)),
        pool_(std::make_shared<cpu::ThreadPool>(threads)) {}

  [[nodiscard]] const Profile& profile() const override { return profile_; }

  [[nodiscard]] std::string description() const override {
    return fmt::format("{}, {}, {} thread{}", cpu::processor_name(),
                       profile_.architecture == 512 ? "AVX-512" : "AVX2", profile_.units,
                       profile_.units == 1 ? "" : "s");
  }

  void* allocate(size_t bytes) override { return cpu::allocate_memory(bytes); }
  void free(void* memory, size_t bytes) noexcept override { cpu::free_memory(memory, bytes); }
  uint32_t* allocate_fault_words(size_t count) override { return new uint32_t[count](); }

  void upload(void* memory, std::span<const std::byte> bytes) override {
    copy(static_cast<std::byte*>(memory), bytes.data(), bytes.size());
  }
  void download(std::span<std::byte> bytes, const void* memory) override {
    copy(bytes.data(), static_cast<const std::byte*>(memory), bytes.size());
  }

  std::unique_ptr<Executable> compile(const std::shared_ptr<const Checked>& checked) override {
    expect(checked->profile().architecture <= profile_.architecture,
           "the kernel's instructions exist on this device");
    return std::make_unique<CpuExecutable>(checked, cpu::emit(*checked, false), pool_);
  }

  [[nodiscard]] std::string source(const Checked& checked) const override {
    return cpu::emit(checked, true).text;
  }

  void synchronize() override {}
  [[nodiscard]] bool is_synchronous() const override { return true; }
  [[nodiscard]] bool has_addresses() const override { return true; }

 private:
  /// A large copy is mostly page faults, which threads take side by side.
  void copy(std::byte* target, const std::byte* source, size_t bytes) {
    constexpr int64_t kLeastSharedBytes = int64_t{2} << 20;
    pool_->run({.tasks = static_cast<int64_t>(bytes),
                .grain = kLeastSharedBytes,
                .run = [=](int64_t first, int64_t count, std::byte* /*scratch*/) {
                  std::memcpy(target + first, source + first, static_cast<size_t>(count));
                }});
  }

  Profile profile_;
  std::shared_ptr<cpu::ThreadPool> pool_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(int vector_bits, int threads) {
  return std::make_unique<CpuBackend>(choose_vector_bits(vector_bits), choose_threads(threads));
}

}  // namespace samebits
