#include "conform/guarded_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "check/check.h"
#include "runtime/context.h"
#include "runtime/planner.h"
#include "runtime/probe.h"
#include "runtime/tracing.h"

namespace samebits::conformance {
namespace {

class GuardedBuffer {
 public:
  GuardedBuffer(Context& context, size_t bytes, std::span<const std::byte> content = {})
      : backend_(*context.backend),
        start_(backend_.has_addresses() ? kBand : 0),
        bytes_(bytes),
        image_(start_ + bytes + kBand),
        block_(context.pool, image_.size()) {
    // As floats of any width these are mostly NaNs, and they are never all alike.
    for (size_t i = 0; i < image_.size(); ++i)
      image_[i] = std::byte(0xFF - (i % 2 == 0 ? i % 7 : 0));
    std::ranges::copy(content, image_.begin() + start_);
    backend_.upload(block_.memory(), image_);
  }

  [[nodiscard]] void* memory() const { return static_cast<std::byte*>(block_.memory()) + start_; }

  /// Reads the memory back. Says where it has changed, outside the content if that may.
  std::string inspect(bool may_change) {
    Bytes now(image_.size());
    backend_.download(now, block_.memory());
    if (may_change) std::copy_n(now.begin() + start_, bytes_, image_.begin() + start_);
    const auto changed = std::ranges::mismatch(now, image_).in1;
    if (changed == now.end()) return "";
    return fmt::format("byte {} of a buffer of {}", changed - now.begin() - start_, bytes_);
  }

  [[nodiscard]] std::span<const std::byte> content() const {
    return std::span(image_).subspan(start_, bytes_);
  }

 private:
  static constexpr int64_t kBand = 4096;

  Backend& backend_;
  int64_t start_;
  size_t bytes_;
  Bytes image_;  ///< What the memory should hold.
  Block block_;
};

/// Launches one step, and says what it wrote besides its outputs and its scratch.
std::string run_step(Context& context, const Executable& executable, const Step& step,
                     std::deque<GuardedBuffer>& buffers, std::span<const Bits> all_scalars,
                     const Variant& variant) {
  std::vector<void*> memory;
  for (const auto* list : {&step.inputs, &step.outputs}) {
    for (const BufferId buffer : *list) memory.push_back(buffers[buffer].memory());
  }
  const std::vector<Bits> scalars = scalars_of(step, all_scalars);
  GuardedBuffer scratch(context, executable.scratch_bytes());
  const Launch launch{memory,           step.arguments, scalars,
                      scratch.memory(), nullptr,        variant.surplus_blocks};
  for (int repeat = 0; repeat < variant.repeats; ++repeat) {
    if (step.can_fault) {
      std::ignore = context.faults.launch(executable, launch);
    } else {
      executable.launch(launch);
    }
  }
  std::string damage = scratch.inspect(true);
  for (BufferId buffer = 0; buffer < buffers.size() && damage.empty(); ++buffer) {
    damage = buffers[buffer].inspect(std::ranges::count(step.outputs, buffer) != 0);
  }
  return damage;
}

}  // namespace

GuardedRun run_guarded(const Function& function, const std::vector<Array>& arguments,
                       const Variant& variant) {
  Context& context = context_of(arguments.at(0).device());
  const TracedCall call(function, arguments);
  std::vector<Array> captures;
  const TracedWork work = call.work_for(call.results(), captures);
  const Graph graph = to_graph(work.structure).graph;
  expect(captures.empty() && graph.outputs.size() == 1, "a guarded run has arguments and a result");

  const std::vector<Fusion> fusions = checked_fusions(graph, context.backend->profile());
  std::vector<std::shared_ptr<const Checked>> kernels;
  std::vector<const Checked*> pointers;
  for (const Fusion& fusion : fusions) {
    Profile profile = context.kernels.profile_for(fusion.nest);
    profile.units = variant.units.value_or(profile.units);
    kernels.push_back(std::make_shared<const Checked>(
        check(schedule(fusion.nest, profile, variant.options), profile)));
    pointers.push_back(kernels.back().get());
  }
  const Plan plan = checked_plan(graph, fusions, pointers);

  std::deque<GuardedBuffer> buffers;
  for (const PlanBuffer& buffer : plan.buffers) {
    Bytes content;
    if (buffers.size() < work.inputs.size()) {
      content.resize(buffer.bytes);
      arguments[work.inputs[buffers.size()].position].copy_to(content, buffer.dtype);
    }
    buffers.emplace_back(context, buffer.bytes, content);
  }
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const std::string damage = run_step(context, *context.backend->compile(kernels[i]),
                                        plan.steps[i], buffers, work.scalars, variant);
    if (!damage.empty()) {
      return {.damage = fmt::format("the kernel {} wrote {}", kernels[i]->kernel().name, damage)};
    }
  }
  return {column_of(call.results()[0].dtype(), buffers[plan.outputs[0]].content())};
}

}  // namespace samebits::conformance
