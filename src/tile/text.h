#pragma once

#include <string>
#include <string_view>

#include "tile/tile.h"

namespace samebits {

std::string to_text(const Nest& nest);

/// The kernel as text that `parse_kernel` reads back exactly, even if the kernel is malformed.
std::string to_text(const Kernel& kernel);

/// One instruction of a stage as it appears in the kernel's text, for messages.
std::string to_text(const Stage& stage, ValueId id);

/// Throws an Error of kind `format`, with the line, for damaged text. Whether the kernel makes
/// sense is the checker's question.
Kernel parse_kernel(std::string_view text);

}  // namespace samebits
