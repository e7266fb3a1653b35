// The four obligations of a map kernel's WGSL.

#include <fmt/core.h>
#include <samebits/error.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "check/check.h"
#include "conform/random_program.h"
#include "prove/cut_points.h"
#include "prove/hints.h"
#include "prove/invocation.h"
#include "prove/meaning.h"
#include "prove/solver.h"
#include "runtime/context.h"
#include "runtime/planner.h"
#include "runtime/tracing.h"

namespace samebits {
namespace proving {
namespace {

using namespace smt;

/// The part of one word that an element takes.
struct Field {
  Term word;
  Term mask;
  Term value;
};

/// Any point of an output, or the one that a witness names.
Coordinates any_point(const Nest& nest, uint32_t output, const Model& known = {}) {
  Coordinates point;
  for (AxisId axis = 0; axis < nest.axes.size(); ++axis) {
    const std::string name = fmt::format("axis{}", axis);
    const bool is_spanned = (nest.outputs[output].axes & axis_bit(axis)) != 0;
    point.push_back(known.contains(name)
                        ? constant(known.at(name), 64)
                        : variable(name, 64, 0, is_spanned ? nest.axes[axis].extent.value - 1 : 0));
  }
  return point;
}

/// An element of an output, with the source's value.
struct Element {
  Element(const Nest& nest, uint32_t output, const Coordinates& point) : output(output) {
    const Output& declared = nest.outputs[output];
    position = value_at(nest, declared.offset, point);
    value = value_at(nest, declared.expression, point);
    if (value->sort == kBool) value = choose(value, constant(1, 8), constant(0, 8));
    const Term bit = position * constant(value->sort, 64);
    const Term shift = resize(extract(bit, 0, 5), 32);
    for (int first = 0; first < value->sort; first += 32) {
      const Term part = extract(value, first, std::min(value->sort, 32));
      fields.push_back({extract(bit, 5, 32) + constant(first / 32, 32),
                        constant(mask_of(part->sort), 32) << shift, resize(part, 32) << shift});
    }
  }

  [[nodiscard]] Term is_written_by(const Invocation& invocation) const {
    Term all = truth(true);
    for (const Field& field : fields)
      all = all & equal(invocation.written(output, field.word) & field.mask, field.mask);
    return all;
  }

  uint32_t output;
  Term position;
  Term value;
  std::vector<Field> fields;
};

class KernelProver {
 public:
  KernelProver(const Launched& launched, int timeout)
      : launched_(launched),
        nest_(launched.checked.kernel().nest),
        blocks_(grid_size(nest_, launched.checked.kernel().stages[0], {})),
        timeout_(timeout) {}

  void run(std::vector<Obligation>& obligations) {
    obligations.push_back(solve(bounds(), timeout_));
    for (uint32_t output = 0; output < nest_.outputs.size(); ++output) {
      const size_t first = obligations.size();
      obligations.push_back(solve(race(output), timeout_));
      obligations.push_back(solve(value(output), timeout_));
      obligations.push_back(coverage(output));
      for (size_t i = first; output > 0 && i < obligations.size(); ++i)
        obligations[i].name += fmt::format("-{}", output);
    }
  }

 private:
  [[nodiscard]] Term any_thread(const std::string& name) const {
    return variable(name, 32, 0, Invocation::threads(launched_) - 1);
  }

  /// The other obligations then need only the blocks that have work.
  [[nodiscard]] Query bounds() const {
    const Term surplus = variable("surplus_block", 32, blocks_);
    const Invocation idle(launched_, "idle", surplus, thread_);
    Term acts = idle.strays();
    for (const Invocation::Write& write : idle.writes()) acts = acts | write.active;
    return {"bounds",
            "Every access is within its binding, and the blocks of a larger launch write nothing.",
            invocation_.strays() | acts,
            {{"block", choose(invocation_.strays(), block_, surplus)}, {"thread", thread_}}};
  }

