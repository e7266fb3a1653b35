/// Both implementations of the tensor cores' step are held against what an H100 gave.
#include "interp/tensor.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <fstream>
#include <sstream>

#include "emit/prelude.h"
#include "interp/primitives.h"

namespace samebits::interp {
namespace {

struct CapturedStep {
  std::string line;
  Bits result = 0;
  std::vector<Bits> arguments;  ///< The total, the left factors, and the right ones.
};

/// Kernels replace whatever NaN a step gives, so its payload is no part of the model.
Bits canonical(Bits bits) {
  return std::isnan(std::bit_cast<float>(static_cast<uint32_t>(bits)))
             ? canonical_nan(DType::float32)
             : bits;
}

class TensorStep : public testing::TestWithParam<DType> {
 protected:
  void SetUp() override {
    std::ifstream file(CAPTURED_STEPS);
    for (std::string line; std::getline(file, line);) {
      std::istringstream words(line);
      std::string dtype;
      std::string clause;
      CapturedStep step{line};
      words >> dtype >> clause >> std::hex >> step.result;
      if (dtype != name_of(GetParam())) continue;
      step.result = canonical(step.result);
      for (Bits bits = 0; words >> bits;) step.arguments.push_back(bits);
      ASSERT_EQ(std::ssize(step.arguments), 1 + (2 * tensor_step(GetParam()))) << line;
      steps_.push_back(std::move(step));
    }
    ASSERT_GE(steps_.size(), 28U) << CAPTURED_STEPS;
  }

  std::vector<CapturedStep> steps_;

 private:
  DefaultFloatEnvironment environment_;
};

Bits interpreted(DType dtype, const CapturedStep& step, int kept_bits = kKeptBits) {
  std::vector<TensorNumber> factors;
  for (const Bits bits : std::span(step.arguments).subspan(1)) {
    factors.push_back(tensor_operand(dtype, bits));
  }
  const std::span all(factors);
  return add_products(step.arguments[0], all.first(all.size() / 2), all.last(all.size() / 2),
                      kept_bits);
}

Bits evaluated(const RoutineStep& step, std::span<const Bits> operands) {
  if (step.is_constant) return step.bits;
  const auto operand = [&](size_t i) { return i < operands.size() ? &operands[i] : nullptr; };
  Bits result = 0;
  map_function(step.operation, step.dtype, step.operand)(&result, operand(0), operand(1),
                                                         operand(2), 1);
  return result;
}

TEST_P(TensorStep, OfTheInterpreterGivesTheCapturedBits) {
  for (const CapturedStep& step : steps_) {
    EXPECT_EQ(interpreted(GetParam(), step), step.result) << step.line;
  }
}

TEST_P(TensorStep, OfTheReplayGivesTheCapturedBits) {
  for (const CapturedStep& step : steps_) {
    EXPECT_EQ(canonical(expand(replay_routine(GetParam()), step.arguments, evaluated)), step.result)
        << step.line;
  }
}

TEST_P(TensorStep, WithAnotherCutMissesSomeOfThem) {
  for (const int kept_bits : {kKeptBits - 1, kKeptBits + 1}) {
    int misses = 0;
    for (const CapturedStep& step : steps_) {
      misses += interpreted(GetParam(), step, kept_bits) == step.result ? 0 : 1;
    }
    EXPECT_GE(misses, 2) << kept_bits;
  }
}

INSTANTIATE_TEST_SUITE_P(H100, TensorStep,
                         testing::Values(DType::float16, DType::bfloat16, DType::float32),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace samebits::interp
