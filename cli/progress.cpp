#include "progress.h"

#include <unistd.h>

#include <cstdio>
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

}  // namespace samebits::cli
