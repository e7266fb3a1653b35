#pragma once

#include <samebits/array.h>

#include <cstddef>
#include <memory>
#include <span>

#include "graph/store.h"

namespace samebits {

/// Computes an array that has elements, and throws if an index out of range has spoiled it.
Buffer sound_buffer(const Array& array);

/// Throws for users unless the device's kernels can use such elements there.
void check_address(std::string_view caller, const void* memory, DType dtype, Device device);

/// An array's elements where the host can read them, copied only if the device's memory is not the
/// host's. Computes the array, and throws if an index out of range has spoiled it.
class HostBytes {
 public:
  explicit HostBytes(const Array& array);
  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::shared_ptr<const void> owner_;
  std::span<const std::byte> bytes_;
};

}  // namespace samebits
