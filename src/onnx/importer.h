#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "onnx/weights.h"

namespace samebits::onnx {

struct Argument {
  Array array;
  std::optional<Array> known;  ///< Its value on the host, if the plan may depend on it.
};

/// Thrown when a shape, an axis or a branch depends on inputs whose values were not given.
struct NeedsValues : std::exception {
  [[nodiscard]] const char* what() const noexcept override {
    return "at these shapes, the model needs the value of a further input";
  }

  std::vector<size_t> inputs;
};

/// Builds the Graph of the model's outputs, on the default device.
std::vector<Array> import_graph(const Document& document, Weights& weights,
                                const std::vector<Argument>& arguments);

}  // namespace samebits::onnx
