#pragma once

#include <samebits/runtime.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/structure.h"

namespace samebits {

/// Where an input of traced work comes from.
struct TraceSource {
  bool is_argument = false;  ///< Else it is captured.
  size_t position = 0;
};

struct TracedWork {
  Structure structure;  ///< Its outputs are the roots, in order.
  std::vector<TraceSource> inputs;
  std::vector<Bits> scalars;
};

/// One call of a function, with placeholders for its arguments.
class TracedCall {
 public:
  TracedCall(const Function& function, const std::vector<Array>& arguments);

  [[nodiscard]] const std::vector<Array>& results() const { return results_; }

  /// The work behind some of the results, which have elements. Appends what it captures.
  [[nodiscard]] TracedWork work_for(std::span<const Array> roots,
                                    std::vector<Array>& captures) const;

 private:
  std::vector<Array> placeholders_;
  std::unordered_map<uint32_t, size_t> positions_;  ///< Of the placeholders, by node.
  std::vector<Array> results_;
};

/// Throws for an empty function. `caller` is the name that the error starts with.
void check_callable(const Function& function, std::string_view caller);

}  // namespace samebits
