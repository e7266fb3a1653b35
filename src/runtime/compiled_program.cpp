#include <algorithm>
#include <atomic>
#include <utility>

#include "base/interrupt.h"
#include "runtime/context.h"
#include "runtime/planner.h"
#include "runtime/program.h"
#include "runtime/report.h"
#include "runtime/storage.h"

namespace samebits {
namespace {

using Kernels = std::vector<std::shared_ptr<const CompiledKernel>>;

constinit std::atomic<int64_t> launched = 0;

/// The faults that reach one output of a kernel: those of the inputs that it loads, and the
/// launch's own if it has a `bound`. Fusion thus spreads no fault to an unrelated array.
Faults faults_of_output(const Nest& nest, size_t output, const Step& step,
                        std::span<const Buffer> buffers, const Faults& own) {
  Faults faults;
  std::vector<bool> is_used(nest.expressions.size());
  is_used[nest.outputs[output].expression] = true;
  for (size_t i = is_used.size(); i-- > 0;) {
    if (!is_used[i]) continue;
    const Expression& expression = nest.expressions[i];
    if (expression.kind == ExpressionKind::bound) faults.include(own);
    if (expression.kind == ExpressionKind::load) {
      faults.include(buffers[step.inputs[expression.slot]]->faults());
    }
    for (const ExpressionId operand : expression.operands) {
      if (operand != kNone) is_used[operand] = true;
    }
  }
  return faults;
}

class CompiledProgram final : public Program {
 public:
  CompiledProgram(Context& context, const MergedGraph& merged, Plan plan, Kernels kernels)
      : Program(merged, plan.buffers),
        context_(context),
        plan_(std::move(plan)),
        kernels_(std::move(kernels)) {}

  void run(std::span<Buffer> buffers, std::span<const Bits> scalars,
           const std::vector<bool>& keep) const override {
    Operands operands;
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      allow_interrupt();
      const Step& step = plan_.steps[i];
      gather_operands(step, buffers, scalars, operands);
      const Faults own = launch(step, *kernels_[i]->executable, operands);
      spread_faults(step, kernels_[i]->checked->kernel().nest, buffers, own, operands);
      for (const BufferId dead : step.dead) {
        if (keep.empty() || !keep[dead]) buffers[dead].reset();
      }
    }
    context_.backend->flush();
  }

  [[nodiscard]] std::vector<KernelReport> reports() const override {
    std::vector<KernelReport> reports;
    reports.reserve(kernels_.size());
    for (size_t i = 0; i < kernels_.size(); ++i) {
      reports.push_back(report(*context_.backend, *kernels_[i]->checked, plan_, plan_.steps[i]));
    }
    return reports;
  }

 private:
  /// Those of one step. The vectors are reused by the next.
  struct Operands {
    std::vector<void*> memory;
    std::vector<Bits> scalars;
    std::vector<Storage*> outputs;
  };

  void gather_operands(const Step& step, std::span<Buffer> buffers, std::span<const Bits> scalars,
                       Operands& operands) const {
    operands.memory.clear();
    operands.memory.reserve(step.inputs.size() + step.outputs.size());
    operands.scalars.clear();
    operands.scalars.reserve(step.scalars.size());
    operands.outputs.clear();
    for (const BufferId input : step.inputs) operands.memory.push_back(buffers[input]->memory());
    for (const BufferId output : step.outputs) {
      auto storage = std::make_shared<Storage>(context_.pool, plan_.buffers[output].bytes);
      operands.memory.push_back(storage->memory());
      operands.outputs.push_back(storage.get());
      buffers[output] = std::move(storage);
    }
    for (const uint32_t scalar : step.scalars) operands.scalars.push_back(scalars[scalar]);
  }

  [[nodiscard]] Faults launch(const Step& step, const Executable& executable,
                              const Operands& operands) const {
    const Block scratch(context_.pool, static_cast<size_t>(executable.scratch_bytes()));
    const Launch launch = {.buffers = operands.memory,
                           .arguments = step.arguments,
                           .scalars = operands.scalars,
                           .scratch = scratch.memory()};
    launched.fetch_add(1, std::memory_order_relaxed);
    if (step.can_fault) return context_.faults.launch(executable, launch);
    executable.launch(launch);
    return {};
  }

  static void spread_faults(const Step& step, const Nest& nest, std::span<const Buffer> buffers,
                            const Faults& own, const Operands& operands) {
    Faults all = own;
    for (const BufferId input : step.inputs) all.include(buffers[input]->faults());
    if (all.is_clear()) return;
    for (size_t i = 0; i < operands.outputs.size(); ++i) {
      operands.outputs[i]->include_faults(
          operands.outputs.size() == 1 ? all : faults_of_output(nest, i, step, buffers, own));
    }
  }

  Context& context_;
  Plan plan_;
  Kernels kernels_;
};

}  // namespace

std::shared_ptr<const Program> compile_program(Context& context, const MergedGraph& merged) {
  const Graph& graph = merged.graph;
  const std::vector<Fusion> fusions = checked_fusions(graph, context.backend->profile());
  Kernels kernels = context.kernels.kernels_for(fusions);
  std::vector<const Checked*> checked;
  checked.reserve(kernels.size());
  for (const auto& kernel : kernels) checked.push_back(kernel->checked.get());
  Plan plan = checked_plan(graph, fusions, checked);
  return std::make_shared<CompiledProgram>(context, merged, std::move(plan), std::move(kernels));
}

int64_t launched_count() { return launched; }

}  // namespace samebits
