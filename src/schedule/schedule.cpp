#include "schedule/schedule.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include "schedule/generators.h"
#include "schedule/reorder.h"

namespace samebits {

namespace {

Kernel generate(const Nest& nest, const Profile& profile, ScheduleOptions options) {
  using namespace scheduling;
  Kernel kernel{.nest = nest};
  const Analysis analysis(nest, profile);
  const std::vector<ExpressionId> folds = analysis.row_folds();
  if (folds.empty()) {
    generate_map(analysis, options.plain, kernel);
  } else if (nest.expressions[folds.back()].kind == ExpressionKind::decay) {
    generate_decay(analysis, options.plain, kernel);
  } else if (nest.expressions[folds[0]].kind == ExpressionKind::reduce) {
    generate_row(analysis, options.plain, kernel);
  } else if (nest.expressions[folds[0]].kind == ExpressionKind::scan) {
    generate_scan(analysis, options.plain, kernel);
  } else {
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

}  // namespace

Kernel schedule(const Nest& nest, const Profile& profile, ScheduleOptions options) {
  Kernel kernel = generate(nest, profile, options);
  if (profile.target != Target::webgpu) return kernel;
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
  for (const Stage& stage : kernel.stages) {
    const double iterations = iteration_count(nest, stage);
    if (iterations <= static_cast<double>(profile.max_iterations)) continue;
    throw Error(ErrorKind::device,
                fmt::format("webgpu: a thread of the kernel {} may take {:.0f} steps of its loops, "
                            "and this adapter "
                            "stops a thread after {}.",
                            kernel.name, iterations, profile.max_iterations),
                "do the work in shorter pieces, or use another device or a newer Vulkan driver.");
  }
  return kernel;
}

}  // namespace samebits
