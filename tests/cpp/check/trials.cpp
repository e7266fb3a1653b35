#include "check/trials.h"

#include <fmt/core.h>

#include "check/check.h"
#include "check/edits.h"
#include "tile/text.h"

namespace samebits::samples {

std::string verdict(const Kernel& kernel, const Profile& profile) {
  return rejection([&] { check(kernel, profile); });
}

std::string objection(const Sample& sample) {
  const std::string message = verdict(sample.kernel, sample.profile);
  return message.empty() ? Judge(sample).complaint(sample.kernel) : message;
}

testing::AssertionResult fails(const Sample& sample, const std::string& obligation,
                               const std::string& words, void (*edit)(Kernel&)) {
  const std::string before = verdict(sample.kernel, sample.profile);
  if (!before.empty()) return testing::AssertionFailure() << "before the edit: " << before;
  Kernel kernel = sample.kernel;
  edit(kernel);
  const std::string after = verdict(kernel, sample.profile);
  if (after.starts_with("check: obligation '" + obligation + "'") &&
      after.find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << (after.empty() ? "accepted" : after);
}

Tally try_mutants(const std::vector<Sample>& corpus, int trials) {
  std::mt19937 random(2);
  Tally tally;
  for (const Sample& sample : corpus) {
    const Judge judge(sample);
    for (int trial = 0; trial < trials && !testing::Test::HasFailure(); ++trial) {
      Kernel mutant = sample.kernel;
      edits::mutate(mutant, random);
      if (trial % 3 == 0) edits::mutate(mutant, random);
      if (mutant == sample.kernel) continue;
      if (!verdict(mutant, sample.profile).empty()) {
        ++tally.rejected;
        continue;
      }
      ++tally.accepted;
      EXPECT_EQ(judge.complaint(mutant), "") << to_text(mutant) << "from\n"
                                             << to_text(sample.kernel);
    }
  }
  fmt::print("{} mutants of {} kernels were rejected, and {} were harmless.\n", tally.rejected,
             corpus.size(), tally.accepted);
  return tally;
}

Tally try_damage(const std::vector<Sample>& corpus, int trials) {
  std::mt19937 random(3);
  Tally tally;
  for (const Sample& sample : corpus) {
    for (int trial = 0; trial < trials; ++trial) {
      Kernel damaged = sample.kernel;
      edits::damage(damaged, random);
      ++(verdict(damaged, sample.profile).empty() ? tally.accepted : tally.rejected);
    }
  }
  return tally;
}

}  // namespace samebits::samples
