#pragma once

#include <samebits/array.h>

#include <map>
#include <string>

namespace samebits {

/// Reads a NumPy `.npy` file.
Array load_npy(const std::string& path, Device device = {});
/// Reads every array of a `.safetensors` file.
std::map<std::string, Array> load_safetensors(const std::string& path, Device device = {});

/// Writes a `.npy` file, replacing any other atomically.
void save(const std::string& path, const Array& array);
/// Writes a `.safetensors` file, replacing any other atomically.
void save(const std::string& path, const std::map<std::string, Array>& arrays);

namespace detail {
/// Writes any text in the same way. `action` is the name that errors start with.
void save_text(const std::string& path, std::string_view text, std::string_view action);
}  // namespace detail

}  // namespace samebits
