#include "schedule/schedule.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include <algorithm>
#include <utility>

#include "schedule/cpu_width.h"
#include "schedule/generators.h"
#include "schedule/reorder.h"

namespace samebits {

namespace {

Kernel generate(const Nest& nest, const Profile& profile, ScheduleOptions options) {
  using namespace scheduling;
  Kernel kernel{.nest = nest};
  Analysis analysis(nest, profile);
  analysis.knobs = options.knobs;
  const std::vector<ExpressionId> folds = analysis.row_folds();
  if (analysis.paired != 0) {
    generate_network(analysis, options.plain, kernel);
  } else if (folds.empty()) {
    generate_map(analysis, options.plain, kernel);
  } else if (nest.expressions[folds.back()].kind == ExpressionKind::decay) {
    generate_decay(analysis, options.plain, kernel);
  } else if (nest.expressions[folds[0]].kind == ExpressionKind::reduce) {
    generate_row(analysis, options.plain, kernel);
  } else if (nest.expressions[folds[0]].kind == ExpressionKind::scan) {
    generate_scan(analysis, options.plain, kernel);
  } else if (options.plain || !generate_vector_product(analysis, kernel)) {
    generate_contraction(analysis, options.plain, kernel);
  }
  // A CPU reorders loads by itself, and has too few registers to hold them.
  if (options.early_loads && analysis.is_gpu()) {
    for (Stage& stage : kernel.stages) issue_loads_early(stage);
  }
  return kernel;
}

int64_t shared_word_bytes(const Kernel& kernel) {
  int64_t bytes = 0;
  for (const Region& region : kernel.regions)
    bytes += region.space == Space::shared ? word_bytes(region) : 0;
  return bytes;
}

/// How many instructions there are once the loops have their copies.
double unrolled_size(const Stage& stage) {
  std::vector<double> copies{1};
  double size = 0;
  for (const Instruction& instruction : stage.instructions) {
    size += copies.back();
    if (instruction.opcode == Opcode::loop)
      copies.push_back(copies.back() *
                       static_cast<double>(instruction.count == 0 ? 1 : instruction.count));
    if (instruction.opcode == Opcode::end) copies.pop_back();
  }
  return size;
}

/// Doubles whichever loop's body saves most, until the iterations are few enough or the code would
/// be too long. Returns how many are left.
double unroll_loops(const Nest& nest, Stage& stage, int64_t cap) {
  constexpr double kLongestCode = 4096;
  double iterations = iteration_count(nest, stage);
  while (iterations > static_cast<double>(cap)) {
    Instruction* best = nullptr;
    for (Instruction& loop : stage.instructions) {
      if (loop.opcode != Opcode::loop || loop.count == kMaxLoopCopies) continue;
      const int64_t count = std::exchange(loop.count, std::max<int64_t>(2 * loop.count, 2));
      const double fewer = iteration_count(nest, stage);
      if (fewer < iterations && unrolled_size(stage) <= kLongestCode) {
        best = &loop;
        iterations = fewer;
      }
      loop.count = count;
    }
    if (best == nullptr) break;
    best->count = std::max<int64_t>(2 * best->count, 2);
  }
  return iterations;
}

void refuse_large_grid(const Nest& nest, const Stage& stage, const Profile& profile) {
  const std::vector<int64_t> most = most_values_of(nest, stage);
  auto blocks = static_cast<double>(geometry(stage, VariableKind::cluster));
  for (const Instruction& grid : stage.instructions) {
    if (grid.opcode == Opcode::grid) blocks *= static_cast<double>(most[grid.variable]);
  }
  if (blocks <= static_cast<double>(profile.max_grid)) return;
  throw Error(ErrorKind::memory,
              fmt::format("{}: an operation has too many elements: it takes {:.0f} blocks of "
                          "threads, and the device starts at most {}.",
                          profile.name, blocks, profile.max_grid),
              "work on smaller pieces.");
}

Kernel generate_for_webgpu(const Nest& nest, const Profile& profile, ScheduleOptions options) {
  Kernel kernel = generate(nest, profile, options);
  // Workgroup memory is scarce, and smaller blocks need less.
  for (Profile smaller = profile;
       shared_word_bytes(kernel) > profile.shared_bytes && smaller.max_warps > 1;) {
    smaller.max_warps /= 2;
    for (int* warps :
         {&smaller.busy_warps, &smaller.map_warps, &smaller.row_warps, &smaller.scan_warps}) {
      *warps = std::min(*warps, smaller.max_warps);
    }
    kernel = generate(nest, smaller, options);
  }
  for (Stage& stage : kernel.stages) {
    const double iterations = unroll_loops(nest, stage, profile.max_iterations);
    if (iterations <= static_cast<double>(profile.max_iterations)) continue;
    throw Error(ErrorKind::device,
                fmt::format("webgpu: a thread of the kernel {} may take {:.0f} steps of its loops, "
                            "and this adapter "
                            "allows {}.",
                            kernel.name, iterations, profile.max_iterations),
                "do the work in shorter pieces, or use another device or a newer Vulkan driver.");
  }
  return kernel;
}

Profile with_knobs(Profile profile, Knobs knobs) {
  if (knobs.warps != 0) {
    profile.busy_warps = profile.map_warps = profile.row_warps = profile.scan_warps =
        std::min(knobs.warps, profile.max_warps);
  }
  if (knobs.items != 0) profile.map_items = profile.row_items = profile.scan_items = knobs.items;
  return profile;
}

}  // namespace

Kernel schedule(const Nest& nest, const Profile& profile, ScheduleOptions options) {
  Kernel kernel = (profile.target == Target::webgpu ? generate_for_webgpu : generate)(
      nest, with_knobs(profile, options.knobs), options);
  if (!options.plain && scheduling::suits_half_vectors(kernel, profile)) {
    const Profile narrow = cpu_profile(32 * kLeastCpuLanes, profile.units);
    kernel = generate(nest, with_knobs(narrow, options.knobs), options);
  }
  for (const Stage& stage : kernel.stages) refuse_large_grid(nest, stage, profile);
  return kernel;
}

}  // namespace samebits
