#pragma once

#include <samebits/runtime.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// Models in the ONNX format. docs/onnx.md lists the operators and the limits.
namespace samebits::onnx {

struct Dimension {
  int64_t extent = -1;  ///< Negative if it is symbolic.
  std::string name;     ///< Of a symbolic one, which may have none.
};

/// An input or an output, as the file declares it.
struct Port {
  std::string name;
  std::optional<DType> dtype;                   ///< Only an output may lack one.
  std::optional<std::vector<Dimension>> shape;  ///< Without one, any shape will do.

  /// "float32 (batch, 3, 224, 224)".
  [[nodiscard]] std::string type_text() const;
};

using Arrays = std::map<std::string, Array>;

/// A model that has been read and validated, which needs no device. Copies share their weights and
/// their plans, and any number of threads may call one. Its files must not be overwritten in place
/// while it or its results live.
class Model {
 public:
  /// Throws an Error of kind `format` for a damaged file, and for one with unsupported operators.
  explicit Model(const std::string& path);
  /// From a copy of a file's content, which can have no external data.
  explicit Model(std::span<const std::byte> content);

  /// Those that have an initializer are constants, and are not listed.
  [[nodiscard]] const std::vector<Port>& inputs() const;
  [[nodiscard]] const std::vector<Port>& outputs() const;
  [[nodiscard]] int64_t opset() const;

  /// Runs on the device of the first input, in the caller's tier. As with `jit`, new shapes make a
  /// new plan. So does a new value of an input that decides a shape, an axis or a branch.
  Arrays operator()(const Arrays& inputs) const;

  /// A function of the inputs that decide nothing, with the values of the others compiled in.
  struct Specialization {
    Function function;  ///< Gives the outputs in their order.
    std::vector<Array> arguments;
    std::vector<Port> ports;  ///< Of the arguments.
  };
  [[nodiscard]] Specialization specialize(const Arrays& inputs) const;

  /// The kernels that a call would launch.
  [[nodiscard]] Explanation explain(const Arrays& inputs) const;

  /// Writes the specialization for these inputs as `export_program` does. The symbolic dimensions
  /// that `open` names stay open.
  void compile(const Arrays& inputs, const std::string& path, std::string_view target = "",
               const std::vector<std::string>& open = {}) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

inline Model load(const std::string& path) { return Model(path); }

}  // namespace samebits::onnx
