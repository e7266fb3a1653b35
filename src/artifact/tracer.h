#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "artifact/source.h"

namespace samebits::artifact {

/// Traces one function at many shapes, and gathers what it captures.
class Tracer {
 public:
  Tracer(const Function& function, const std::vector<Array>& arguments)
      : function_(function), arguments_(arguments) {}

  /// Each has its own content.
  std::vector<Array> constants;
  /// Those of the last trace, without names.
  std::vector<Port> results;
  /// What the function raised at the last shapes that it did not take.
  std::string last_failure;

  /// One shape for each argument.
  Sketch trace(const std::vector<Shape>& shapes);
  std::optional<Sketch> try_trace(const std::vector<Shape>& shapes);

 private:
  size_t number_of(const Array& capture);

  const Function& function_;
  const std::vector<Array>& arguments_;
  std::unordered_map<uint32_t, size_t> by_node_;
  std::map<std::string, size_t> by_digest_;
};

/// Numbers the open sizes in `inputs`, where they are all 0 so far. Axes that were equal at the
/// export share a size if the function does not let them differ. Returns the values to try for
/// each.
Box find_open_sizes(Tracer& tracer, std::vector<Port>& inputs);

/// Cuts a box into those in which the function builds one Sketch, whose numbers follow formulas.
std::vector<Case> find_cases(Tracer& tracer, const std::vector<Port>& inputs, const Box& box);

}  // namespace samebits::artifact
