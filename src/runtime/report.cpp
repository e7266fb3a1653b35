#include "runtime/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <string>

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

std::string joined(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += text.empty() ? word : ", " + word;
  return text;
}

}  // namespace

std::string tile_text(const Checked& checked) { return to_text(checked.kernel()); }

KernelReport report(const Backend& backend, const Checked& checked, const Plan& plan,
                    const Step& step) {
  KernelReport result = {.name = name_with_extents(checked.kernel(), step.arguments),
                         .source = backend.source(checked),
                         .tile = to_text(checked.kernel()),
                         .flop = count_flop(checked.kernel().nest, step.arguments),
                         .checks = checked.obligations()};
  for (const BufferId input : step.inputs) result.bytes += plan.buffers[input].bytes;
  for (const BufferId output : step.outputs) result.bytes += plan.buffers[output].bytes;
  // Every step of a plan has been through `check_fusion` and `check_plan` as well.
  result.checks.insert(result.checks.end(), {"fusion", "plan"});
  return result;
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
    text += row(i, kernels[i].name, kernels[i].flop, kernels[i].bytes, joined(kernels[i].checks));
  }
  return rules.empty() ? text : fmt::format("{}rules: {}\n", text, joined(rules));
}

}  // namespace samebits
