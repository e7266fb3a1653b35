// One fused kernel from C++, with the same bits on every device of this machine.

#include <samebits/samebits.h>

#include <cstdio>
#include <vector>

namespace sb = samebits;

int main() try {
  for (const sb::Device device : sb::devices()) {
    const sb::Array x = sb::asarray(std::vector<float>{1, 2, 3, 4, 6, 8}, {2, 3}, device);
    const sb::Array y = sb::nn::softmax(x * 2 + 1, -1);
    std::printf("%-10s %s", device.name().c_str(), sb::digest(y).c_str());
    for (const float value : y.to_vector<float>()) std::printf(" %.4f", value);
    std::printf("\n");
  }
  return 0;
} catch (const sb::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
