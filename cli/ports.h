#pragma once

#include <samebits/onnx.h>

#include <map>
#include <string>
#include <vector>

#include "commands.h"

/// Arrays for the inputs of a model or an artifact, and files for its outputs.
namespace samebits::cli {

using onnx::Arrays;
using Ports = std::vector<onnx::Port>;
using Extents = std::map<std::string, int64_t>;

[[noreturn]] void refuse(const std::string& cause, std::string_view fix);

/// By its ending. Any other file is taken for an artifact.
bool is_onnx(const std::string& path);

/// A flag's NAME=FILE, or FILE.
struct Binding {
  Binding(const std::string& flag, const Ports& ports, std::string_view kind);

  std::string name;
  std::string path;
  bool is_npy = false;
};

/// The arrays of a .safetensors file have their own names, after the binding's name if it has one.
/// A later flag replaces what an earlier one gave.
Arrays read_inputs(const InputRequest& request, const Ports& ports);

/// Adds seeded arrays for the inputs that are missing, or throws if the request does not allow it.
/// A symbolic dimension has its extent from a flag, else from an array, else from `defaults`.
Arrays complete_inputs(Arrays given, const InputRequest& request, const Ports& ports,
                       Extents defaults = {});

void write_output(const Binding& binding, const Arrays& results);

}  // namespace samebits::cli
