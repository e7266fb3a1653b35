// What a jitted call on 1,024 elements costs from C++, on the default device. With an argument, it
// only computes one result and ends, for overhead.py to time the whole process.

#include <samebits/samebits.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

namespace sb = samebits;

int main(int count, char** /*words*/) try {
  const sb::Function step =
      sb::jit([](const std::vector<sb::Array>& x) { return std::vector{(x[0] * 2) + 1}; });
  const std::vector arguments{sb::asarray(std::vector<float>(1024, 1))};
  if (step(arguments)[0].to_vector<float>().back() != 3) return 1;
  if (count > 1) return 0;

  constexpr int kCalls = 2000;
  std::vector<double> times(51);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCalls; ++call) step(arguments);
    sb::synchronize();
    time =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(times);
  std::printf("%.2f\n", times[times.size() / 2] / kCalls);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
