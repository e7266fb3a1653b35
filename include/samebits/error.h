#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace samebits {

/// What went wrong, which decides the built-in exception that Python raises.
enum class ErrorKind : uint8_t {
  value,     ///< A wrong shape or argument.
  type,      ///< A wrong dtype.
  axis,      ///< An axis that the array does not have.
  index,     ///< An index out of range.
  overflow,  ///< An integer scalar that does not fit the array's dtype.
  memory,    ///< The device or the host has no room.
  device,    ///< A missing driver or device, or a failure that the driver reports.
  file,      ///< A file that cannot be opened, read or written.
  missing,   ///< A file that does not exist.
  format,    ///< A file or text whose content is damaged or unsupported.
  rejected,  ///< The checker refused a kernel or a plan.
  internal,  ///< A fault in samebits itself.
};

/// The one exception that samebits throws. `what()` gives the cause, then a line that starts
/// "Fix:".
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, std::string_view cause, std::string_view fix);
  [[nodiscard]] ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

/// Replaces the receiver of warnings for all threads. An empty handler prints them to stderr.
void set_warning_handler(std::function<void(const std::string&)> handler);

}  // namespace samebits
