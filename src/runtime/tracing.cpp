#include "runtime/tracing.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include <utility>

#include "graph/complex.h"
#include "graph/walk.h"

namespace samebits {

TracedCall::TracedCall(const Function& function, const std::vector<Array>& arguments) {
  for (const Array& each : arguments) {
    placeholders_.push_back(lazy::placeholder(each.dtype(), each.shape(), each.device()));
    positions_.emplace(ArrayAccess::id(lazy::interleaved(placeholders_.back())), positions_.size());
  }
  const lazy::TraceScope scope;
  results_ = function(placeholders_);
}

TracedWork TracedCall::work_for(std::span<const Array> roots, std::vector<Array>& captures) const {
  lazy::Snapshot snapshot = lazy::snapshot_for_trace(roots);
  TracedWork work = {.structure = std::move(snapshot.structure),
                     .scalars = std::move(snapshot.scalars)};
  for (Array& leaf : snapshot.leaves) {
    if (const auto found = positions_.find(ArrayAccess::id(leaf)); found != positions_.end()) {
      work.inputs.push_back({.is_argument = true, .position = found->second});
    } else {
      work.inputs.push_back({.position = captures.size()});
      captures.push_back(std::move(leaf));
    }
  }
  return work;
}

void detail::trace(const Function& function, const std::vector<Array>& arguments) {
  const TracedCall call(function, arguments);
}

void check_callable(const Function& function, std::string_view caller) {
  if (function) return;
  throw Error(ErrorKind::value, fmt::format("{}: the function is empty.", caller),
              "pass a function that can be called.");
}

}  // namespace samebits
