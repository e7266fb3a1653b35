// The worst error of each elementary function, on the default device.
//
//     accuracy [STRIDE [FUNCTION ...]]
//
// A unary function of float32 takes every STRIDEth bit pattern, by default all 2^32. The others
// take 2^24 / STRIDE seeded arguments.

#include <samebits/samebits.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <numbers>
#include <string_view>
#include <vector>

#include "base/parallel.h"
#include "samples.h"
#include "support/accuracy.h"

namespace samebits {
namespace {

struct Measured {
  Elementary function;
  /// The error in units of the last place of this instead, for a function that cancels.
  double (*scale)(double x) = nullptr;
};

double logistic(double x) {
  return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
}

std::vector<Measured> functions() {
  constexpr double kRoot = std::numbers::sqrt2;
  std::vector<Measured> all;
  for (const Elementary& function : kElementary) all.push_back({function});
  for (const Elementary& function : std::initializer_list<Elementary>{
           {"expm1", expm1, std::expm1, 2},
           {"log1p", log1p, std::log1p, 2},
           {"log2", log2, std::log2, 2},
           {"log10", log10, std::log10, 2},
           {"tan", tan, std::tan, 2},
           {"asin", asin, std::asin, 2},
           {"acos", acos, std::acos, 2},
           {"atan", atan, std::atan, 2},
           {"sinh", sinh, std::sinh, 2},
           {"cosh", cosh, std::cosh, 2},
           {"asinh", asinh, std::asinh, 2},
           {"acosh", acosh, std::acosh, 2},
           {"atanh", atanh, std::atanh, 2},
       })
    all.push_back({function});
  const auto argument = [](double x) { return x; };
  all.push_back({{"sigmoid", nn::sigmoid, logistic, 3}, logistic});
  all.push_back({{"silu", nn::silu, [](double x) { return x * logistic(x); }, 3}, argument});
  all.push_back({{"gelu", [](const Array& x) { return nn::gelu(x); },
                  [](double x) { return x * std::erfc(-x / kRoot) / 2; }, 3},
                 argument});
  all.push_back({{"gelu_tanh", [](const Array& x) { return nn::gelu(x, "tanh"); },
                  [](double x) {
                    return x * logistic(2 * kRoot * std::numbers::inv_sqrtpi *
                                        (x + (0.044715 * x * x * x)));
                  },
                  3},
                 argument});
  return all;
}

double error_of(const Measured& measured, float x, float got) {
  const double exact = measured.function.exact(x);
  if (measured.scale == nullptr || !std::isfinite(exact) || std::isnan(got))
    return ulp_error(got, exact);
  return std::abs(got - exact) / ulp_of(measured.scale(x));
}

bool keeps_bound(const Measured& measured, uint64_t stride) {
  constexpr uint64_t kBatch = 1 << 18;
  constexpr uint64_t kAll = uint64_t{1} << 32;
  std::mutex mutex;
  std::pair<double, float> worst{0, 0};
  in_parallel(((kAll - 1) / (kBatch * stride)) + 1, [&](size_t batch) {
    std::vector<float> x(kBatch);
    for (uint64_t i = 0; i < kBatch; ++i)
      x[i] = std::bit_cast<float>(static_cast<uint32_t>(((batch * kBatch) + i) * stride));
    const std::vector<float> y = measured.function.ours(asarray(x)).to_vector<float>();
    std::pair<double, float> own{0, 0};
    for (uint64_t i = 0; i < kBatch; ++i)
      own = std::max(own, {error_of(measured, x[i], y[i]), x[i]});
    const std::scoped_lock lock(mutex);
    worst = std::max(worst, own);
  });
  std::printf("%-11s float32 %.4f ULP at %a, of %g allowed\n", measured.function.name, worst.first,
              worst.second, measured.function.bound);
  std::fflush(stdout);
  return worst.first <= measured.function.bound;
}

}  // namespace
}  // namespace samebits

int main(int count, char** words) try {
  const uint64_t stride = count > 1 ? std::strtoul(words[1], nullptr, 10) : 1;
  const std::vector<std::string_view> names(words + std::min(count, 2), words + count);
  int measured = 0;
  bool passes = true;
  const auto is_chosen = [&](std::string_view name) {
    const bool chosen = stride > 0 && stride <= UINT32_MAX &&
                        (names.empty() || std::ranges::count(names, name) != 0);
    measured += chosen ? 1 : 0;
    return chosen;
  };
  for (const samebits::Measured& each : samebits::functions()) {
    if (is_chosen(each.function.name)) passes &= samebits::keeps_bound(each, stride);
  }
  for (const samebits::Sampled& each : samebits::sampled_functions()) {
    if (is_chosen(each.name))
      passes &= samebits::keeps_bound_on_samples(each, (uint64_t{1} << 24) / stride);
  }
  if (measured > 0) return passes ? 0 : 1;
  std::fputs(
      "accuracy: nothing was measured.\nFix: give a positive stride, and then names such as exp.\n",
      stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "accuracy: %s\n", error.what());
  return 2;
}
