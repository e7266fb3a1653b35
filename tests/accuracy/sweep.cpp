// The worst error of each unary function of float32, on the default device.
//
//     accuracy [STRIDE [FUNCTION ...]]    takes every STRIDEth bit pattern, by default all 2^32

#include <samebits/samebits.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <numbers>
#include <string_view>
#include <vector>

#include "base/parallel.h"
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
  std::printf("%-11s %.4f ULP at %a, of %g allowed\n", measured.function.name, worst.first,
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
  for (const samebits::Measured& each : samebits::functions()) {
    if (stride == 0 || stride > UINT32_MAX ||
        (!names.empty() && std::ranges::count(names, each.function.name) == 0))
      continue;
    passes &= samebits::keeps_bound(each, stride);
    ++measured;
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
