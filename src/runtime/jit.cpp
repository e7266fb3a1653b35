#include <fmt/core.h>
#include <samebits/embed.h>
#include <samebits/error.h>
#include <samebits/runtime.h>

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "base/locks.h"
#include "graph/complex.h"
#include "graph/donation.h"
#include "graph/lazy.h"
#include "graph/tape.h"
#include "runtime/choices.h"
#include "runtime/context.h"
#include "runtime/evaluate.h"
#include "runtime/program.h"
#include "runtime/storage.h"
#include "runtime/tracing.h"
#include "runtime/transfer.h"

namespace samebits {
namespace {

constexpr size_t kCachedTraces = 256;

using Spans = std::vector<std::span<std::byte>>;

void add_spans(std::span<const Array> arrays, std::span<const Buffer> buffers, Spans& spans) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (!buffers[i]) continue;
    spans.emplace_back(static_cast<std::byte*>(buffers[i]->memory()),
                       arrays[i].size() * size_of(arrays[i].dtype()));
  }
}

/// Gives a kernel of its own to each result that updates a donated argument element by element:
/// only such a kernel may work in place. One that goes into another such result joins its kernel.
void isolate_updates(TracedWork& work, std::span<const size_t> donated) {
  std::vector<Node>& nodes = work.structure.nodes;
  std::vector<size_t> donated_width(nodes.size());
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    if (node.kind == NodeKind::input && work.inputs[node.payload].is_argument &&
        std::ranges::count(donated, work.inputs[node.payload].position) > 0) {
      donated_width[id] = size_of(node.dtype);
    }
    const bool keeps_places = node.kind == NodeKind::map ||
                              (node.kind == NodeKind::view && node.payload == Structure::kReshape);
    for (int i = 0; keeps_places && i < operand_count(node); ++i)
      donated_width[id] |= donated_width[node.operands.at(i)];
  }
  std::vector<bool> is_update(nodes.size());
  for (const NodeId output : work.structure.outputs)
    is_update[output] = (donated_width[output] & size_of(nodes[output].dtype)) != 0;
  std::vector<bool> feeds_update(nodes.size());
  for (size_t id = nodes.size(); id-- > 0;) {
    Node& node = nodes[id];
    if (node.kind != NodeKind::map || (!is_update[id] && !feeds_update[id])) continue;
    if (!feeds_update[id]) node.payload |= kStored;
    for (int i = 0; i < operand_count(node); ++i) feeds_update[node.operands.at(i)] = true;
  }
}

/// A function's work for one signature, compiled.
class Trace {
 public:
  Trace(const Function& function, const std::vector<Array>& arguments,
        std::span<const size_t> donated = {}) {
    const TracedCall call(function, arguments);
    for (const Array& each : call.results()) {
      results_.push_back({each.dtype(), each.shape(), each.device()});
    }
    for (const std::vector<Array>& roots : group_by_device(call.results()))
      add_part(call, roots, donated);
  }

  /// Computes what the function captured, so that replays do not.
  void fix_captures() {
    captured_ = buffers_of(captures_);
    add_spans(captures_, captured_, captured_spans_);
    captures_.clear();
  }

  [[nodiscard]] const Spans& captured_spans() const { return captured_spans_; }

