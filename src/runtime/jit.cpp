#include <samebits/runtime.h>

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "base/locks.h"
#include "graph/lazy.h"
#include "runtime/context.h"
#include "runtime/evaluate.h"
#include "runtime/program.h"
#include "runtime/tracing.h"

namespace samebits {
namespace {

constexpr size_t kCachedTraces = 256;

/// A function's work for one signature, compiled.
class Trace {
 public:
  Trace(const Function& function, const std::vector<Array>& arguments) {
    const TracedCall call(function, arguments);
    for (const Array& each : call.results()) {
      results_.push_back({each.dtype(), each.shape(), each.device()});
    }
    for (const std::vector<Array>& roots : group_by_device(call.results())) add_part(call, roots);
  }

  /// Computes what the function captured, so that replays do not.
  void fix_captures() {
    captured_ = buffers_of(captures_);
    captures_.clear();
  }

  [[nodiscard]] std::vector<Array> replay(std::span<const Buffer> arguments) const {
    std::vector<Array> arrays(results_.size());
    for (const Part& part : parts_) {
      std::vector<Buffer> buffers(part.program->buffer_count());
      std::ranges::transform(part.inputs, buffers.begin(), [&](const TraceSource& source) {
        return source.is_argument ? arguments[source.position] : captured_[source.position];
      });
      part.program->run(buffers, part.scalars, {});
      for (const auto& [position, buffer] : part.outputs) {
        const Result& result = results_[position];
        arrays[position] = lazy::stored(buffers[buffer], result.dtype, result.shape, result.device);
      }
    }
    for (size_t i = 0; i < arrays.size(); ++i) {
      if (ArrayAccess::id(arrays[i]) != 0) continue;
      arrays[i] = lazy::constant(0, results_[i].dtype, results_[i].shape, results_[i].device);
    }
    return arrays;
  }

  [[nodiscard]] Explanation explanation() const {
    Explanation explanation;
    std::set<std::string_view> rules;
    for (const Part& part : parts_) {
      std::ranges::move(part.program->reports(), std::back_inserter(explanation.kernels));
      rules.insert(part.program->rules().begin(), part.program->rules().end());
    }
    explanation.rules = {rules.begin(), rules.end()};
    return explanation;
  }

 private:
  struct Result {
    DType dtype;
    Shape shape;
    Device device;
  };
  /// The work on one device.
  struct Part {
    std::shared_ptr<const Program> program;
    std::vector<TraceSource> inputs;
    std::vector<Bits> scalars;
    std::vector<std::pair<size_t, BufferId>> outputs;  ///< A position among the results, each.
  };

  void add_part(const TracedCall& call, std::span<const Array> roots) {
    const Device device = roots.front().device();
    TracedWork work = call.work_for(roots, captures_);
    Part part = {.program = program_for(context_of(device), work.structure),
                 .inputs = std::move(work.inputs),
                 .scalars = std::move(work.scalars)};
    for (size_t i = 0; i < results_.size(); ++i) {
      if (results_[i].device != device || element_count(results_[i].shape) == 0) continue;
      const NodeId node = work.structure.outputs[part.outputs.size()];
      part.outputs.emplace_back(i, part.program->buffer_of()[node]);
    }
    parts_.push_back(std::move(part));
  }

  std::vector<Result> results_;
  std::vector<Part> parts_;
  std::vector<Array> captures_;
  std::vector<Buffer> captured_;
};

/// All that a trace may depend on.
std::vector<int64_t> signature_of(const std::vector<Array>& arguments) {
  constexpr size_t kTypicalWords = 6;
  std::vector<int64_t> words;
  words.reserve(kTypicalWords * (arguments.size() + 1));
  words.insert(words.end(),
               {static_cast<int64_t>(lazy::current_tier()), DeviceAccess::id(Device())});
  for (const Array& argument : arguments) {
    const Shape& shape = argument.shape();
    words.insert(words.end(), {static_cast<int64_t>(argument.dtype()),
                               DeviceAccess::id(argument.device()), std::ssize(shape)});
    words.insert(words.end(), shape.begin(), shape.end());
  }
  return words;
}

class Jitted {
 public:
  explicit Jitted(Function function) : function_(std::move(function)) {}

  std::vector<Array> call(const std::vector<Array>& arguments) {
    if (lazy::is_tracing() || lazy::is_in_formula()) return function_(arguments);
    const std::shared_ptr<const Trace> trace = trace_for(arguments);
    return trace->replay(buffers_of(arguments));
  }

 private:
  using Traces = LruCache<std::vector<int64_t>, std::shared_ptr<const Trace>, HashWords>;

  // Threads that miss at once each trace: waiting for one of them could deadlock with whatever
  // locks the user's function takes.
  std::shared_ptr<const Trace> trace_for(const std::vector<Array>& arguments) {
    std::vector<int64_t> signature = signature_of(arguments);
    const size_t hash = HashWords()(signature);
    {
      const auto lock = lock_table(Table::caches);
      if (const auto* const found = traces_.find(signature, hash)) return *found;
    }
    const auto trace = std::make_shared<Trace>(function_, arguments);
    trace->fix_captures();
    Traces::Entries evicted;
    const auto lock = lock_table(Table::caches);
    if (const auto* const found = traces_.find(signature, hash)) return *found;
    return traces_.insert(std::move(signature), trace, 1, evicted);
  }

  Function function_;
  Traces traces_{kCachedTraces};  ///< Guarded by Table::caches.
};

}  // namespace

Function jit(Function function) {
  check_callable(function, "jit");
  return [jitted = std::make_shared<Jitted>(std::move(function))](
             const std::vector<Array>& arguments) { return jitted->call(arguments); };
}

Explanation explain(const Function& function, const std::vector<Array>& arguments) {
  check_callable(function, "explain");
  return Trace(function, arguments).explanation();
}

}  // namespace samebits
