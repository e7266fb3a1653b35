#pragma once

#include <samebits/array.h>

#include <cstddef>
#include <span>
#include <string>

namespace samebits {

/// The `digest` of an array with those elements.
std::string digest_of(DType dtype, const Shape& shape, std::span<const std::byte> elements);

/// That of the text's bytes, as an array of uint8.
inline std::string digest_of_text(std::string_view text) {
  return digest_of(DType::uint8, {std::ssize(text)}, std::as_bytes(std::span(text)));
}

}  // namespace samebits
