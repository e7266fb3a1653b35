#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace samebits::interp {

/// What the Tile interpreter found wrong. `simulate` adds the place, and turns it into an Error.
class Finding : public std::runtime_error {
 public:
  /// `kind` is one of the words that tile_interpreter.h lists.
  Finding(std::string_view kind, std::string_view cause)
      : std::runtime_error(std::string(kind).append(": ").append(cause)) {}
};

/// States a structural rule.
inline void require(bool holds, std::string_view rule) {
  if (!holds) throw Finding("malformed", std::string("it is not so that ").append(rule));
}

}  // namespace samebits::interp
