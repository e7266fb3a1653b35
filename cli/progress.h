#pragma once

#include <string>
#include <thread>

namespace samebits::cli {

/// A bar on standard error, if that is a terminal. It goes away with the object.
class ProgressBar {
 public:
  explicit ProgressBar(std::string label);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// `share` is from 0 to 1.
  void show(double share);

 private:
  std::string label_;
  bool is_visible_;
  int percent_ = -1;
};

/// The same for work of unknown length: it shows the seconds and the kernels so far.
class Activity {
 public:
  explicit Activity(std::string label);

 private:
  std::jthread ticker_;
};

}  // namespace samebits::cli
