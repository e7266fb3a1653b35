#pragma once

#include <string_view>

namespace samebits::lazy {

/// While one lives, this thread traces a function for an artifact.
class Exporting {
 public:
  Exporting(std::string_view target, bool has_open_sizes);
  ~Exporting();
  Exporting(const Exporting&) = delete;
  Exporting& operator=(const Exporting&) = delete;

  /// The target whose rules the `fast` tier follows, whatever device the arrays are on, or empty.
  static std::string_view target();

  /// Whether operations should build the same nodes for sizes that happen to be round or equal.
  static bool has_open_sizes();

 private:
  std::string_view target_;
  bool has_open_sizes_;
  const Exporting* outer_;
};

}  // namespace samebits::lazy
