#pragma once

#include <samebits/array.h>

#include <cstddef>
#include <span>
#include <string>

namespace samebits {

/// The `digest` of an array with those elements.
std::string digest_of(DType dtype, const Shape& shape, std::span<const std::byte> elements);

}  // namespace samebits