  /// Each result goes to its destination, if there are any and a kernel writes it.
  [[nodiscard]] std::vector<Array> replay(std::vector<Buffer> arguments,
                                          std::span<const Buffer> destinations = {}) const {
    std::vector<Array> arrays(results_.size());
    for (const Part& part : parts_) {
      std::vector<Buffer> buffers(part.program->buffer_count());
      // An argument is one input of one part.
      std::ranges::transform(part.inputs, buffers.begin(), [&](const TraceSource& source) {
        return source.is_argument ? std::move(arguments[source.position])
                                  : Buffer(captured_[source.position]);
      });
      for (const auto& [position, buffer] : part.outputs) {
        if (!destinations.empty() && !buffers[buffer]) buffers[buffer] = destinations[position];
      }
      part.program->replay(buffers, part.scalars);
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

  /// Borrows the caller's memory for each result that has elements.
  [[nodiscard]] std::vector<Buffer> borrow(
      std::span<const std::span<std::byte>> destinations) const {
    const auto refuse = [](const std::string& cause) {
      throw Error(ErrorKind::value, fmt::format("run_into: {}.", cause),
                  "give each result a destination of its size.");
    };
    if (destinations.size() != results_.size())
      refuse(fmt::format("there are {} results and {} destinations", results_.size(),
                         destinations.size()));
    std::vector<Buffer> buffers(results_.size());
    for (size_t i = 0; i < results_.size(); ++i) {
      const auto& [dtype, shape, device] = results_[i];
      const size_t bytes = element_count(shape) * size_of(dtype);
      if (destinations[i].size() != bytes)
        refuse(fmt::format("result {} has {} bytes, and its destination {}", i, bytes,
                           destinations[i].size()));
      if (bytes == 0) continue;
      check_address("run_into", destinations[i].data(), dtype, device);
      buffers[i] = std::make_shared<Storage>(destinations[i].data());
    }
    return buffers;
  }

  [[nodiscard]] Explanation explanation() const {
    Explanation explanation;
    std::set<std::string_view> rules;
    for (const Part& part : parts_) {
      const size_t first = explanation.buffers.size();
      part.program->explain(explanation);
      rules.insert(part.program->rules().begin(), part.program->rules().end());
      const std::span buffers = std::span(explanation.buffers).subspan(first);
      if (buffers.empty()) continue;
      for (const auto& [position, buffer] : part.outputs)
        buffers[buffer].name = fmt::format("result {}", position);
      for (size_t i = 0; i < part.inputs.size(); ++i) {
        const auto [is_argument, position] = part.inputs[i];
        buffers[i].name = fmt::format("{} {}", is_argument ? "argument" : "constant", position);
      }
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

  void add_part(const TracedCall& call, std::span<const Array> roots,
                std::span<const size_t> donated) {
    const Device device = roots.front().device();
    TracedWork work = call.work_for(roots, captures_);
    if (!donated.empty()) isolate_updates(work, donated);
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
  Spans captured_spans_;
};

/// All that a trace may depend on.
std::vector<int64_t> signature_of(const std::vector<Array>& arguments) {
  constexpr size_t kTypicalWords = 6;
  std::vector<int64_t> words;
  words.reserve(kTypicalWords * (arguments.size() + 1));
  words.insert(words.end(), {static_cast<int64_t>(lazy::current_tier()), DeviceAccess::id(Device()),
                             choices_epoch()});
  for (const Array& argument : arguments) {
    const Shape& shape = argument.shape();
    words.insert(words.end(), {static_cast<int64_t>(argument.dtype()),
                               DeviceAccess::id(argument.device()), std::ssize(shape)});
    words.insert(words.end(), shape.begin(), shape.end());
  }
  return words;
}

/// Throws unless the destinations lie apart from each other and from what the call reads.
void check_apart(Spans taken, std::span<const std::span<std::byte>> destinations) {
  for (const std::span<std::byte> destination : destinations) {
    const auto overlaps = [&](std::span<std::byte> other) {
      return std::less()(other.data(), destination.data() + destination.size()) &&
             std::less()(destination.data(), other.data() + other.size());
    };
    if (!destination.empty() && std::ranges::any_of(taken, overlaps)) {
      throw Error(
          ErrorKind::value,
          "run_into: a destination overlaps an argument, a captured array or another destination.",
          "give each its own memory. To update an argument in place, donate it to jit.");
    }
    taken.push_back(destination);
  }
}

std::vector<Array> copy_of_first(const std::vector<Array>& arrays) {
  const Array x = lazy::interleaved(arrays[0]);
  const Array truth = lazy::constant(1, DType::bool_, x.shape(), x.device());
  return {lazy::map(Operation::select, x.dtype(), truth, x, x)};
}

class Jitted {
 public:
  Jitted(Function function, std::vector<size_t> donated)
      : function_(std::move(function)), donated_(std::move(donated)) {}

  std::vector<Array> call(const std::vector<Array>& arguments) {
    if (lazy::is_tracing() || lazy::is_in_formula() || tape::is_recording())
      return function_(arguments);
    const std::shared_ptr<const Trace> trace = trace_for(arguments);
    std::vector<Buffer> buffers = buffers_of(arguments);
    for (const size_t position : donated_) {
      if (position >= arguments.size()) {
        throw Error(ErrorKind::value,
                    fmt::format("jit: argument {} is donated, and the call has {}.", position,
                                arguments.size()),
                    "donate the positions of arguments, counting from 0.");
      }
    }
    for (const size_t position : donated_) {
      const std::weak_ptr<const Storage> shared = std::exchange(buffers[position], nullptr);
      buffers[position] = lazy::surrender(arguments[position]);
      if (!buffers[position]) buffers[position] = shared.lock();
    }
    return trace->replay(std::move(buffers));
  }

  std::vector<Array> call_into(const std::vector<Array>& arguments,
                               std::span<const std::span<std::byte>> destinations) {
    const std::shared_ptr<const Trace> trace = trace_for(arguments);
    const std::vector<Buffer> borrowed = trace->borrow(destinations);
    const std::vector<Buffer> buffers = buffers_of(arguments);
    Spans read = trace->captured_spans();
    add_spans(arguments, buffers, read);
    check_apart(std::move(read), destinations);
    std::vector<Array> results = trace->replay(buffers, borrowed);
    // No kernel writes a result that is an argument, or the same as another.
    for (size_t i = 0; i < results.size(); ++i) {
      if (!borrowed[i] || lazy::buffer_of(results[i]) == borrowed[i]) continue;
      const Array& result = results[i];
      const Array copy =
          Jitted(copy_of_first, {}).call_into({result}, destinations.subspan(i, 1))[0];
      results[i] =
          lazy::stored(lazy::buffer_of(copy), result.dtype(), result.shape(), result.device());
    }
    return results;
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
    const auto trace = std::make_shared<Trace>(function_, arguments, donated_);
    trace->fix_captures();
    Traces::Entries evicted;
    const auto lock = lock_table(Table::caches);
    if (const auto* const found = traces_.find(signature, hash)) return *found;
    return traces_.insert(std::move(signature), trace, 1, evicted);
  }

  Function function_;
  std::vector<size_t> donated_;
  Traces traces_{kCachedTraces};  ///< Guarded by Table::caches.
};

struct JittedCall {
  std::shared_ptr<Jitted> jitted;
  std::vector<Array> operator()(const std::vector<Array>& arguments) const {
    return jitted->call(arguments);
  }
};

}  // namespace

Function jit(Function function) { return jit(std::move(function), {}); }

Function jit(Function function, std::vector<size_t> donated) {
  check_callable(function, "jit");
  return JittedCall{std::make_shared<Jitted>(std::move(function), std::move(donated))};
}

std::vector<Array> run_into(const Function& function, const std::vector<Array>& arguments,
                            const std::vector<std::span<std::byte>>& destinations,
                            bool checks_indices) {
  check_callable(function, "run_into");
  const auto* const call = function.target<JittedCall>();
  std::vector<Array> results = call != nullptr
                                   ? call->jitted->call_into(arguments, destinations)
                                   : Jitted(function, {}).call_into(arguments, destinations);
  for (const Array& result : results) {
    if (checks_indices && result.size() > 0) sound_buffer(result);
  }
  return results;
}

Explanation explain(const Function& function, const std::vector<Array>& arguments) {
  check_callable(function, "explain");
  return Trace(function, arguments).explanation();
}

}  // namespace samebits
