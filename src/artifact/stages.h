#pragma once

#include <memory>
#include <vector>

#include "artifact/source.h"
#include "check/checked.h"
#include "runtime/tracing.h"
#include "tile/plan.h"

namespace samebits::artifact {

/// A Source at the sizes of its export, compiled for one profile. All of it has been checked.
struct Stages {
  Profile profile;
  TracedWork work;  ///< Its arguments are the inputs and then the constants.
  MergedGraph merged;
  std::vector<Fusion> fusions;
  std::vector<std::shared_ptr<const Checked>> kernels;  ///< Each once.
  std::vector<uint32_t> kernel_of_step;
  Plan plan;
  std::vector<BufferId> results;  ///< kNone for one without elements.

  [[nodiscard]] std::vector<const Checked*> kernels_by_step() const;
};

/// The kernels take the open sizes as parameters, within the size class of the export.
Stages compile_stages(const Source& source, const Profile& profile);

/// The same with kernels from a file, which are checked and held to their steps.
Stages restore_stages(const Source& source, const Profile& profile, std::vector<Kernel> kernels,
                      std::vector<uint32_t> kernel_of_step);

TargetProfile needs_of(const Stages& stages);

/// For an artifact whose records contradict each other.
[[noreturn]] void reject(std::string_view cause);

}  // namespace samebits::artifact
