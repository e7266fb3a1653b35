#include "runtime/report.h"

#include <fmt/core.h>
#include <samebits/backend.h>

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <tuple>

#include "base/phrases.h"
#include "tile/text.h"

namespace samebits {
namespace {

/// For each point at which the expression is computed. Moves and casts count for nothing.
int flop_per_point(const Expression& expression) {
  if (!is_float(expression.dtype)) return 0;
  switch (expression.kind) {
    case ExpressionKind::dot:
    case ExpressionKind::decay: return 2;
    case ExpressionKind::reduce:
    case ExpressionKind::scan: return 1;
    case ExpressionKind::map: break;
    default: return 0;
  }
  if (expression.operation == Operation::fma) return 2;
  return expression.operation != Operation::cast &&
                 is_float_arithmetic(expression.operation, expression.dtype)
             ? 1
             : 0;
}

int64_t count_flop(const Nest& nest, std::span<const int64_t> arguments) {
  const std::vector<AxisSet> axes_used = dependencies(nest);
  double total = 0;
  for (size_t i = 0; i < nest.expressions.size(); ++i) {
    const Expression& expression = nest.expressions[i];
    double flop = flop_per_point(expression);
    for (AxisId axis = 0; axis < nest.axes.size(); ++axis) {
      if ((axes_used[i] & axis_bit(axis)) == 0 && axis != expression.axis) continue;
      flop *= static_cast<double>(value_of(nest.axes[axis].extent, arguments));
    }
    total += flop;
  }
  return static_cast<int64_t>(std::min(total, 0x1p62));
}

std::string name_with_extents(const Kernel& kernel, std::span<const int64_t> arguments) {
  std::string name = kernel.name;
  char separator = ' ';
  for (const Axis& axis : kernel.nest.axes) {
    name += fmt::format("{}{}", separator, value_of(axis.extent, arguments));
    separator = 'x';
  }
  return name;
}

/// The folds first, and then the most frequent primitives.
std::string operations_of(const Nest& nest) {
  constexpr size_t kMostShown = 3;
  std::map<std::pair<bool, std::string>, int> counts;
  for (const Expression& expression : nest.expressions) {
    const std::string operation(name_of(expression.operation));
    switch (expression.kind) {
      case ExpressionKind::map: ++counts[{true, operation}]; break;
      case ExpressionKind::reduce: ++counts[{false, "reduce " + operation}]; break;
      case ExpressionKind::scan: ++counts[{false, "scan " + operation}]; break;
      case ExpressionKind::dot: ++counts[{false, "dot"}]; break;
      case ExpressionKind::decay: ++counts[{false, "decay"}]; break;
      case ExpressionKind::loop: ++counts[{false, "loop"}]; break;
      case ExpressionKind::bound: ++counts[{false, "index"}]; break;
      default: break;
    }
  }
  std::vector<std::tuple<bool, int, std::string>> order;
  order.reserve(counts.size());
  for (const auto& [key, count] : counts) order.emplace_back(key.first, -count, key.second);
  std::ranges::sort(order);
  std::vector<std::string> words;
  for (const auto& [is_map, less, name] :
       std::span(order).first(std::min(order.size(), kMostShown)))
    words.push_back(less == -1 ? name : fmt::format("{} x{}", name, -less));
  if (order.size() > kMostShown) words.emplace_back("...");
  return words.empty() ? "copy" : with_commas(words);
}

}  // namespace

std::string tile_text(const Checked& checked) { return to_text(checked.kernel()); }

KernelReport summary(const Checked& checked, const Plan& plan, const Step& step) {
  KernelReport result = {.name = name_with_extents(checked.kernel(), step.arguments),
                         .flop = count_flop(checked.kernel().nest, step.arguments),
                         .operations = operations_of(checked.kernel().nest)};
  for (const BufferId input : step.inputs) result.bytes += plan.buffers[input].bytes;
  for (const BufferId output : step.outputs) result.bytes += plan.buffers[output].bytes;
  return result;
}

void add_reports(const Plan& plan, std::span<const Checked* const> kernels,
                 const SourceOf& source_of, Explanation& explanation) {
  const int64_t first = std::ssize(explanation.buffers);
  for (const PlanBuffer& buffer : plan.buffers) {
    explanation.buffers.push_back(
        {"", buffer.dtype, buffer.bytes / static_cast<int64_t>(size_of(buffer.dtype))});
  }
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Step& step = plan.steps[i];
    KernelReport& report = explanation.kernels.emplace_back(summary(*kernels[i], plan, step));
    report.source = source_of(*kernels[i]);
    report.tile = tile_text(*kernels[i]);
    // Every step of a plan has been through `check_fusions` and `check_plan` as well.
    report.checks = kernels[i]->obligations();
    report.checks.insert(report.checks.end(), {"fusion", "plan"});
    for (const BufferId input : step.inputs) report.reads.push_back(first + input);
    for (const BufferId output : step.outputs) report.writes.push_back(first + output);
  }
}

std::string Explanation::table() const {
  size_t width = std::string_view("kernel").size();
  for (const KernelReport& kernel : kernels) width = std::max(width, kernel.name.size());
  const auto row = [&](auto number, const auto& name, auto flop, auto bytes, const auto& checks) {
    return fmt::format("{:>3}  {:<{}}  {:>14}  {:>12}  {}\n", number, name, width, flop, bytes,
                       checks);
  };
  std::string text = row("#", "kernel", "flop", "bytes", "checks");
  for (size_t i = 0; i < kernels.size(); ++i) {
    text +=
        row(i, kernels[i].name, kernels[i].flop, kernels[i].bytes, with_commas(kernels[i].checks));
  }
  return rules.empty() ? text : fmt::format("{}rules: {}\n", text, with_commas(rules));
}

}  // namespace samebits
