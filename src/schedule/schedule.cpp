#include "schedule/schedule.h"

#include "schedule/generators.h"
#include "schedule/reorder.h"

namespace samebits {

Kernel schedule(const Nest& nest, const Profile& profile, ScheduleOptions options) {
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

}  // namespace samebits
