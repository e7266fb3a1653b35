#include "base/parallel.h"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

namespace samebits {

void in_parallel(size_t count, const std::function<void(size_t)>& work) {
  constexpr size_t kMaxThreads = 16;
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  const size_t cores = count > 1 ? std::thread::hardware_concurrency() : 1;
  std::vector<std::jthread> others;
  while (others.size() + 1 < std::min({count, cores, kMaxThreads})) {
    try {
      others.emplace_back(drain);
    } catch (const std::system_error&) {
      break;  // The threads that did start share the work.
    }
  }
  drain();
}

}  // namespace samebits