  [[nodiscard]] Query race(uint32_t output) const {
    const Term block = variable("other_block", 32, 0, blocks_ - 1);
    const Term thread = any_thread("other_thread");
    const Invocation other(launched_, "other", block, thread);
    const Term word = variable("word", 32);
    return {"race",
            "No two invocations write one word, but for different bits of it by atomics.",
            ~(equal(block, block_) & equal(thread, thread_)) &
                ~is(invocation_.written(output, word) & other.written(output, word), 0),
            {{"block", block_},
             {"thread", thread_},
             {"other_block", block},
             {"other_thread", thread},
             {"word", word}}};
  }

  [[nodiscard]] Query value(uint32_t output) const {
    const Element element(nest_, output, any_point(nest_, output));
    Term is_wrong = truth(false);
    Term got = constant(0, 32);
    Term wanted = got;
    for (const Field& field : element.fields) {
      for (const Invocation::Write& write : invocation_.writes()) {
        if (write.output != output) continue;
        const Term mask = write.mask & field.mask;
        const Term differs = write.active & equal(write.word, field.word) &
                             ~equal(write.value & mask, field.value & mask);
        is_wrong = is_wrong | differs;
        got = choose(differs, write.value & mask, got);
        wanted = choose(differs, field.value & mask, wanted);
      }
    }
    return {.name = "value",
            .claim = "Whatever an invocation writes to an element is the source's value.",
            .violation = is_wrong,
            .shown = {{"block", block_},
                      {"thread", thread_},
                      {"element", element.position},
                      {"written", got},
                      {"wanted", wanted}},
            .shortcut = has_unexplained_write(output)};
  }

  /// Guesses which elements each write holds, and asks whether it is exactly their values. That
  /// spares the solver the search among all pairs of a write and an element.
  [[nodiscard]] Term has_unexplained_write(uint32_t output) const {
    std::vector<std::pair<Term, Field>> candidates;
    const Coordinates any = any_point(nest_, output);
    for (const Coordinates& point :
         Hints(launched_.checked.kernel(), output).points_of(block_, thread_)) {
      Term exists = truth(true);
      for (AxisId axis = 0; axis < point.size(); ++axis)
        exists = exists & at_most(point[axis], constant(any[axis]->most, 64));
      for (const Field& field : Element(nest_, output, point).fields)
        candidates.emplace_back(exists, field);
    }
    Term result = truth(false);
    for (const Invocation::Write& write : invocation_.writes()) {
      if (write.output != output) continue;
      std::vector<Term> meets;
      meets.reserve(candidates.size());
      for (const auto& [exists, field] : candidates)
        meets.push_back(exists & equal(write.word, field.word) & ~is(write.mask & field.mask, 0));
      const std::vector<uint64_t> sample = sample_of(write.active, meets);
      Term holds = truth(true);
      Term rest = write.mask;
      for (size_t i = 0; i < sample.size(); ++i) {
        if (sample[i] == 0) continue;
        const Field& field = candidates[i].second;
        holds = holds & meets[i] & equal(write.value & field.mask, field.value);
        rest = rest & ~field.mask;
      }
      result = result | with_cut_points(write.active, ~(holds & is(rest, 0)));
    }
    return result;
  }

  [[nodiscard]] Obligation coverage(uint32_t output) const {
    const Coordinates point = any_point(nest_, output);
    const Element element(nest_, output, point);
    const auto [block, thread] = Hints(launched_.checked.kernel(), output).writer_of(point);
    const Term has_writer = less(block, constant(blocks_, 32)) &
                            less(thread, constant(Invocation::threads(launched_), 32)) &
                            element.is_written_by(Invocation(launched_, "writer", block, thread));
    Query query{"coverage",
                "Each element is written by an invocation of the launch.",
                ~has_writer,
                {{"element", element.position}}};
    for (AxisId axis = 0; axis < point.size(); ++axis)
      query.shown.emplace_back(fmt::format("axis{}", axis), point[axis]);
    Model model;
    Obligation obligation = solve(query, timeout_, &model);
    if (obligation.verdict != Verdict::refuted) return obligation;
    obligation.detail = fmt::format("no invocation writes element {}", model["element"]);
    const Query by_another{
        "",
        "",
        Element(nest_, output, any_point(nest_, output, model)).is_written_by(invocation_),
        {{"thread", thread_}}};
    if (solve(by_another, timeout_).verdict == Verdict::proved) return obligation;
    obligation.verdict = Verdict::unknown;
    obligation.detail = fmt::format(
        "element {} is not always written by the invocation that the Tile program names",
        model["element"]);
    return obligation;
  }

