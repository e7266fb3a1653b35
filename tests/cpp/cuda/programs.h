#pragma once

#include <samebits/samebits.h>

#include <cstddef>
#include <string>
#include <vector>

/// Programs that between them reach all of the PTX emitter.
namespace samebits::cuda_test {

struct HostArray {
  DType dtype;
  Shape shape;
  std::vector<std::byte> bytes;
};

struct Program {
  std::string name;
  std::vector<HostArray> inputs;
  Function function;

  [[nodiscard]] std::vector<Array> inputs_on(Device device) const;
};

/// Every primitive and cast for every dtype, on all pairs of edge values: from stored inputs, and
/// with each edge value as a constant, which the assembler folds.
std::vector<Program> primitive_programs();
std::vector<Program> constant_programs();

/// Every form of every generator. A `growth` above 0 lengthens the axes by that much, so that in a
/// process that has seen other lengths they become parameters.
std::vector<Program> generator_programs(int64_t growth);

}  // namespace samebits::cuda_test
