#pragma once

#include <samebits/export.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "artifact/size_formula.h"

/// The graph record and the constants: the part of an artifact that every version can compile.
namespace samebits::artifact {

inline constexpr size_t kMostOpenSizes = 4;
inline constexpr size_t kMostBoxes = 64;
inline constexpr size_t kMostPorts = 65536;
inline constexpr size_t kMostNodes = size_t{1} << 21;
inline constexpr size_t kLongestName = 1024;

/// The values of each open size.
using Box = std::vector<OpenSize>;

bool contains(const Box& box, const Sizes& sizes);

/// The program for the sizes in some boxes.
struct Case {
  std::vector<Box> boxes;
  Sketch sketch;
  std::vector<SizeFormula> formulas;
};

struct Constant {
  DType dtype = DType::float32;
  Shape shape;
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
};

struct Source {
  Tier tier = Tier::exact;  ///< The caller's. Each node has its own.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Case> cases;  ///< At least one, each with at least one box.
  std::vector<Constant> constants;
  std::string notes;

  [[nodiscard]] size_t size_count() const { return cases[0].boxes[0].size(); }
  /// A box around all the cases.
  [[nodiscard]] Box bounds() const;
};

/// The open sizes at the export.
Sizes example_sizes(std::span<const Port> inputs, size_t count);
Shape shape_at(const Port& input, const Sizes& sizes);

/// Why such names will not do for the inputs, or for the outputs. Empty if they will.
std::string problem_with_names(std::span<const Port> ports);

/// Builds the program's nodes. Throws for users unless the arguments are what it takes.
std::vector<Array> call(const Source& source, std::span<const Array> arguments,
                        std::span<const Array> constants, Device device);

/// Traces a function for a target, at as many sizes as it takes.
Source trace_source(const Function& function, const std::vector<Array>& arguments,
                    std::string_view target, const ExportOptions& options);

}  // namespace samebits::artifact