  const Launched& launched_;
  const Nest& nest_;
  int64_t blocks_;
  int timeout_;
  Term block_ = variable("working_block", 32, 0, blocks_ - 1);
  Term thread_ = any_thread("thread");
  Invocation invocation_{launched_, "own", block_, thread_};
};

Profile profile_for(const ProveOptions& options) {
  if (!options.device) return webgpu_profile({});
  const Profile& profile = context_of(*options.device).backend->profile();
  if (profile.target == Target::webgpu) return profile;
  throw Error(ErrorKind::device,
              fmt::format("prove: the kernels of {} are not WGSL.", options.device->name()),
              "choose a WebGPU device, or none for a browser's shaders.");
}

void prove_kernel(const Graph& graph, const Fusion& fusion, const ProveOptions& options,
                  Proof& proof) {
  if (std::ranges::count(fusion.nest.expressions, DType::float64, &Expression::dtype) != 0) {
    throw Unsupported{"WGSL has no float64"};
  }
  const Profile profile = profile_for(options);
  const Checked checked = check(schedule(fusion.nest, profile), profile);
  std::vector<int64_t> bytes;
  for (const auto* nodes : {&fusion.inputs, &fusion.outputs}) {
    for (const NodeId node : *nodes)
      bytes.push_back((buffer_for(graph, node).bytes + 15) / 16 * 16);
  }
  if (!checked.kernel().name.starts_with("map"))
    throw Unsupported{fmt::format("it is a {} kernel, not a map", checked.kernel().name)};
  const wgsl::Placement placement = wgsl::place(checked, bytes);
  if (placement.pack_bytes != wgsl::Placement().pack_bytes)
    throw Unsupported{"its buffers are packed"};
  const wgsl::Shader shader = wgsl::emit(checked, placement).at(0);
  proof.wgsl = options.edit ? options.edit(shader.source) : shader.source;
  const Module module = parse_wgsl(proof.wgsl);
  const Launched launched{checked, module, shader.bindings, bytes};
  KernelProver(launched, options.timeout).run(proof.obligations);
}

std::vector<Task> tasks_for(const Function& function, const std::vector<Array>& arguments,
                            const ProveOptions& options) {
  const TracedCall call(function, arguments);
  std::vector<Array> roots = call.results();
  std::erase_if(roots, [](const Array& root) { return root.size() == 0; });
  std::vector<Array> captures;
  const auto graph =
      std::make_shared<Graph>(to_graph(call.work_for(roots, captures).structure).graph);
  std::vector<Task> tasks;
  for (const Fusion& fusion : checked_fusions(*graph, profile_for(options))) {
    const NodeId last = fusion.outputs.back();
    tasks.push_back(
        {fmt::format("kernel {}, for {} {}", tasks.size(), name_of(graph->nodes[last].dtype),
                     shape_text(graph->shape_of(last))),
         [graph, fusion, &options](Proof& proof) {
           prove_kernel(*graph, fusion, options, proof);
         }});
  }
  return tasks;
}

}  // namespace
}  // namespace proving

std::vector<Proof> prove(const Function& function, const std::vector<Array>& arguments,
                         const ProveOptions& options) {
  check_callable(function, "prove");
  return proving::run_tasks(proving::tasks_for(function, arguments, options), options);
}

std::vector<Proof> prove_random_kernels(uint64_t first, int count, const ProveOptions& options) {
  using namespace conformance;
  std::vector<proving::Task> tasks;
  for (uint64_t seed = first; std::ssize(tasks) < count; ++seed) {
    const RandomProgram program(seed, kEveryType & ~type_bit(DType::float64), true);
    const auto function = [&](const std::vector<Array>& x) {
      return std::vector{program.run(x, program.length())};
    };
    const std::vector<proving::Task> kernels =
        proving::tasks_for(function, program.arguments(Device("reference")), options);
    if (kernels.empty()) continue;
    tasks.push_back(
        {fmt::format("program {}: {}", seed, program.text(program.length())), kernels[0].run});
  }
  return proving::run_tasks(tasks, options);
}

}  // namespace samebits
