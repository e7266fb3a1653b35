#pragma once

#include <samebits/runtime.h>
#include <samebits/target.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Programs in files. docs/artifacts.md gives the format and its limits.
namespace samebits {

struct ExportOptions {
  /// For the position of an argument, the axes whose extents stay open. The function is then called
  /// at some thousands of sizes, and must depend on nothing but its arguments.
  std::map<size_t, std::vector<int>> dynamic;
  /// By default "input0", "input1" and "output0", "output1".
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::string notes;  ///< Any UTF-8, which the file keeps for its readers.
};

/// Compiles `function` for the dtypes and shapes of `arguments`, and writes it to `path` with the
/// arrays that it captures. It needs no device of the target, and the arrays may be on any device.
/// A failure leaves what was at `path` as it was.
///
/// The target is one of `target_names()`, or the name of a device of this machine. The result is
/// one file, an artifact, except that "webgpu" and a path that does not end in ".sbp" give a folder
/// that a web page runs. The default target is "cpu" for such an ending, and else "webgpu".
void export_program(const Function& function, const std::vector<Array>& arguments,
                    const std::string& path, std::string_view target = "",
                    const ExportOptions& options = {});

/// An argument or a result.
struct Port {
  std::string name;
  DType dtype = DType::float32;
  Shape shape;  ///< As at the export.
  /// Of an argument with open sizes: for each axis, the number of its open size, or -1.
  std::vector<int> open;
};

/// The values that an open size may take, given suitable values of the others.
struct OpenSize {
  int64_t least = 1;
  int64_t most = 1;
  int64_t step = 1;  ///< It is a multiple of this.
};

/// An artifact that has been read and verified, which needs no device. The file must not be
/// overwritten in place while the object lives.
class Artifact {
 public:
  /// Checks each stage against its parent, and the code against what the checked Tile emits. One
  /// from another version of samebits is compiled again from its graph. Throws an Error of kind
  /// `format` for a damaged or newer file, and of kind `rejected` for one that fails a check.
  explicit Artifact(const std::string& path);

  [[nodiscard]] const std::vector<Port>& inputs() const;
  [[nodiscard]] const std::vector<Port>& outputs() const;
  [[nodiscard]] std::vector<OpenSize> open_sizes() const;
  [[nodiscard]] const std::string& notes() const;
  [[nodiscard]] Tier tier() const;
  /// The version of samebits that wrote it, and whether that is another.
  [[nodiscard]] const std::string& compiler() const;
  [[nodiscard]] bool was_compiled_again() const;
  /// Its target, with only the dtypes, features and limits that its kernels use.
  [[nodiscard]] TargetProfile needs() const;
  /// The plan for the shapes of the export.
  [[nodiscard]] Explanation explain() const;

  /// Writes the same program for a target, by default its own.
  void compile(const std::string& path, std::string_view target = "") const;

  /// The default device if it has what the artifact needs, else the first that has. Throws if none
  /// has.
  [[nodiscard]] Device find_device() const;
  /// Copies the constants to the device, and gives a function that is as one from `jit`. The device
  /// must have what the artifact needs, or be "reference".
  [[nodiscard]] Function load(Device device) const;

 private:
  struct Content;
  std::shared_ptr<const Content> content_;
};

/// Verifies an artifact and loads it, by default on the device that `find_device` gives.
Function load_program(const std::string& path, std::optional<Device> device = {});

}  // namespace samebits
