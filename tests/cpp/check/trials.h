#pragma once

#include <gtest/gtest.h>

#include "check/samples.h"

/// Puts edited kernels before the checker.
namespace samebits::samples {

/// The message with which the checker rejects the kernel, or nothing.
std::string verdict(const Kernel& kernel, const Profile& profile);

/// What the checker or else the interpreter has against the sample.
std::string objection(const Sample& sample);

/// Whether the sample passes, and fails with that obligation and those words after the edit.
testing::AssertionResult fails(const Sample& sample, const std::string& obligation,
                               const std::string& words, void (*edit)(Kernel&));

struct Tally {
  int accepted = 0;
  int rejected = 0;
};

/// Mutates each sample `trials` times. The test fails if the checker accepts a wrong mutant.
Tally try_mutants(const std::vector<Sample>& corpus, int trials);

/// The same with absurd numbers, which the checker only has to survive.
Tally try_damage(const std::vector<Sample>& corpus, int trials);

}  // namespace samebits::samples
