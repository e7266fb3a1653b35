#include "progress.h"

#include <samebits/runtime.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <utility>

namespace samebits::cli {

ProgressBar::ProgressBar(std::string label)
    : label_(std::move(label)), is_visible_(isatty(STDERR_FILENO) != 0) {
  show(0);
}

ProgressBar::~ProgressBar() {
  if (is_visible_) std::fputs("\r\x1b[K", stderr);
}

void ProgressBar::show(double share) {
  constexpr int kWidth = 40;
  const auto percent = static_cast<int>(100 * share);
  if (!is_visible_ || std::exchange(percent_, percent) == percent) return;
  const std::string filled(percent * kWidth / 100, '#');
  std::fprintf(stderr, "\r%s [%-*s] %3d%%", label_.c_str(), kWidth, filled.c_str(), percent);
}

Activity::Activity(std::string label) {
  if (isatty(STDERR_FILENO) == 0) return;
  ticker_ = std::jthread([label = std::move(label), before = stats()](const std::stop_token& stop) {
    constexpr int kTicksPerSecond = 4;
    constexpr std::chrono::milliseconds kTick(1000 / kTicksPerSecond);
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    for (int ticks = 1; !never.wait_for(lock, stop, kTick, [&] { return stop.stop_requested(); });
         ++ticks) {
      const Stats now = stats();
      std::fprintf(stderr, "\r%s: %d s, %ld kernels compiled, %ld launched", label.c_str(),
                   ticks / kTicksPerSecond, now.compiled - before.compiled,
                   now.launched - before.launched);
    }
    std::fputs("\r\x1b[K", stderr);
  });
}

}  // namespace samebits::cli
