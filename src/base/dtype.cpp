#include <samebits/dtype.h>

#include <array>

namespace samebits {

std::string_view name_of(DType dtype) {
  static constexpr std::array<std::string_view, 15> kNames = {
      "bool",   "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",    "uint32",
      "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  return kNames.at(static_cast<size_t>(dtype));
}

}  // namespace samebits
