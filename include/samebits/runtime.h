#pragma once

#include <samebits/array.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace samebits {

/// Starts computing the arrays, together, so that they share work.
void eval(const std::vector<Array>& arrays);

/// Waits for all the work that has been started, on every device.
void synchronize();

/// 32 hexadecimal digits that depend on the dtype, the shape and the bits, and on nothing else.
std::string digest(const Array& x);

/// Counts for the whole process, over all devices.
struct Stats {
  int64_t compiled = 0;      ///< Kernels checked and compiled.
  int64_t launched = 0;      ///< Kernels launched.
  int64_t bytes_in_use = 0;  ///< Held by arrays and by work under way.
  int64_t peak_bytes = 0;    ///< The most that was in use since `reset_peak_bytes`.
};
Stats stats();
void reset_peak_bytes();

using Function = std::function<std::vector<Array>(const std::vector<Array>&)>;

/// Traces `function` once for each combination of shapes, dtypes, device and tier, and replays the
/// plan on later calls. Arrays that it captures are constants of the trace.
Function jit(Function function);

/// The same, but a call gives up the arguments at the `donated` positions. If no other Array or
/// pending work refers to one, its memory may take a result in place, and reading it then throws.
Function jit(Function function, std::vector<size_t> donated);

struct KernelReport {
  std::string name;                 ///< The generator and the shape of the work.
  std::string source;               ///< The target's text: PTX, WGSL or x86-64 assembly.
  std::string tile;                 ///< The Tile program that was checked.
  int64_t flop = 0;                 ///< Floating-point operations.
  int64_t bytes = 0;                ///< Each input and output counted once.
  std::vector<std::string> checks;  ///< The obligations that the checker discharged.
  std::string operations;           ///< What was fused: "dot, add x3, maximum".
  std::vector<int64_t> reads;       ///< Positions in `Explanation::buffers`.
  std::vector<int64_t> writes;
};

/// An array that a plan stores.
struct BufferReport {
  std::string name;  ///< Empty for a temporary.
  DType dtype = DType::float32;
  int64_t elements = 0;
};

struct Explanation {
  std::vector<KernelReport> kernels;
  std::vector<std::string> rules;  ///< Those of the `fast` tier that were used.
  std::vector<BufferReport> buffers;
  /// One row for each kernel, and the rules.
  [[nodiscard]] std::string table() const;
  /// A drawing of the kernels and the arrays between them.
  [[nodiscard]] std::string svg() const;
};

/// The kernels that `function` launches for such arguments. Launches none of them.
Explanation explain(const Function& function, const std::vector<Array>& arguments);

namespace detail {
/// Where the Python package has found wgpu-native.
void suggest_wgpu_library(std::string path);
/// Calls the function as `jit` would, and compiles nothing.
void trace(const Function& function, const std::vector<Array>& arguments);
}  // namespace detail

}  // namespace samebits
