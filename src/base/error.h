#pragma once

#include <samebits/error.h>

#include <cstdint>
#include <source_location>
#include <span>
#include <string>
#include <string_view>

namespace samebits {

/// Throws for a fault in samebits itself, as opposed to bad input.
[[noreturn]] void internal_error(std::string_view cause,
                                 std::source_location place = std::source_location::current());

/// States an invariant. Holds in release builds too.
inline void expect(bool holds, std::string_view invariant,
                   std::source_location place = std::source_location::current()) {
  if (!holds) internal_error(invariant, place);
}

/// Passes a message to the warning handler.
void warn(const std::string& message);

/// A shape as Python prints it: "(2, 3)", "(5,)".
std::string shape_text(std::span<const int64_t> shape);

}  // namespace samebits
